package client

import (
	"context"
	"encoding/json"
	"iter"
)

// EventType describes one type of event.
type EventType struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	FiresWhen   string `json:"fires_when,omitzero"`
	Priority    string `json:"priority,omitzero"`
	Status      string `json:"status,omitzero"`     // announced, active or deprecated
	Validation  string `json:"validation,omitzero"` // off, warn or enforce
	Contract
	Versions map[string]Contract `json:"versions,omitzero"` // by api_version
}

// Contract is what an event's data looks like.
type Contract struct {
	Schema   json.RawMessage   `json:"schema,omitzero"` // a JSON Schema
	Examples []json.RawMessage `json:"examples,omitzero"`
}

// CatalogEntry is an event type as the catalog holds it.
type CatalogEntry struct {
	EventType
	InvalidEvents *InvalidEvents `json:"invalid_events,omitzero"`
}

// InvalidEvents counts the events that were stored with a warning.
type InvalidEvents struct {
	Count     int64  `json:"count"`
	LastEvent string `json:"last_event,omitzero"`
	LastError string `json:"last_error,omitzero"`
}

// EventTypeChange holds the fields to change, each made by [Set] or [Reset].
type EventTypeChange struct {
	Description Field[string]              `json:"description,omitzero"`
	FiresWhen   Field[string]              `json:"fires_when,omitzero"`
	Priority    Field[string]              `json:"priority,omitzero"`
	Status      Field[string]              `json:"status,omitzero"`
	Validation  Field[string]              `json:"validation,omitzero"`
	Schema      Field[json.RawMessage]     `json:"schema,omitzero"`
	Examples    Field[[]json.RawMessage]   `json:"examples,omitzero"`
	Versions    Field[map[string]Contract] `json:"versions,omitzero"`
}

// EventTypes lists the catalog, by name.
func (c *Client) EventTypes(ctx context.Context) iter.Seq2[*CatalogEntry, error] {
	return list[CatalogEntry](ctx, c, get("/v1/event_types"))
}

// EventType reads an event type.
func (c *Client) EventType(ctx context.Context, name string) (*CatalogEntry, error) {
	return call[CatalogEntry](ctx, c, get("/v1/event_types"+segment(name)))
}

// PutEventType adds an event type, or replaces it whole.
func (c *Client) PutEventType(ctx context.Context, t EventType) (*CatalogEntry, error) {
	return call[CatalogEntry](ctx, c, withJSON(put("/v1/event_types"+segment(t.Name)), t))
}

// ChangeEventType changes the fields given.
func (c *Client) ChangeEventType(ctx context.Context, name string, change EventTypeChange) (*CatalogEntry, error) {
	return call[CatalogEntry](ctx, c, withJSON(patch("/v1/event_types"+segment(name)), change).repeatableIf(true))
}

// TypeDeletion says that a type is out of the catalog.
type TypeDeletion struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
}

// DeleteEventType takes a type out of the catalog. Its events are still delivered.
func (c *Client) DeleteEventType(ctx context.Context, name string) (*TypeDeletion, error) {
	return call[TypeDeletion](ctx, c, remove("/v1/event_types"+segment(name)))
}

// Imported names the types that were added or updated.
type Imported struct {
	Types []string `json:"types"`
}

// ImportCatalog adds or updates the types in the webhooks section of an OpenAPI 3.1 document, in JSON or YAML.
func (c *Client) ImportCatalog(ctx context.Context, document []byte) (*Imported, error) {
	return call[Imported](ctx, c, post("/v1/catalog").withBytes(document).repeatableIf(true))
}

// ExportCatalog returns the catalog as an OpenAPI 3.1 document.
func (c *Client) ExportCatalog(ctx context.Context) (json.RawMessage, error) {
	return c.document(ctx, "/v1/catalog")
}

func (c *Client) document(ctx context.Context, path string) (json.RawMessage, error) {
	document, err := call[json.RawMessage](ctx, c, get(path))
	if err != nil {
		return nil, err
	}
	return *document, nil
}
