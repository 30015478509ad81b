package api

import (
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Event is a stored event.
type Event struct {
	ID          string         `json:"id"`
	Type        string         `json:"type"`
	Account     string         `json:"account"`
	CreatedAt   webhook.Time   `json:"created_at"`
	Priority    string         `json:"priority" enum:"high,normal,low"`
	OrderingKey string         `json:"ordering_key,omitzero"`
	Reference   string         `json:"reference,omitzero"`
	APIVersion  string         `json:"api_version,omitzero"`
	OccurredAt  webhook.Time   `json:"occurred_at,omitzero"`
	Channels    []string       `json:"channels,omitzero"`
	Test        bool           `json:"test,omitzero"`
	Versions    jsontext.Value `json:"versions,omitzero" doc:"The data in older shapes, by version."`
	Data        jsontext.Value `json:"data,omitzero" required:"true" doc:"Exactly as published."`
}

func eventOf(e *webhook.Event) Event {
	return Event{
		ID: webhook.KindEvent.Format(e.ID), Type: e.Type, Account: e.Account, CreatedAt: webhook.Time(e.ID.Stamp.Time()),
		Priority: e.Priority.String(), OrderingKey: e.OrderingKey, Reference: e.Reference, APIVersion: e.APIVersion,
		OccurredAt: webhook.Time(e.OccurredAt), Channels: e.Channels, Test: e.Test, Versions: e.Versions, Data: e.Data,
	}
}

func (e Event) appendJSON(out []byte) ([]byte, error) {
	type fields Event
	data, versions := e.Data, e.Versions
	e.Data, e.Versions = nil, nil
	out, err := appendJSON(out, fields(e))
	if err != nil {
		return nil, err
	}
	if out = out[:len(out)-1]; versions != nil {
		out = append(append(out, `,"versions":`...), versions...)
	}
	return append(append(append(out, `,"data":`...), data...), '}'), nil
}

// Routing is what became of an event at one endpoint.
type Routing struct {
	Endpoint string    `json:"endpoint"`
	URL      *string   `json:"url" doc:"Null if the endpoint has been deleted."`
	Matched  bool      `json:"matched"`
	Reason   *string   `json:"reason" doc:"Why it did not match: created_later, type, channel, filter or filter_error."`
	Detail   string    `json:"detail,omitzero" doc:"The same in words."`
	Delivery *Delivery `json:"delivery,omitzero"`
}

func routingOf(r manage.Routed) Routing {
	view := Routing{Endpoint: webhook.KindEndpoint.Format(r.Endpoint), URL: webhook.OrNull(r.URL), Matched: r.Delivery != nil, Reason: webhook.OrNull(string(r.Miss)), Detail: r.Detail}
	if view.Matched {
		view.Delivery = new(deliveryOf(*r.Delivery))
	}
	return view
}

// Resent says where an event is being sent again.
type Resent struct {
	Event     string   `json:"event"`
	Endpoints []string `json:"endpoints"`
}

func (a *api) eventRoutes() {
	add(a, route{
		method: http.MethodGet, path: "/v1/events", id: "listEvents", permission: manage.Read,
		summary: "List events with their data. A page ends early once it holds 16 MiB.",
		params: paged(accountParam,
			param{name: "type", doc: `A type, or a family such as "order.*".`},
			param{name: "reference", doc: "The reference that they were published with."},
			param{name: "created[gte]", doc: "Published at or after this time."},
			param{name: "created[lt]", doc: "Published before this time."},
			param{name: "delivery_success", choices: []string{"false"}, doc: "Only those with a delivery that is pending, failed or skipped."},
			param{name: "after", doc: "An event's id: list its account's later events, oldest first, skipping none."},
			param{name: "wait", doc: "Hold the call up to this long (at most 1m) until there is an event. Needs an account."}),
	}, func(c *call) (none List[Event], _ error) {
		query := manage.EventQuery{Account: c.text("account"), After: c.text("after"), Wait: c.duration("wait"), EventFilter: store.EventFilter{
			Type: c.text("type"), Reference: c.text("reference"), Since: c.time("created[gte]"), Until: c.time("created[lt]"), Undelivered: c.query.Has("delivery_success"),
		}}
		page := c.page()
		if query.After != "" && c.text("order") == "desc" {
			c.fail(webhook.Invalid("order", "cannot be desc with after"))
		}
		if c.err != nil {
			return none, c.err
		}
		events, err := c.session.Events(c, query, page)
		return listOf(events, eventOf), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/events/stream", id: "streamEvents", permission: manage.Read,
		summary: "Follow one account's events as server-sent events. Last-Event-ID resumes.",
		params:  []param{accountParam, {name: "after", doc: "An event's id to start after. The default is now."}, {name: "type", doc: "A type or a family."}},
	}, a.streamEvents)

	add(a, route{
		method: http.MethodGet, path: "/v1/events/{id}/routing", id: "getEventRouting", permission: manage.Read,
		summary: "See what became of an event at each of its account's endpoints, or why it did not match.",
	}, func(c *call) (List[Routing], error) {
		routed, err := c.session.Routing(c, c.id())
		return listOf(store.List[manage.Routed]{Items: routed}, routingOf), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/events/{id}", id: "getEvent", permission: manage.Read, summary: "Read an event.",
	}, func(c *call) (Event, error) {
		e, err := c.session.Event(c, c.id())
		if err != nil {
			return Event{}, err
		}
		return eventOf(e), nil
	})

	add(a, route{
		method: http.MethodPost, path: "/v1/events/{id}/resend", id: "resendEvent", permission: manage.Manage, status: http.StatusAccepted,
		summary: "Send an event once more, now. A success ends its delivery; a failure changes nothing.",
		params:  []param{{name: "endpoint", doc: "Where to. The default is every endpoint that has a delivery of it."}},
	}, func(c *call) (Resent, error) {
		endpoints, err := c.session.Resend(c, c.id(), c.text("endpoint"))
		reply := Resent{Event: c.id()}
		for _, id := range endpoints {
			reply.Endpoints = append(reply.Endpoints, webhook.KindEndpoint.Format(id))
		}
		return reply, err
	})
}
