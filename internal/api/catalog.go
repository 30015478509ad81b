package api

import (
	"net/http"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	typePath      = "/v1/event_types/{name}"
	maxTypeBody   = 2 << 20
	maxImportBody = 16 << 20
)

// CatalogEntry is an event type.
type CatalogEntry struct {
	webhook.EventType
	InvalidEvents *InvalidEvents `json:"invalid_events,omitzero" doc:"For the operator only."`
}

// InvalidEvents counts the events that were stored with a warning.
type InvalidEvents struct {
	Count     int64  `json:"count"`
	LastEvent string `json:"last_event,omitzero"`
	LastError string `json:"last_error,omitzero"`
}

func entryOf(t manage.EventType) (view CatalogEntry) {
	if t.EventType != nil {
		view.EventType = *t.EventType
	}
	if m := t.Misfits; m != nil {
		if view.InvalidEvents = (&InvalidEvents{Count: m.Count, LastError: m.LastError}); !m.LastEvent.IsZero() {
			view.InvalidEvents.LastEvent = webhook.KindEvent.Format(m.LastEvent)
		}
	}
	return view
}

// TypeDeletion says that a type is out of the catalog.
type TypeDeletion struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
}

// Imported names the types that were added or updated.
type Imported struct {
	Types []string `json:"types"`
}

func (c *call) name() string { return c.request.PathValue("name") }

func (a *api) catalogRoutes() {
	add(a, route{
		method: http.MethodGet, path: "/v1/event_types", id: "listEventTypes", permission: manage.Read,
		summary: "List the catalog, by name.", params: []param{limitParam, cursorParam},
	}, func(c *call) (list List[CatalogEntry], _ error) {
		limit, after := c.limit(), string(c.cursor())
		if c.err != nil {
			return list, c.err
		}
		types, err := c.session.EventTypes(c)
		if types = slices.DeleteFunc(types, func(t manage.EventType) bool { return t.Name <= after }); len(types) > limit {
			types = types[:limit]
			list.continueAt([]byte(types[limit-1].Name))
		}
		for _, t := range types {
			list.Data = append(list.Data, entryOf(t))
		}
		return list, err
	})

	add(a, route{
		method: http.MethodGet, path: typePath, id: "getEventType", permission: manage.Read, summary: "Read an event type.",
	}, func(c *call) (CatalogEntry, error) {
		t, err := c.session.EventType(c, c.name())
		return entryOf(t), err
	})

	put := func(c *call) (CatalogEntry, error) {
		fields := decode[webhook.Patch](c)
		if c.err != nil {
			return CatalogEntry{}, c.err
		}
		t, err := c.session.PutEventType(c, c.name(), fields, c.request.Method == http.MethodPut)
		return entryOf(t), err
	}
	add(a, route{
		method: http.MethodPut, path: typePath, id: "putEventType", permission: manage.Admin,
		summary: "Add an event type, or replace it whole.", body: reflect.TypeFor[webhook.EventType](), maxBody: maxTypeBody,
	}, put)
	add(a, route{
		method: http.MethodPatch, path: typePath, id: "changeEventType", permission: manage.Admin,
		summary: "Change the fields given; null resets one.", body: reflect.TypeFor[webhook.EventType](), maxBody: maxTypeBody,
	}, put)

	add(a, route{
		method: http.MethodDelete, path: typePath, id: "deleteEventType", permission: manage.Admin,
		summary: "Take a type out of the catalog. Its events are still delivered.",
	}, func(c *call) (TypeDeletion, error) {
		return TypeDeletion{c.name(), true}, c.session.DeleteEventType(c, c.name())
	})

	add(a, route{
		method: http.MethodPost, path: "/v1/catalog", id: "importCatalog", permission: manage.Admin, maxBody: maxImportBody,
		summary: "Add or update the types in the webhooks section of an OpenAPI 3.1 document, in JSON or YAML.", body: reflect.TypeFor[jsontext.Value](),
	}, func(c *call) (reply Imported, _ error) {
		document, err := c.body()
		if err != nil {
			return reply, err
		}
		types, err := c.session.ImportCatalog(c, document)
		for _, t := range types {
			reply.Types = append(reply.Types, t.Name)
		}
		return reply, err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/catalog", id: "exportCatalog", permission: manage.Read, summary: "Read the catalog as an OpenAPI 3.1 document.",
	}, func(c *call) (jsontext.Value, error) { return c.session.ExportCatalog() })
}
