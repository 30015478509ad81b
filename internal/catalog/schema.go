package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	schemaURL = "doorbell:///schema"
	maxDetail = 300
)

// entry is a type with its schemas, by version; "" is the one for no version.
type entry struct {
	*webhook.EventType
	schemas map[string]func() (*jsonschema.Schema, error)
	newest  string
}

func newEntry(t *webhook.EventType) *entry {
	e := &entry{EventType: t, schemas: map[string]func() (*jsonschema.Schema, error){}}
	for _, version := range append([]string{""}, t.VersionNames()...) {
		if text := e.contract(version).Schema; len(text) > 0 && text.Kind() != 'n' {
			e.schemas[version], e.newest = sync.OnceValues(func() (*jsonschema.Schema, error) { return compile(text) }), version
		}
	}
	return e
}

func (e *entry) contract(version string) webhook.Contract {
	if version == "" {
		return e.Contract
	}
	return e.Versions[version]
}

// noLoader keeps a schema from reading files or the network.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema cannot refer to other documents")
}

func compile(text []byte) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.DefaultDraft(jsonschema.Draft2020)
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

// verify checks a type before it is saved: its schemas compile, and its examples fit them.
func (e *entry) verify() error {
	if err := e.Validate(); err != nil {
		return err
	}
	for _, version := range append([]string{""}, e.VersionNames()...) {
		prefix := ""
		if version != "" {
			prefix = "versions." + version + "."
		}
		if schema := e.schemas[version]; schema != nil {
			if _, err := schema(); err != nil {
				return webhook.Invalid(prefix+"schema", "%s", explain(err))
			}
		}
		for i, example := range e.contract(version).Examples {
			field := fmt.Sprint(prefix, "examples.", i)
			if err := webhook.CheckData(field, example); err != nil {
				return err
			}
			if err := e.fit(field, version, func() any { return webhook.DecodeData(example) }); err != nil && e.Validation == webhook.ValidationEnforce {
				return err
			}
		}
	}
	return nil
}

// check validates every shape of an event that has a schema.
func (e *entry) check(event *webhook.Subject) error {
	// A version that the catalog does not know must not be a way around the schema.
	version := event.APIVersion
	if _, listed := e.Versions[version]; !listed {
		if version = ""; e.schemas[""] == nil {
			version = e.newest
		}
	}
	if err := e.fit("data", version, event.Decoded); err != nil || event.Versions == nil {
		return err
	}
	for version, shape := range webhook.Members(event.Versions) {
		if err := e.fit("versions."+version, version, func() any { return webhook.DecodeData(shape) }); err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) fit(field, version string, data func() any) error {
	compiled := e.schemas[version]
	if compiled == nil {
		return nil
	}
	schema, err := compiled()
	if err == nil {
		err = schema.Validate(data())
	}
	if err != nil {
		return webhook.Refuse(webhook.CodeSchema, field, "does not fit the schema of %s: %s", e.Name, explain(err))
	}
	return nil
}

// explain returns the first fault, with its place, as one short line.
func explain(err error) string {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	if fault, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(fault.Causes) > 0 {
			fault = fault.Causes[0]
		}
		err = fault
	}
	text := strings.Join(strings.Fields(strings.NewReplacer(schemaURL, "", "at '': ", "", "\x00", "").Replace(err.Error())), " ")
	return strings.ToValidUTF8(text[:min(len(text), maxDetail)], "")
}
