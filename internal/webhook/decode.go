package webhook

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var byteOrderMark = []byte("\ufeff")

// Decode reads a user's JSON into target. Its error names the field at fault.
func Decode[T any](text []byte, target *T, options ...json.Options) error {
	text = bytes.TrimPrefix(text, byteOrderMark)
	// It would pass for {}, which in a selection means everything.
	if string(bytes.TrimSpace(text)) == "null" {
		return Invalid("", "must be a JSON object")
	}
	err := json.Unmarshal(text, target, append(options, json.RejectUnknownMembers(true))...)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Refuse(CodeMalformed, fieldAt(syntax.JSONPointer), "not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return Refuse(CodeMalformed, "", "not valid JSON: %v", err)
	}
	field := fieldAt(semantic.JSONPointer)
	switch {
	case errors.Is(semantic.Err, json.ErrUnknownName):
		return Refuse(CodeUnknownField, field, "is not a known field")
	case semantic.GoType == reflect.TypeFor[Duration]():
		return Invalid(field, `must be a duration such as "30s", "5m", "2h" or "7d"`)
	case semantic.GoType == reflect.TypeFor[Time]():
		return Invalid(field, "%v", semantic.Err)
	default:
		return Invalid(field, "must be %s", describe(semantic.GoType))
	}
}

// fieldAt names a place in the input, cut short since the input may be anything.
func fieldAt(pointer jsontext.Pointer) string {
	tokens := slices.Collect(pointer.Tokens())
	field := strings.Join(tokens[:min(len(tokens), 4)], ".")
	return strings.ToValidUTF8(field[:min(len(field), 200)], "")
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	default:
		return "a JSON object"
	}
}

// Patch is the fields that a user gave, to be laid over what is there.
type Patch map[string]jsontext.Value

// Apply returns current with the patch's fields in place. A null one takes its value from defaults.
func Apply[T any](patch Patch, current, defaults T) (next T, err error) {
	fields, err := fieldsOf(current)
	if err != nil {
		return next, err
	}
	standard, err := fieldsOf(defaults)
	if err != nil {
		return next, err
	}
	for name, value := range patch {
		if fields[name] = value; value.Kind() == 'n' && standard[name] != nil {
			fields[name] = standard[name]
		}
	}
	merged, err := json.Marshal(fields, json.Deterministic(true))
	if err == nil {
		err = Decode(merged, &next)
	}
	return next, err
}

func fieldsOf[T any](value T) (fields Patch, err error) {
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	return fields, err
}

// Take removes a string field from the patch and returns it.
func (p Patch) Take(name string) (text string, err error) {
	value, given := p[name]
	if delete(p, name); given && json.Unmarshal(value, &text) != nil {
		return "", Invalid(name, "must be a string")
	}
	return text, nil
}

// OrNull turns an empty value into JSON's null.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
