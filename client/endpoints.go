package client

import (
	"context"
	"iter"
	"strconv"
	"time"
)

const endpoints = "/v1/webhook_endpoints"

// NewEndpoint needs a URL, and an Account unless the key implies one.
type NewEndpoint struct {
	Account string `json:"account,omitzero"`
	Secret  string `json:"secret,omitzero"` // to import; empty for a new one
	Settings
}

// Endpoint is where an account's events go. Its credentials are masked.
type Endpoint struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Settings
	Secret         string    `json:"secret,omitzero"` // shown only when it is made
	PublicKey      string    `json:"public_key,omitzero"`
	Consent        *Consent  `json:"consent,omitzero"`
	DisabledReason string    `json:"disabled_reason,omitzero"`
	FailingSince   time.Time `json:"failing_since,omitzero"`
	Backlog        int64     `json:"backlog,omitzero"` // only in a list sorted by it
	CreatedAt      time.Time `json:"created_at"`
	UpdatedAt      time.Time `json:"updated_at"`
}

// CreateEndpoint adds an endpoint. The reply holds its signing secret.
func (c *Client) CreateEndpoint(ctx context.Context, endpoint NewEndpoint) (*Endpoint, error) {
	return call[Endpoint](ctx, c, withJSON(post(endpoints), endpoint))
}

// EndpointQuery picks endpoints. A field that is left empty picks all.
type EndpointQuery struct {
	Account, ExternalID, Status string
	Failing                     *bool // whether their last attempt failed
	ByBacklog                   bool  // the largest backlog first
	Paging
}

// Endpoints lists endpoints, newest first.
func (c *Client) Endpoints(ctx context.Context, q EndpointQuery) iter.Seq2[*Endpoint, error] {
	r := get(endpoints).paged(q.Paging).where("account", q.Account, "external_id", q.ExternalID, "status", q.Status, "sort", when(q.ByBacklog, "backlog"))
	if q.Failing != nil {
		r = r.where("failing", strconv.FormatBool(*q.Failing))
	}
	return list[Endpoint](ctx, c, r)
}

// Endpoint reads an endpoint.
func (c *Client) Endpoint(ctx context.Context, id string) (*Endpoint, error) {
	return call[Endpoint](ctx, c, get(endpoints+segment(id)))
}

// ChangeEndpoint changes the fields given. A new Signature may bring a new Secret, which only this reply shows.
func (c *Client) ChangeEndpoint(ctx context.Context, id string, change EndpointChange) (*Endpoint, error) {
	return call[Endpoint](ctx, c, withJSON(patch(endpoints+segment(id)), change).repeatableIf(!change.Signature.given))
}

// Deletion says that an endpoint is gone, and which job skips its waiting deliveries.
type Deletion struct {
	ID      string `json:"id"`
	Deleted bool   `json:"deleted"`
	Job     Job    `json:"job"`
}

// DeleteEndpoint deletes an endpoint and keeps its history.
func (c *Client) DeleteEndpoint(ctx context.Context, id string) (*Deletion, error) {
	return call[Deletion](ctx, c, remove(endpoints+segment(id)))
}

// PreviewDeleteEndpoint only counts the deliveries that [Client.DeleteEndpoint] would skip.
func (c *Client) PreviewDeleteEndpoint(ctx context.Context, id string) (*Deletion, error) {
	return call[Deletion](ctx, c, remove(endpoints+segment(id)).where("dry_run", "true").repeatableIf(true))
}

// Test asks for a sample event.
type Test struct {
	Type string `json:"type,omitzero"` // empty for one that the endpoint subscribes to
}

// TestEndpoint sends a sample event now. A receiver's failure is in the attempt, and is no error.
func (c *Client) TestEndpoint(ctx context.Context, id string, test Test) (*Attempt, error) {
	return call[Attempt](ctx, c, withJSON(post(endpoints+segment(id)+"/test"), test))
}

// Health is how an endpoint is doing.
type Health struct {
	Score        int       `json:"score"`        // 0 to 100
	Attempts     int       `json:"attempts"`     // how many the rate and the latencies cover
	SuccessRate  float64   `json:"success_rate"` // 0 to 1
	LatencyP50MS float64   `json:"latency_p50_ms"`
	LatencyP99MS float64   `json:"latency_p99_ms"`
	Backlog      int64     `json:"backlog"`
	OldestWait   Duration  `json:"oldest_wait"`
	CurrentCap   int       `json:"current_cap"`
	InFlight     int       `json:"in_flight"`
	Breaker      string    `json:"breaker"` // closed or open
	FailingSince time.Time `json:"failing_since,omitzero"`
	NextProbeAt  time.Time `json:"next_probe_at,omitzero"`
	HeldUntil    time.Time `json:"held_until,omitzero"`
	LastError    string    `json:"last_error,omitzero"`
}

// EndpointHealth says how an endpoint is doing.
func (c *Client) EndpointHealth(ctx context.Context, id string) (*Health, error) {
	return call[Health](ctx, c, get(endpoints+segment(id)+"/health"))
}

// Rotation asks for a new signing secret.
type Rotation struct {
	Grace  *Duration `json:"grace,omitzero"`  // how long earlier secrets sign on; nil is a day
	Secret string    `json:"secret,omitzero"` // to import; empty for a new one
}

// Rotated holds what receivers now verify with.
type Rotated struct {
	Secret    string `json:"secret"`
	PublicKey string `json:"public_key,omitzero"`
}

// RotateSecret replaces an endpoint's signing secret.
func (c *Client) RotateSecret(ctx context.Context, id string, rotation Rotation) (*Rotated, error) {
	return call[Rotated](ctx, c, withJSON(post(endpoints+segment(id)+"/rotate_secret"), rotation))
}

// Consent is how far an endpoint's handshake has come.
type Consent struct {
	State         string    `json:"state"` // pending or granted
	RatePerMinute int       `json:"rate_per_minute,omitzero"`
	Detail        string    `json:"detail,omitzero"`
	NextAskAt     time.Time `json:"next_ask_at,omitzero"`
}

// RepeatHandshake asks an endpoint's URL for its consent again.
func (c *Client) RepeatHandshake(ctx context.Context, id string) (*Endpoint, error) {
	return call[Endpoint](ctx, c, post(endpoints+segment(id)+"/handshake"))
}

// GrantConsent answers a handshake for its receiver, with the id and the token of its callback URL.
func (c *Client) GrantConsent(ctx context.Context, id, token string) (*Consent, error) {
	return call[Consent](ctx, c, post("/v1/handshakes"+segment(id)).where("token", token).repeatableIf(true))
}
