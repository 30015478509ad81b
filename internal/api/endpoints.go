package api

import (
	"net/http"
	"reflect"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// NewEndpoint documents the fields that an endpoint is created with.
type NewEndpoint struct {
	Account string `json:"account" doc:"Whose it is. An account's own key implies it."`
	Secret  string `json:"secret" doc:"A signing secret to import. The default is a new one."`
	webhook.Settings
}

// Endpoint is an endpoint with its credentials masked.
type Endpoint struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	webhook.Settings
	Secret         string       `json:"secret,omitzero" doc:"Shown only when it is made."`
	PublicKey      string       `json:"public_key,omitzero" doc:"For the ed25519 signature."`
	Consent        *Consent     `json:"consent,omitzero" doc:"With the handshake."`
	DisabledReason *string      `json:"disabled_reason" doc:"manual, gone or failing."`
	FailingSince   webhook.Time `json:"failing_since" nullable:"true" doc:"Its first failure since its last success."`
	Backlog        int64        `json:"backlog,omitzero" doc:"Deliveries waiting, when the list is sorted by that."`
	CreatedAt      webhook.Time `json:"created_at"`
	UpdatedAt      webhook.Time `json:"updated_at"`
}

func endpointOf(ep store.ListedEndpoint) Endpoint {
	if ep.Endpoint == nil {
		return Endpoint{}
	}
	return Endpoint{
		ID: webhook.KindEndpoint.Format(ep.ID), Account: ep.Account, Settings: ep.WithoutCredentials().Settings,
		DisabledReason: webhook.OrNull(string(ep.DisabledReason)), FailingSince: webhook.Time(ep.FailingSince), Backlog: ep.Backlog,
		PublicKey: ep.PublicKey(), Consent: consentOf(ep.Endpoint),
		CreatedAt: webhook.Time(ep.ID.Stamp.Time()), UpdatedAt: webhook.Time(ep.UpdatedAt),
	}
}

// Test asks for a sample event.
type Test struct {
	Type string `json:"type,omitzero" doc:"Its data is this type's example. The default is a type that the endpoint subscribes to."`
}

// Deletion says that something is gone, and which job clears up after it.
type Deletion struct {
	ID      string `json:"id"`
	Deleted bool   `json:"deleted" doc:"False for a dry run."`
	Job     Job    `json:"job"`
}

// Health is how an endpoint is doing.
type Health struct {
	Score        int              `json:"score" doc:"0 to 100: the success rate, less a part for slow replies and long waits."`
	Attempts     int              `json:"attempts" doc:"How many of the latest attempts (up to 200) the rate and latencies cover."`
	SuccessRate  float64          `json:"success_rate" doc:"0 to 1."`
	LatencyP50   float64          `json:"latency_p50_ms"`
	LatencyP99   float64          `json:"latency_p99_ms"`
	Backlog      int64            `json:"backlog" doc:"Deliveries that have not ended."`
	OldestWait   webhook.Duration `json:"oldest_wait"`
	CurrentCap   int              `json:"current_cap" doc:"How many requests may be open now."`
	InFlight     int              `json:"in_flight"`
	Breaker      string           `json:"breaker" enum:"closed,open"`
	FailingSince webhook.Time     `json:"failing_since" nullable:"true"`
	NextProbeAt  webhook.Time     `json:"next_probe_at" nullable:"true"`
	HeldUntil    webhook.Time     `json:"held_until" nullable:"true" doc:"What the receiver asked for with Retry-After."`
	LastError    *string          `json:"last_error"`
}

func healthOf(h *manage.Health) Health {
	view := Health{
		Score: h.Score(), Attempts: h.Attempts, SuccessRate: h.SuccessRate, LatencyP50: milliseconds(h.P50), LatencyP99: milliseconds(h.P99),
		Backlog: h.Backlog, OldestWait: webhook.Duration(h.OldestWait), CurrentCap: h.Lane.Cap, InFlight: h.Lane.Open, Breaker: "closed",
		FailingSince: webhook.Time(h.Trouble.FailingSince), NextProbeAt: webhook.Time(h.Lane.NextProbe), LastError: webhook.OrNull(h.LastError),
	}
	if h.Trouble.BreakerOpen {
		view.Breaker = "open"
	}
	if h.Trouble.HoldUntil.After(time.Now()) {
		view.HeldUntil = webhook.Time(h.Trouble.HoldUntil)
	}
	return view
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

const endpointPath = "/v1/webhook_endpoints/{id}"

func (a *api) endpointRoutes() {
	add(a, route{
		method: http.MethodPost, path: "/v1/webhook_endpoints", id: "createEndpoint", permission: manage.Manage, status: http.StatusCreated,
		summary: "Add an endpoint. Only url is required. The reply holds its signing secret.", body: reflect.TypeFor[NewEndpoint](),
	}, func(c *call) (Endpoint, error) {
		fields := decode[webhook.Patch](c)
		if c.err != nil {
			return Endpoint{}, c.err
		}
		ep, err := c.session.CreateEndpoint(c, fields)
		if err != nil {
			return Endpoint{}, err
		}
		view := endpointOf(store.ListedEndpoint{Endpoint: ep})
		view.Secret = ep.ReceiverSecret()
		return view, nil
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/webhook_endpoints", id: "listEndpoints", permission: manage.Read, summary: "List endpoints.",
		params: paged(accountParam,
			param{name: "external_id", doc: "Needs an account."},
			param{name: "status", choices: []string{"enabled", "paused", "disabled"}},
			param{name: "failing", kind: "boolean", doc: "Whether their last attempt failed."},
			param{name: "sort", choices: []string{"created", "backlog"}, doc: "backlog puts the largest first."}),
	}, func(c *call) (none List[Endpoint], _ error) {
		filter := store.EndpointFilter{Status: webhook.Status(c.text("status")), Failing: c.flag("failing"), ByBacklog: c.text("sort") == "backlog"}
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		endpoints, err := c.session.Endpoints(c, c.text("account"), c.text("external_id"), filter, page)
		return listOf(endpoints, endpointOf), err
	})

	add(a, route{
		method: http.MethodGet, path: endpointPath, id: "getEndpoint", permission: manage.Read, summary: "Read an endpoint.",
	}, func(c *call) (Endpoint, error) {
		ep, err := c.session.Endpoint(c, c.id())
		return endpointOf(ep), err
	})

	add(a, route{
		method: http.MethodPatch, path: endpointPath, id: "changeEndpoint", permission: manage.Manage,
		summary: "Change the fields given; null resets one.", body: reflect.TypeFor[webhook.Settings](),
	}, func(c *call) (Endpoint, error) {
		fields := decode[webhook.Patch](c)
		if c.err != nil {
			return Endpoint{}, c.err
		}
		ep, newSecret, err := c.session.ChangeEndpoint(c, c.id(), fields)
		view := endpointOf(ep)
		if newSecret {
			view.Secret = ep.ReceiverSecret()
		}
		return view, err
	})

	add(a, route{
		method: http.MethodDelete, path: endpointPath, id: "deleteEndpoint", permission: manage.Manage,
		summary: "Delete an endpoint at once. A job skips its waiting deliveries; its history stays.", params: []param{dryRunParam},
	}, func(c *call) (Deletion, error) {
		dryRun := c.isSet("dry_run")
		if c.err != nil {
			return Deletion{}, c.err
		}
		job, err := c.session.DeleteEndpoint(c, c.id(), dryRun)
		return Deletion{ID: c.id(), Deleted: !dryRun, Job: jobOf(job)}, err
	})

	add(a, route{
		method: http.MethodPost, path: endpointPath + "/test", id: "testEndpoint", permission: manage.Manage,
		summary: "Send a sample event now, marked as a test, and return the attempt.", body: reflect.TypeFor[Test](), optionalBody: true,
	}, func(c *call) (Attempt, error) {
		test := decode[Test](c)
		if c.err != nil {
			return Attempt{}, c.err
		}
		attempt, err := c.session.SendTest(c, c.id(), test.Type)
		if err != nil {
			return Attempt{}, err
		}
		return attemptOf(attempt), nil
	})

	add(a, route{
		method: http.MethodGet, path: endpointPath + "/health", id: "getEndpointHealth", permission: manage.Read, summary: "See how an endpoint is doing.",
	}, func(c *call) (Health, error) {
		health, err := c.session.Health(c, c.id())
		if err != nil {
			return Health{}, err
		}
		return healthOf(health), nil
	})
}
