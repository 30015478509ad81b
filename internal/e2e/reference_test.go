package e2e

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/doorbellhq/doorbell/internal/pagetest"
)

func typeOf(ref *openapi3.SchemaRef) string {
	switch name := path.Base(ref.Ref); {
	case ref.Ref != "":
		return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
	case ref.Value.Items != nil:
		return "list of " + typeOf(ref.Value.Items)
	case len(ref.Value.Enum) > 0:
		return "`" + strings.Join(strings.Fields(strings.ReplaceAll(strings.Trim(fmt.Sprint(ref.Value.Enum), "[]"), "<nil>", "null")), "`, `") + "`"
	}
	types := ref.Value.Type.Slice()
	for _, choice := range slices.Concat(ref.Value.OneOf, ref.Value.AnyOf) {
		types = append(types, typeOf(choice))
	}
	if types == nil {
		return "any JSON"
	}
	return strings.Join(types, " or ")
}

func contentOf(content openapi3.Content) string {
	for media, body := range content {
		if media != "application/json" {
			return "`" + media + "`"
		}
		return typeOf(body.Schema)
	}
	return ""
}

func describeCall(call string, op *openapi3.Operation) string {
	var takes, answers []string
	for _, p := range op.Parameters {
		if p.Value.In != "path" {
			takes = append(takes, "`"+p.Value.Name+"`")
		}
	}
	if op.RequestBody != nil {
		takes = append(takes, contentOf(op.RequestBody.Value.Content))
	}
	for _, status := range slices.Sorted(maps.Keys(op.Responses.Map())) {
		if status != "default" {
			answers = append(answers, status+" "+contentOf(op.Responses.Value(status).Value.Content))
		}
	}
	return pagetest.Row("`"+call+"`", strings.TrimSpace(op.Summary+" "+op.Description), strings.Join(takes, ", "), strings.Join(answers, ", "))
}

func TestTheReferenceOfTheAPI(t *testing.T) {
	document := loadDocument(onSQLite(t).start().client)
	page := "# API reference\n\nThis is `/openapi.json`, which also describes each parameter. [api.md](api.md) has the conventions and the errors.\n\n" +
		"## Calls\n\n| Call | | Takes | Answers |\n|---|---|---|---|\n"
	for _, path := range slices.Sorted(maps.Keys(document.Paths.Map())) {
		operations := document.Paths.Value(path).Operations()
		for _, method := range slices.Sorted(maps.Keys(operations)) {
			page += describeCall(method+" "+path, operations[method])
		}
	}
	page += "\n## Objects\n\nA field in **bold** is always there, or required.\n"
	for _, name := range slices.Sorted(maps.Keys(document.Components.Schemas)) {
		object := document.Components.Schemas[name].Value
		page += "\n### " + name + "\n\n| Field | Type | |\n|---|---|---|\n"
		for _, field := range slices.Sorted(maps.Keys(object.Properties)) {
			shown := "`" + field + "`"
			if slices.Contains(object.Required, field) {
				shown = "**" + shown + "**"
			}
			page += pagetest.Row(shown, typeOf(object.Properties[field]), object.Properties[field].Value.Description)
		}
	}
	pagetest.Want(t, "api-reference.md", page)
}
