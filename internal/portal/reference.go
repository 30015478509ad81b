package portal

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The parts of the OpenAPI document that the reference shows.
type (
	apiDocument struct {
		Paths      map[string]map[string]apiOperation `json:"paths"`
		Components struct {
			Schemas map[string]*apiSchema `json:"schemas"`
		} `json:"components"`
	}
	apiOperation struct {
		Summary     string `json:"summary"`
		Description string `json:"description"`
		Parameters  []struct {
			Name        string     `json:"name"`
			In          string     `json:"in"`
			Description string     `json:"description"`
			Schema      *apiSchema `json:"schema"`
		} `json:"parameters"`
		RequestBody apiBody            `json:"requestBody"`
		Responses   map[string]apiBody `json:"responses"`
	}
	apiBody struct {
		Content map[string]struct {
			Schema *apiSchema `json:"schema"`
		} `json:"content"`
	}
	apiSchema struct {
		Ref         string                `json:"$ref"`
		Type        jsontext.Value        `json:"type"`
		Description string                `json:"description"`
		Enum        []*string             `json:"enum"`
		Items       *apiSchema            `json:"items"`
		Properties  map[string]*apiSchema `json:"properties"`
		Required    []string              `json:"required"`
		AnyOf       []*apiSchema          `json:"anyOf"`
		OneOf       []*apiSchema          `json:"oneOf"`
	}
)

type referenceSection struct {
	Name  string
	Calls []referenceCall
}

type referenceCall struct {
	Method, Path, Summary, Roles string
	Tables                       []referenceTable
}

type referenceTable struct {
	Title string
	Rows  []referenceRow
}

type referenceRow struct {
	Name, Type, Description string
	Required                bool
}

func showReference(v *visit) error {
	var document apiDocument
	text, err := v.OpenAPI()
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	if err != nil {
		return err
	}
	var sections []referenceSection
	for _, route := range slices.Sorted(maps.Keys(document.Paths)) {
		name := "server"
		if rest, versioned := strings.CutPrefix(route, "/v1/"); versioned {
			name, _, _ = strings.Cut(strings.ReplaceAll(rest, "_", " "), "/")
		}
		if len(sections) == 0 || sections[len(sections)-1].Name != name {
			sections = append(sections, referenceSection{Name: name})
		}
		for _, method := range []string{"get", "post", "put", "patch", "delete"} {
			if op, exists := document.Paths[route][method]; exists {
				last := &sections[len(sections)-1]
				last.Calls = append(last.Calls, referenceCall{strings.ToUpper(method), route, op.Summary, op.Description, document.tables(op)})
			}
		}
	}
	return render(v, "reference", "API reference", sections)
}

func (d *apiDocument) tables(op apiOperation) []referenceTable {
	query := referenceTable{Title: "Query"}
	for _, p := range op.Parameters {
		if p.In == "query" {
			query.Rows = append(query.Rows, referenceRow{Name: p.Name, Type: p.Schema.describe(), Description: p.Description})
		}
	}
	status := slices.Max(slices.DeleteFunc(slices.Collect(maps.Keys(op.Responses)), func(status string) bool { return status == "default" }))
	tables := []referenceTable{
		query,
		{"Body", d.rows(op.RequestBody.Content["application/json"].Schema, "", true)},
		{"Reply (" + status + ")", d.rows(op.Responses[status].Content["application/json"].Schema, "", false)},
	}
	return slices.DeleteFunc(tables, func(t referenceTable) bool { return len(t.Rows) == 0 })
}

// rows lists an object's fields, with those of the objects in it.
func (d *apiDocument) rows(schema *apiSchema, prefix string, isInput bool) (rows []referenceRow) {
	if schema == nil {
		return nil
	}
	if schema.Items != nil {
		return d.rows(schema.Items, strings.TrimSuffix(prefix, ".")+"[].", isInput)
	}
	if len(schema.AnyOf) > 0 {
		return d.rows(schema.AnyOf[0], prefix, isInput)
	}
	schema = cmp.Or(d.Components.Schemas[path.Base(schema.Ref)], schema)
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		description := property.Description
		if len(property.AnyOf) > 0 {
			description = cmp.Or(description, property.AnyOf[0].Description)
		}
		rows = append(rows, referenceRow{prefix + name, property.describe(), description, isInput && slices.Contains(schema.Required, name)})
		rows = append(rows, d.rows(property, prefix+name+".", isInput)...)
	}
	return rows
}

func (s *apiSchema) describe() string {
	var names []string
	for _, choice := range s.Enum {
		if choice != nil {
			names = append(names, *choice)
		}
	}
	for _, other := range slices.Concat(s.AnyOf, s.OneOf) {
		names = append(names, other.describe())
	}
	switch {
	case names != nil:
		return strings.Join(names, " | ")
	case s.Ref != "":
		return "object"
	case s.Items != nil:
		return "array of " + s.Items.describe()
	}
	return cmp.Or(strings.NewReplacer(`"`, "", "[", "", "]", "", ",", " | ").Replace(string(s.Type)), "any JSON")
}
