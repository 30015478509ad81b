package client

import (
	"context"
	"encoding/json"
	"time"
)

// Status is the state of the whole installation.
type Status struct {
	Paused        bool     `json:"paused"`
	Backlog       int64    `json:"backlog"`
	UnownedShards int      `json:"unowned_shards"` // of 256; nothing is sent for their accounts
	Nodes         []Node   `json:"nodes"`
	Sources       []Source `json:"sources"` // those of the node that answers
}

// Node is one running server.
type Node struct {
	ID           string    `json:"id"`
	Name         string    `json:"name"`
	Version      string    `json:"version"`
	Roles        []string  `json:"roles"`
	State        string    `json:"state"` // active, leaving or silent
	Shards       int       `json:"shards"`
	Leader       bool      `json:"leader"`
	OpenRequests int       `json:"open_requests"`
	StartedAt    time.Time `json:"started_at"`
	SeenAt       time.Time `json:"seen_at"`
}

// Source is an outbox or a Kafka topic that events are taken from.
type Source struct {
	Name      string   `json:"name"`
	Error     string   `json:"error,omitzero"` // why it is not getting on
	Lag       Duration `json:"lag"`
	Behind    int64    `json:"behind"` // bytes of log with cdc, and records with Kafka
	Published int64    `json:"published"`
	Rejected  int64    `json:"rejected"`
}

// Status reads the nodes, the sources and the backlog.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, get("/v1/status"))
}

// Sending says whether sending is paused.
type Sending struct {
	Paused  bool   `json:"paused"`
	Account string `json:"account,omitzero"`
}

// SendingScope picks one account, or with nil all of them.
type SendingScope struct {
	Account *string `json:"account,omitzero"`
}

// Sending says whether all sending is paused.
func (c *Client) Sending(ctx context.Context) (*Sending, error) {
	return call[Sending](ctx, c, get("/v1/sending"))
}

// PauseSending stops sending until it is resumed. Publishing goes on.
func (c *Client) PauseSending(ctx context.Context, scope SendingScope) (*Sending, error) {
	return call[Sending](ctx, c, withJSON(post("/v1/sending/pause"), scope).repeatableIf(true))
}

// ResumeSending undoes a pause of the same scope.
func (c *Client) ResumeSending(ctx context.Context, scope SendingScope) (*Sending, error) {
	return call[Sending](ctx, c, withJSON(post("/v1/sending/resume"), scope).repeatableIf(true))
}

// Meta is what anyone may know of a server.
type Meta struct {
	Version         string     `json:"version"`
	RetrySchedule   []Duration `json:"retry_schedule"`
	Timeout         Duration   `json:"timeout"`
	EgressIPs       []string   `json:"egress_ips"`
	OperatorAccount string     `json:"operator_account"`
}

// Meta reads the server's version and defaults.
func (c *Client) Meta(ctx context.Context) (*Meta, error) {
	return call[Meta](ctx, c, get("/v1/meta"))
}

// OpenAPI returns the document that describes the API.
func (c *Client) OpenAPI(ctx context.Context) (json.RawMessage, error) {
	return c.document(ctx, "/openapi.json")
}

// Live asks once whether the server runs.
func (c *Client) Live(ctx context.Context) error {
	_, err := try[struct{}](ctx, c, get("/healthz"))
	return err
}

// Ready asks once whether the server can store and send.
func (c *Client) Ready(ctx context.Context) error {
	_, err := try[struct{}](ctx, c, get("/readyz"))
	return err
}
