package api

import (
	"net/http"
	"time"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Status is the state of the whole installation.
type Status struct {
	Paused        bool     `json:"paused"`
	Backlog       int64    `json:"backlog" doc:"Deliveries that waited at the last count."`
	UnownedShards int      `json:"unowned_shards" doc:"Of 256. Nothing is sent for their accounts until a node takes them."`
	Nodes         []Node   `json:"nodes" doc:"Oldest first."`
	Sources       []Source `json:"sources" doc:"Those of the node that answers."`
}

// Source is an outbox or a Kafka topic that events are taken from.
type Source struct {
	Name      string           `json:"name" enum:"outbox,kafka"`
	Error     *string          `json:"error" doc:"Why it is not getting on."`
	Lag       webhook.Duration `json:"lag" doc:"How long the oldest event in hand has been at the source."`
	Behind    int64            `json:"behind" doc:"What is yet to be read: bytes of log with cdc, and records with Kafka."`
	Published int64            `json:"published" doc:"Since the node started."`
	Rejected  int64            `json:"rejected" doc:"Rows and records that were no valid events."`
}

// Node is one running server.
type Node struct {
	ID           string       `json:"id"`
	Name         string       `json:"name" doc:"Its host and port."`
	Version      string       `json:"version"`
	Roles        []string     `json:"roles"`
	State        string       `json:"state" enum:"active,leaving,silent"`
	Shards       int          `json:"shards"`
	Leader       bool         `json:"leader" doc:"It runs the jobs, the notices and retention."`
	OpenRequests int          `json:"open_requests"`
	StartedAt    webhook.Time `json:"started_at"`
	SeenAt       webhook.Time `json:"seen_at"`
}

// StatusOf returns a status as the API shows it.
func StatusOf(status manage.Status) Status {
	view := Status{Paused: status.Paused, Backlog: status.Backlog, UnownedShards: cluster.Unowned(status.Nodes)}
	for _, n := range status.Nodes {
		view.Nodes = append(view.Nodes, Node{
			ID: formatID(webhook.KindNode, n.ID, 0), Name: n.Name, Version: n.Version, Roles: n.Roles, State: string(n.State), Shards: len(n.Shards),
			Leader: n.Leads(), OpenRequests: n.Open, StartedAt: webhook.Time(n.ID.Time()), SeenAt: webhook.Time(time.Now().Add(-n.Quiet)),
		})
	}
	for _, s := range status.Sources {
		shown := Source{Name: s.Name, Lag: webhook.Duration(s.Lag.Truncate(time.Millisecond)), Behind: s.Behind, Published: s.Published, Rejected: s.Rejected}
		if s.Err != nil {
			shown.Error = new(s.Err.Error())
		}
		view.Sources = append(view.Sources, shown)
	}
	return view
}

func (a *api) statusRoutes() {
	add(a, route{
		method: http.MethodGet, path: "/v1/status", id: "getStatus", permission: manage.Admin, summary: "See the nodes, their shards and the backlog.",
	}, func(c *call) (Status, error) {
		status, err := c.session.Status(c)
		return StatusOf(status), err
	})
}
