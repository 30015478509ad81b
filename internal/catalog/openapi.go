package catalog

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The parts of an OpenAPI 3.1 document that the catalog uses. What OpenAPI has
// no place for goes into extensions, so that an export imports whole.
type (
	document struct {
		OpenAPI    jsontext.Value            `json:"openapi"`
		Info       jsontext.Value            `json:"info"`
		Webhooks   map[string]jsontext.Value `json:"webhooks"`
		Components jsontext.Value            `json:"components"`
	}
	pathItem struct {
		Summary     string     `json:"summary,omitzero"`
		Description string     `json:"description,omitzero"`
		Post        *operation `json:"post,omitzero"`
		Put         *operation `json:"put,omitzero"`
	}
	operation struct {
		Summary     string                      `json:"summary,omitzero"`
		Description string                      `json:"description,omitzero"`
		Deprecated  bool                        `json:"deprecated,omitzero"`
		RequestBody jsontext.Value              `json:"requestBody,omitzero"`
		Responses   jsontext.Value              `json:"responses,omitzero"`
		FiresWhen   string                      `json:"x-fires-when,omitzero"`
		Priority    string                      `json:"x-priority,omitzero"`
		Status      string                      `json:"x-status,omitzero"`
		Validation  string                      `json:"x-validation,omitzero"`
		Versions    map[string]webhook.Contract `json:"x-versions,omitzero"`
		// Version names the entry of Versions that RequestBody repeats.
		Version string `json:"x-version,omitzero"`
	}
	requestBody struct {
		Content map[string]mediaType `json:"content"`
	}
	mediaType struct {
		Schema   jsontext.Value            `json:"schema,omitzero"`
		Example  jsontext.Value            `json:"example,omitzero"`
		Examples map[string]jsontext.Value `json:"examples,omitzero"`
	}
	example struct {
		Value jsontext.Value `json:"value,omitzero"`
	}
)

// Export writes the catalog as an OpenAPI 3.1 document whose webhooks' bodies are the events' data.
func (c *Catalog) Export() ([]byte, error) {
	var failure error
	encode := func(value any) jsontext.Value {
		text, err := json.Marshal(value, json.Deterministic(true))
		failure = cmp.Or(failure, err)
		return text
	}
	out := document{OpenAPI: encode("3.1.0"), Info: encode(map[string]string{"title": "Events", "version": "1"}), Webhooks: map[string]jsontext.Value{}}
	shared := components{map[string]jsontext.Value{}}
	for _, t := range c.Types() {
		op := &operation{
			Description: t.Description, Deprecated: t.Status == webhook.TypeDeprecated, FiresWhen: t.FiresWhen, Priority: t.Priority,
			Status: t.Status, Validation: t.Validation, Versions: t.Versions, Responses: jsontext.Value(`{"2XX":{"description":"Received"}}`),
		}
		shown := t.Contract
		if names := t.VersionNames(); shown.Schema == nil && shown.Examples == nil && len(names) > 0 {
			op.Version = names[len(names)-1]
			shown = t.Versions[op.Version]
		}
		schema, err := shared.embed(shown.Schema, t.Name)
		failure = cmp.Or(failure, err)
		media := mediaType{Schema: schema, Examples: map[string]jsontext.Value{}}
		for i, value := range shown.Examples {
			media.Examples["example-"+strconv.Itoa(i+1)] = encode(example{value})
		}
		op.RequestBody = encode(requestBody{map[string]mediaType{"application/json": media}})
		out.Webhooks[t.Name] = encode(pathItem{Post: op})
	}
	out.Components = encode(shared)
	return encode(out), failure
}

// Import reads the webhooks of an OpenAPI 3.1 document, in JSON or YAML, as
// types. What the document does not say of a known type stays as it is.
func (c *Catalog) Import(text []byte) (types []*webhook.EventType, err error) {
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); !utf8.Valid(text) {
		return nil, webhook.Refuse(webhook.CodeMalformed, "", "the document is not UTF-8; save it in that encoding")
	}
	if !jsontext.Value(text).IsValid() {
		if text, err = yamlToJSON(text); err != nil {
			return nil, webhook.Refuse(webhook.CodeMalformed, "", "the document is neither JSON nor YAML: %.300s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
	}
	source := newSource(text)
	var doc document
	if err := json.Unmarshal(text, &doc); err != nil || len(doc.Webhooks) == 0 {
		return nil, webhook.Invalid("webhooks", "the document has no such section; it came with OpenAPI 3.1")
	}
	for _, name := range slices.Sorted(maps.Keys(doc.Webhooks)) {
		t := webhook.NewEventType(name)
		if known := c.Type(name); known != nil {
			t = *known
		}
		if err := webhook.CheckType("webhooks", name); err != nil {
			return nil, err
		}
		if err := source.readWebhook(doc.Webhooks[name], &t); err != nil {
			return nil, webhook.Invalid("webhooks."+name, "%v", err)
		}
		types = append(types, &t)
	}
	return types, nil
}

func (s *source) readWebhook(text jsontext.Value, t *webhook.EventType) error {
	item, err := follow[pathItem](s, text)
	if err != nil {
		return err
	}
	op := cmp.Or(item.Post, item.Put)
	if op == nil {
		return errors.New("has no post operation")
	}
	t.Description = strings.TrimSpace(cmp.Or(op.Description, op.Summary, item.Description, item.Summary, t.Description))
	t.FiresWhen, t.Priority, t.Validation = cmp.Or(op.FiresWhen, t.FiresWhen), cmp.Or(op.Priority, t.Priority), cmp.Or(op.Validation, t.Validation)
	if t.Status = cmp.Or(op.Status, t.Status); op.Deprecated {
		t.Status = webhook.TypeDeprecated
	}
	for version, contract := range op.Versions {
		// An exported version stands alone; one written by hand may use the components.
		if bytes.Contains(contract.Schema, []byte(`"#/components/`)) {
			if contract.Schema, err = s.bundle(contract.Schema, t.Name); err != nil {
				return err
			}
			op.Versions[version] = contract
		}
	}
	if op.Versions != nil {
		t.Versions = op.Versions
	}
	if op.RequestBody == nil || op.Version != "" {
		return nil
	}
	body, err := follow[requestBody](s, op.RequestBody)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(body.Content)) {
		if strings.Contains(name, "json") || name == "*/*" {
			t.Contract, err = s.readContract(body.Content[name], t.Name)
			break
		}
	}
	return err
}

func (s *source) readContract(media mediaType, typeName string) (contract webhook.Contract, err error) {
	if contract.Schema, err = s.bundle(media.Schema, typeName); err != nil {
		return contract, err
	}
	if media.Example != nil {
		contract.Examples = append(contract.Examples, media.Example)
	}
	for _, name := range slices.SortedFunc(maps.Keys(media.Examples), webhook.CompareVersions) {
		found, err := follow[example](s, media.Examples[name])
		if err != nil {
			return contract, err
		}
		if found.Value != nil {
			contract.Examples = append(contract.Examples, found.Value)
		}
	}
	if contract.Examples == nil && media.Schema.Kind() == '{' {
		own, _ := follow[struct {
			Example  jsontext.Value   `json:"example"`
			Examples []jsontext.Value `json:"examples"`
		}](s, media.Schema) // a schema's own examples are a bonus
		if contract.Examples = own.Examples; own.Example != nil {
			contract.Examples = append(contract.Examples, own.Example)
		}
	}
	return contract, nil
}
