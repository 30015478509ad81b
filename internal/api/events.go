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
	Data        jsontext.Value `json:"data,omitzero" required:"true" doc:"Exactly as published."`
}

func eventOf(e *webhook.Event) Event {
	return Event{
		ID: webhook.KindEvent.Format(e.ID), Type: e.Type, Account: e.Account, CreatedAt: webhook.Time(e.ID.Stamp.Time()),
		Priority: e.Priority.String(), OrderingKey: e.OrderingKey, Reference: e.Reference, APIVersion: e.APIVersion,
		OccurredAt: webhook.Time(e.OccurredAt), Data: e.Data,
	}
}

func (e Event) appendJSON(out []byte) ([]byte, error) {
	type fields Event
	data := e.Data
	e.Data = nil
	out, err := appendJSON(out, fields(e))
	if err != nil {
		return nil, err
	}
	return append(append(append(out[:len(out)-1], `,"data":`...), data...), '}'), nil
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
			param{name: "created[lt]", doc: "Published before this time."}),
	}, func(c *call) (none List[Event], _ error) {
		filter := store.EventFilter{Type: c.text("type"), Reference: c.text("reference"), Since: c.time("created[gte]"), Until: c.time("created[lt]")}
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		events, err := c.session.Events(c, c.text("account"), filter, page)
		return listOf(events, eventOf), err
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
