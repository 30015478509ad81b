package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// openAPI describes the routes and their types as OpenAPI 3.1.
func (a *api) openAPI() ([]byte, error) {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	schemas.RegisterTypeAlias(reflect.TypeFor[webhook.Time](), reflect.TypeFor[time.Time]())
	schemas.RegisterTypeAlias(reflect.TypeFor[webhook.Duration](), reflect.TypeFor[string]())
	schemas.RegisterTypeAlias(reflect.TypeFor[jsontext.Value](), reflect.TypeFor[json.RawMessage]())
	schemas.RegisterTypeAlias(reflect.TypeFor[webhook.Signature](), reflect.TypeFor[signatureSchema]())
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Doorbell", Version: a.Meta.Version, Description: "Publish events, and manage where and how they are delivered."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"apiKey": {Type: "http", Scheme: "bearer"}},
		},
	}
	for _, r := range a.routes {
		document.AddOperation(r.operation(schemas))
	}
	for name, schema := range schemas.Map() {
		for _, field := range schema.Properties {
			field.Nullable = field.Nullable && field.Type != huma.TypeArray // an empty one is written as []
		}
		if required, isInput := requiredInput[name]; isInput {
			schema.Required = required
		} else if name != "NewEvent" && name != "NewEvents" {
			schema.AdditionalProperties = nil // replies may gain fields
		}
	}
	allowReset(schemas.Map()["Settings"])
	allowReset(schemas.Map()["Profile"])
	allowReset(schemas.Map()["EventType"])
	return json.Marshal(document)
}

// allowReset lets the fields of a PATCH be null, but for url, which has no default.
func allowReset(patch *huma.Schema) {
	for name, field := range patch.Properties {
		if name != "url" {
			field.Nullable = false
			patch.Properties[name] = &huma.Schema{Description: field.Description, AnyOf: []*huma.Schema{field, {Type: "null"}}}
			field.Description = ""
		}
	}
}

// requiredInput corrects the types that double as input, where most fields may be left out.
var requiredInput = map[string][]string{
	"NewEndpoint": {"url"}, "Settings": nil, "Profile": nil, "EventType": nil, "Scheme": {"headers"}, "NewKey": {"role"}, "Selection": nil, "EndpointReplay": nil, "SendingScope": nil, "BatchResult": nil,
}

// requestHeaders holds the header that an operation reads.
var requestHeaders = map[string]param{
	"publishEvent": {name: "Idempotency-Key", doc: "The same as idempotency_key."},
	"streamEvents": {name: "Last-Event-ID", doc: "An event's id to resume after. It overrides after."},
}

func (r *route) operation(schemas huma.Registry) *huma.Operation {
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: schemas.Schema(t, true, "")}}
	}
	status := cmp.Or(r.status, http.StatusOK)
	op := &huma.Operation{
		Method: r.method, Path: r.path, OperationID: r.id, Summary: r.summary,
		Responses: map[string]*huma.Response{
			strconv.Itoa(status): {Description: http.StatusText(status), Content: content("application/json", r.reply)},
			"default":            {Description: "A problem", Content: content("application/problem+json", reflect.TypeFor[Problem]())},
		},
	}
	if r.reply == reflect.TypeFor[EventStream]() {
		op.Responses["200"].Content = content("text/event-stream", r.reply)
	}
	if r.mayRepeat {
		op.Responses["200"] = &huma.Response{Description: "Seen before", Content: content("application/json", r.reply)}
	}
	if !r.public {
		op.Security = []map[string][]string{{"apiKey": {}}}
		op.Description = fmt.Sprintf("Roles: %s.", strings.ReplaceAll(strings.Trim(fmt.Sprint(r.permission.Roles()), "[]"), " ", ", "))
	}
	if r.body != nil {
		op.RequestBody = &huma.RequestBody{Required: !r.optionalBody, Content: content("application/json", r.body)}
	}
	for _, name := range []string{"id", "name"} {
		if strings.Contains(r.path, "{"+name+"}") {
			op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "path", Required: true, Schema: &huma.Schema{Type: "string"}})
		}
	}
	for _, p := range r.params {
		schema := &huma.Schema{Type: cmp.Or(p.kind, "string")}
		for _, choice := range p.choices {
			schema.Enum = append(schema.Enum, choice)
		}
		op.Parameters = append(op.Parameters, &huma.Param{Name: p.name, In: "query", Description: p.doc, Schema: schema})
	}
	if header, reads := requestHeaders[r.id]; reads {
		op.Parameters = append(op.Parameters, &huma.Param{Name: header.name, In: "header", Description: header.doc, Schema: &huma.Schema{Type: "string"}})
	}
	return op
}

// signatureSchema documents [webhook.Signature], which is a name or an object.
type signatureSchema string

// Schema implements [huma.SchemaProvider].
func (signatureSchema) Schema(schemas huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: "string", Enum: []any{"standard", "ed25519", "stripe", "github", "shopify"}},
		schemas.Schema(reflect.TypeFor[webhook.Scheme](), true, ""),
	}}
}
