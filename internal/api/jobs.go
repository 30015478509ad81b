package api

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var dryRunParam = param{name: "dry_run", kind: "boolean", doc: "Only count."}

// Job is a big change, made in steps.
type Job struct {
	ID         *string      `json:"id" doc:"Null for a dry run."`
	Kind       string       `json:"kind" enum:"replay,cancel,delete_endpoint,delete_account,reorder"`
	State      string       `json:"state" enum:"running,done"`
	DryRun     bool         `json:"dry_run"`
	Total      int64        `json:"total" doc:"Deliveries that it will change: as counted at its start, and exact once it is done."`
	Done       int64        `json:"done" doc:"Deliveries that it has changed."`
	Account    string       `json:"account,omitzero"`
	Endpoint   string       `json:"endpoint,omitzero"`
	Type       string       `json:"type,omitzero"`
	Since      webhook.Time `json:"since,omitzero"`
	Until      webhook.Time `json:"until,omitzero"`
	CreatedAt  webhook.Time `json:"created_at,omitzero"`
	FinishedAt webhook.Time `json:"finished_at" nullable:"true"`
}

func jobOf(job *webhook.Job) Job {
	if job == nil {
		return Job{}
	}
	view := Job{
		Kind: string(job.Kind), State: "done", DryRun: job.ID.IsZero(), Total: job.Total, Done: job.Done, Account: job.Account, Type: job.Type,
		Since: webhook.Time(job.Since), Until: webhook.Time(job.Until), FinishedAt: webhook.Time(job.FinishedAt),
	}
	if job.Endpoint != 0 {
		view.Endpoint = formatID(webhook.KindEndpoint, job.Endpoint, job.ID.Account)
	}
	if !view.DryRun {
		view.ID, view.CreatedAt = new(webhook.KindJob.Format(job.ID)), webhook.Time(job.ID.Stamp.Time())
		if job.FinishedAt.IsZero() {
			view.State = "running"
		}
	}
	return view
}

// Period picks events by type and by when they were published.
type Period struct {
	Type   *string      `json:"type" doc:"A type, or a family such as \"order.*\"."`
	Since  webhook.Time `json:"since" doc:"Events published at or after this time."`
	Until  webhook.Time `json:"until" doc:"Events published before this time."`
	DryRun bool         `json:"dry_run" doc:"Only count."`
}

// Selection picks deliveries. A field that is left out picks all.
type Selection struct {
	Account  *string `json:"account"`
	Endpoint *string `json:"endpoint"`
	Period
}

// EndpointReplay picks what to send to one endpoint again.
type EndpointReplay struct {
	Which string `json:"which" enum:"undelivered,all" doc:"undelivered (the default) is failed and skipped, but not cancelled; all is every event that it subscribes to."`
	Period
}

// narrowing returns an optional field, which must not be empty: that would
// quietly widen the call to everything.
func (c *call) narrowing(name string, value *string) string {
	if value == nil {
		return ""
	}
	if *value == "" {
		c.fail(webhook.Invalid(name, "is empty; give a value, or leave it out"))
	}
	return *value
}

func (c *call) bulk(p Period) manage.Bulk {
	return manage.Bulk{Type: c.narrowing("type", p.Type), Since: time.Time(p.Since), Until: time.Time(p.Until), DryRun: p.DryRun || c.isSet("dry_run")}
}

func bulkHandler(start func(*manage.Session, context.Context, manage.Bulk) (*webhook.Job, error)) func(*call) (Job, error) {
	return func(c *call) (Job, error) {
		selection := decode[Selection](c)
		bulk := c.bulk(selection.Period)
		bulk.Account, bulk.Endpoint = c.narrowing("account", selection.Account), c.narrowing("endpoint", selection.Endpoint)
		if c.err != nil {
			return Job{}, c.err
		}
		job, err := start(c.session, c, bulk)
		return jobOf(job), err
	}
}

func (a *api) jobRoutes() {
	add(a, route{
		method: http.MethodPost, path: "/v1/deliveries/replay", id: "replayDeliveries", permission: manage.Manage, status: http.StatusAccepted,
		summary: "Queue failed and skipped deliveries again, at low priority. Cancelled ones and disabled endpoints are left out.",
		body:    reflect.TypeFor[Selection](), params: []param{dryRunParam},
	}, bulkHandler((*manage.Session).Replay))

	add(a, route{
		method: http.MethodPost, path: "/v1/deliveries/cancel", id: "cancelDeliveries", permission: manage.Manage, status: http.StatusAccepted,
		summary: "Skip waiting deliveries.", body: reflect.TypeFor[Selection](), params: []param{dryRunParam},
	}, bulkHandler((*manage.Session).Cancel))

	add(a, route{
		method: http.MethodPost, path: endpointPath + "/replay", id: "replayEndpoint", permission: manage.Manage, status: http.StatusAccepted,
		summary: "Send events to one endpoint again, at low priority.", body: reflect.TypeFor[EndpointReplay](), optionalBody: true, params: []param{dryRunParam},
	}, func(c *call) (Job, error) {
		replay := decode[EndpointReplay](c)
		bulk := c.bulk(replay.Period)
		if bulk.Endpoint, bulk.All = c.id(), replay.Which == "all"; !bulk.All && replay.Which != "" && replay.Which != "undelivered" {
			c.fail(webhook.Invalid("which", "must be undelivered or all"))
		}
		if c.err != nil {
			return Job{}, c.err
		}
		job, err := c.session.ReplayEndpoint(c, bulk)
		return jobOf(job), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/jobs/{id}", id: "getJob", permission: manage.Read, summary: "See a job's progress.",
	}, func(c *call) (Job, error) {
		job, err := c.session.Job(c, c.id())
		return jobOf(job), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/jobs", id: "listJobs", permission: manage.Read, summary: "List jobs.", params: paged(accountParam),
	}, func(c *call) (none List[Job], _ error) {
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		jobs, err := c.session.Jobs(c, c.text("account"), page)
		return listOf(jobs, jobOf), err
	})
}
