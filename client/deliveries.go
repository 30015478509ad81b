package client

import (
	"context"
	"iter"
	"time"
)

// Delivery is one event on its way to one endpoint.
type Delivery struct {
	Event         string    `json:"event"`
	Endpoint      string    `json:"endpoint"`
	Account       string    `json:"account"`
	Type          string    `json:"type"`
	CreatedAt     time.Time `json:"created_at"`
	Sequence      int64     `json:"sequence"`
	State         string    `json:"state"`           // pending, succeeded, failed or skipped
	Reason        string    `json:"reason,omitzero"` // why it failed or was skipped, or what it waits for
	Attempts      int       `json:"attempts"`
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`
	LastAttemptAt time.Time `json:"last_attempt_at,omitzero"`
	LastStatus    int       `json:"last_status,omitzero"`
	LastError     string    `json:"last_error,omitzero"`
}

// DeliveryQuery picks deliveries. A field that is left empty picks all.
type DeliveryQuery struct {
	Account, Event, Endpoint, State string
	Paging
}

// Deliveries lists deliveries, newest first.
func (c *Client) Deliveries(ctx context.Context, q DeliveryQuery) iter.Seq2[*Delivery, error] {
	return list[Delivery](ctx, c, get("/v1/deliveries").paged(q.Paging).where("account", q.Account, "event", q.Event, "endpoint", q.Endpoint, "state", q.State))
}

// Attempt is one request to a receiver.
type Attempt struct {
	ID           string      `json:"id"`
	Event        string      `json:"event"`
	Endpoint     string      `json:"endpoint"`
	Account      string      `json:"account"`
	CreatedAt    time.Time   `json:"created_at"`
	Trigger      string      `json:"trigger"`
	Status       int         `json:"status,omitzero"` // zero if no reply came
	Error        string      `json:"error,omitzero"`
	DurationMS   float64     `json:"duration_ms"`
	ResponseBody string      `json:"response_body"` // the first 4 KiB
	Location     string      `json:"location,omitzero"`
	Request      SentRequest `json:"request"`
}

// SentRequest is what an attempt sent, with credentials masked.
type SentRequest struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// AttemptQuery picks attempts. A field that is left empty picks all.
type AttemptQuery struct {
	Account, Event, Endpoint string
	Paging
}

// Attempts lists attempts, newest first.
func (c *Client) Attempts(ctx context.Context, q AttemptQuery) iter.Seq2[*Attempt, error] {
	return list[Attempt](ctx, c, get("/v1/attempts").paged(q.Paging).where("account", q.Account, "event", q.Event, "endpoint", q.Endpoint))
}

// Selection picks deliveries. A field that is left empty picks all.
type Selection struct {
	Account  string    `json:"account,omitzero"`
	Endpoint string    `json:"endpoint,omitzero"`
	Type     string    `json:"type,omitzero"` // a type, or a family such as "order.*"
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	DryRun   bool      `json:"dry_run,omitzero"` // only count
}

// Replay queues failed and skipped deliveries again, but for cancelled ones.
func (c *Client) Replay(ctx context.Context, s Selection) (*Job, error) {
	return call[Job](ctx, c, withJSON(post("/v1/deliveries/replay"), s).repeatableIf(s.DryRun))
}

// Cancel skips waiting deliveries.
func (c *Client) Cancel(ctx context.Context, s Selection) (*Job, error) {
	return call[Job](ctx, c, withJSON(post("/v1/deliveries/cancel"), s).repeatableIf(s.DryRun))
}

// EndpointReplay picks what to send to one endpoint again.
type EndpointReplay struct {
	Which  string    `json:"which,omitzero"` // undelivered (the default), or all that it subscribes to
	Type   string    `json:"type,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until,omitzero"`
	DryRun bool      `json:"dry_run,omitzero"`
}

// ReplayEndpoint sends events to one endpoint again.
func (c *Client) ReplayEndpoint(ctx context.Context, id string, replay EndpointReplay) (*Job, error) {
	return call[Job](ctx, c, withJSON(post(endpoints+segment(id)+"/replay"), replay).repeatableIf(replay.DryRun))
}

// Job is a big change, made in steps.
type Job struct {
	ID         string    `json:"id,omitzero"` // empty for a dry run
	Kind       string    `json:"kind"`
	State      string    `json:"state"` // running or done
	DryRun     bool      `json:"dry_run"`
	Total      int64     `json:"total"` // deliveries to change; exact once it is done
	Done       int64     `json:"done"`
	Account    string    `json:"account,omitzero"`
	Endpoint   string    `json:"endpoint,omitzero"`
	Type       string    `json:"type,omitzero"`
	Since      time.Time `json:"since,omitzero"`
	Until      time.Time `json:"until,omitzero"`
	CreatedAt  time.Time `json:"created_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Job reads a job's progress.
func (c *Client) Job(ctx context.Context, id string) (*Job, error) {
	return call[Job](ctx, c, get("/v1/jobs"+segment(id)))
}

// AccountQuery picks one account's items, or with none, all.
type AccountQuery struct {
	Account string
	Paging
}

func (r request) of(q AccountQuery) request { return r.paged(q.Paging).where("account", q.Account) }

// Jobs lists jobs, newest first.
func (c *Client) Jobs(ctx context.Context, q AccountQuery) iter.Seq2[*Job, error] {
	return list[Job](ctx, c, get("/v1/jobs").of(q))
}
