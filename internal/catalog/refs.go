package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const maxHops = 20

// source is an OpenAPI document whose references can be followed.
type source struct {
	text     jsontext.Value
	children map[jsontext.Pointer]map[string]jsontext.Value
	copied   int // bytes, since each type gets its own copy of what it refers to
}

func newSource(text []byte) *source {
	return &source{text: text, children: map[jsontext.Pointer]map[string]jsontext.Value{}}
}

func member(object []byte, name string) jsontext.Value {
	for key, value := range webhook.Members(object) {
		if key == name {
			return value
		}
	}
	return nil
}

// resolve returns what a reference within the document points at.
func (s *source) resolve(ref string) (jsontext.Value, error) {
	fragment, isLocal := strings.CutPrefix(ref, "#/")
	path, err := url.PathUnescape(fragment)
	if !isLocal || err != nil {
		return nil, fmt.Errorf("%.100q is not in this document, and nothing is fetched; bundle it into one file", ref)
	}
	value, at := s.text, jsontext.Pointer("")
	for token := range jsontext.Pointer("/" + path).Tokens() {
		if s.children[at] == nil {
			s.children[at] = childrenOf(value)
		}
		if value, at = s.children[at][token], at.AppendToken(token); value == nil {
			return nil, fmt.Errorf("%.100q points at nothing", ref)
		}
	}
	return value, nil
}

func childrenOf(value jsontext.Value) map[string]jsontext.Value {
	children := map[string]jsontext.Value{}
	for name, child := range webhook.Members(value) {
		children[name] = child
	}
	for i, child := range elements(value) {
		children[strconv.Itoa(i)] = child
	}
	return children
}

func elements(value jsontext.Value) (all []jsontext.Value) {
	if value.Kind() == '[' {
		_ = json.Unmarshal(value, &all) // the document is valid
	}
	return all
}

func refOf(value jsontext.Value) (ref string) {
	_ = json.Unmarshal(member(value, "$ref"), &ref) // anything else is no reference
	return ref
}

// follow decodes a value, or what it refers to.
func follow[T any](s *source, value jsontext.Value) (decoded T, err error) {
	for hops := 0; refOf(value) != ""; hops++ {
		if hops == maxHops {
			return decoded, errors.New("its references go in a circle")
		}
		if value, err = s.resolve(refOf(value)); err != nil {
			return decoded, err
		}
	}
	if err := json.Unmarshal(value, &decoded); err != nil {
		if fault, ok := errors.AsType[*json.SemanticError](err); ok {
			err = fmt.Errorf("the value at %q is not of the kind that OpenAPI has there", fault.JSONPointer)
		}
		return decoded, err
	}
	return decoded, nil
}

// bundler copies the schemas that one refers to into its "$defs".
type bundler struct {
	*source
	typeName string
	names    map[string]string // by reference
	defs     map[string]jsontext.Value
}

// bundle returns a schema that stands without the document.
func (s *source) bundle(schema jsontext.Value, typeName string) (jsontext.Value, error) {
	if schema == nil || member(schema, "$id") != nil {
		return schema, nil
	}
	b := &bundler{s, typeName, map[string]string{}, childrenOf(member(schema, "$defs"))} // its own names are taken
	schema, err := rewrite(schema, true, b.define)
	if err != nil || len(b.names) == 0 {
		return schema, err
	}
	root := childrenOf(schema)
	maps.Copy(b.defs, childrenOf(root["$defs"]))
	if root["$defs"], err = json.Marshal(b.defs, json.Deterministic(true)); err != nil {
		return nil, err
	}
	return json.Marshal(root, json.Deterministic(true))
}

// rewrite replaces the references in a value. isSchema is false for
// the objects whose keys are names, such as "properties".
func rewrite(value jsontext.Value, isSchema bool, replace func(ref string) (string, error)) (out jsontext.Value, err error) {
	if kind := value.Kind(); kind == '[' {
		all := elements(value)
		for i := 0; err == nil && i < len(all); i++ {
			all[i], err = rewrite(all[i], true, replace)
		}
		out, failed := json.Marshal(all)
		return out, cmp.Or(err, failed)
	} else if kind != '{' {
		return value, nil
	}
	out = append(out, '{')
	for name, child := range webhook.Members(value) {
		switch {
		case isSchema && name == "$ref":
			var ref string
			if ref, err = replace(refOf(value)); err == nil {
				child, err = json.Marshal(ref)
			}
		case isSchema && slices.Contains([]string{"const", "enum", "default", "example", "examples"}, name):
		case isSchema && strings.HasPrefix(name, "x-"):
		default:
			child, err = rewrite(child, !isSchema || !slices.Contains([]string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}, name), replace)
		}
		if err != nil {
			return nil, err
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, name) // it came from valid JSON
		out = append(append(out, ':'), child...)
	}
	return append(out, '}'), nil
}

var unsafeInName = regexp.MustCompile(`[^\w.-]`)

// define returns the reference that takes ref's place.
func (b *bundler) define(ref string) (string, error) {
	if strings.HasPrefix(ref, "#/$defs/") {
		return ref, nil
	}
	if pointer, isOwn := strings.CutPrefix(ref, bodyRef(b.typeName)); isOwn {
		return "#" + pointer, nil
	}
	name := b.names[ref]
	if name == "" {
		last := strings.TrimPrefix(ref[strings.LastIndex(ref, "/")+1:], componentPrefix(b.typeName))
		for name = unsafeInName.ReplaceAllString(last, "_"); b.defs[name] != nil || name == ""; {
			name += "_"
		}
		b.names[ref], b.defs[name] = name, jsontext.Value("true") // a schema may refer to itself
		target, err := b.resolve(ref)
		if b.copied += len(target); b.copied > maxExpanded {
			return "", errors.New("with their references written out, the schemas are too large; import fewer at a time")
		}
		if err == nil {
			b.defs[name], err = rewrite(target, true, b.define)
		}
		if err != nil {
			return "", err
		}
	}
	return "#/$defs/" + name, nil
}
