package webhook

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// What publishing does with data that does not fit its schema.
const (
	ValidationOff     = "off"
	ValidationWarn    = "warn"
	ValidationEnforce = "enforce"
)

// Where an event type is in its life. It only informs: all three deliver.
const (
	TypeAnnounced  = "announced"
	TypeActive     = "active"
	TypeDeprecated = "deprecated"
)

const maxTypeVersions = 100

// EventType is an entry of the catalog.
type EventType struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	FiresWhen   string `json:"fires_when"`
	Priority    string `json:"priority" enum:"high,normal,low" doc:"Of events that are published without one."`
	Status      string `json:"status" enum:"announced,active,deprecated"`
	Validation  string `json:"validation" enum:"off,warn,enforce" doc:"What publishing does with data that does not fit. The default is warn."`
	// Contract is for events whose api_version has no entry in Versions.
	Contract
	Versions map[string]Contract `json:"versions,omitzero" doc:"The schema and examples of each api_version."`
}

// Contract is one shape of an event's data.
type Contract struct {
	Schema   jsontext.Value   `json:"schema,omitzero" doc:"A JSON Schema, draft 2020-12 unless it says otherwise. It cannot refer to other documents."`
	Examples []jsontext.Value `json:"examples,omitzero"`
}

// NewEventType returns a type with the defaults.
func NewEventType(name string) EventType {
	return EventType{Name: name, Priority: Normal.String(), Status: TypeActive, Validation: ValidationWarn}
}

// Validate checks all but the schemas.
func (t *EventType) Validate() error {
	_, badPriority := ParsePriority(t.Priority)
	err := cmp.Or(CheckType("name", t.Name), badPriority, checkProse("description", t.Description), checkProse("fires_when", t.FiresWhen),
		checkNames("versions", t.VersionNames(), maxTypeVersions))
	switch {
	case err != nil:
		return err
	case !slices.Contains([]string{TypeAnnounced, TypeActive, TypeDeprecated}, t.Status):
		return Invalid("status", "must be announced, active or deprecated")
	case !slices.Contains([]string{ValidationOff, ValidationWarn, ValidationEnforce}, t.Validation):
		return Invalid("validation", "must be off, warn or enforce")
	}
	return nil
}

func checkProse(field, text string) error { return CheckText(field, lineBreaks.Replace(text), 20_000) }

// VersionNames returns the type's versions, oldest first.
func (t *EventType) VersionNames() []string {
	return slices.SortedFunc(maps.Keys(t.Versions), CompareVersions)
}

// Sample returns a test event made of the type's examples.
func (t *EventType) Sample() *Event {
	e := &Event{Type: t.Name, Data: []byte("{}")}
	older := []byte{'{'}
	for _, version := range t.VersionNames() {
		if examples := t.Versions[version].Examples; len(examples) > 0 {
			if e.APIVersion != "" {
				older, _ = jsontext.AppendQuote(older, e.APIVersion) // it has been checked
				older = append(append(append(older, ':'), e.Data...), ',')
			}
			e.APIVersion, e.Data = version, examples[0]
		}
	}
	if len(older) > 1 {
		e.Versions = append(older[:len(older)-1], '}')
	}
	if e.APIVersion == "" && len(t.Examples) > 0 {
		e.Data = t.Examples[0]
	}
	return e
}
