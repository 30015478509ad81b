package catalog

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// components are the schemas that an export's webhooks refer to.
type components struct {
	Schemas map[string]jsontext.Value `json:"schemas"`
}

// namesItsParts finds schemas whose references need not be pointers from their root.
var namesItsParts = regexp.MustCompile(`"\$(id|anchor|dynamicAnchor)"`)

// componentPrefix keeps one type's definitions apart from another's.
func componentPrefix(typeName string) string {
	return unsafeInName.ReplaceAllString(typeName, "_") + "."
}

// bodyRef is where an export has a type's schema.
func bodyRef(typeName string) string {
	return "#" + string(jsontext.Pointer("/webhooks").AppendToken(typeName)) + "/post/requestBody/content/application~1json/schema"
}

// embed undoes bundle: it moves a schema's "$defs" into the components. An "$id"
// would keep its references right too, but few OpenAPI tools heed one.
func (c components) embed(schema jsontext.Value, typeName string) (jsontext.Value, error) {
	if schema == nil || schema.Kind() == 'n' {
		return nil, nil
	}
	if !bytes.Contains(schema, []byte(`"$ref"`)) || member(schema, "$id") != nil {
		return schema, nil
	}
	prefix, movable := componentPrefix(typeName), !namesItsParts.Match(schema)
	for name := range childrenOf(member(schema, "$defs")) {
		movable = movable && !unsafeInName.MatchString(name) && c.Schemas[prefix+name] == nil
	}
	if !movable {
		return slices.Concat([]byte(`{"$id":"urn:event:`+typeName+`",`), bytes.TrimSpace(schema)[1:]), nil
	}
	schema, err := rewrite(schema, true, func(ref string) (string, error) {
		if name, isDefinition := strings.CutPrefix(ref, "#/$defs/"); isDefinition {
			return "#/components/schemas/" + prefix + name, nil
		}
		if pointer, isOwn := strings.CutPrefix(ref, "#"); isOwn {
			return bodyRef(typeName) + pointer, nil
		}
		return ref, nil
	})
	root := childrenOf(schema)
	if err != nil || root["$defs"] == nil {
		return schema, err
	}
	for name, definition := range childrenOf(root["$defs"]) {
		c.Schemas[prefix+name] = definition
	}
	delete(root, "$defs")
	return json.Marshal(root, json.Deterministic(true))
}
