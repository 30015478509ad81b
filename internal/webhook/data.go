package webhook

import (
	"bytes"
	"iter"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/rawjson"
)

// Lenient admits all that JSON's grammar does, since data belongs to its
// publisher: repeated names and lone surrogates.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Members yields the names and the unchanged values of a valid JSON object. Any other value has none.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		decoder := jsontext.NewDecoder(bytes.NewReader(object), Lenient)
		if start, err := decoder.ReadToken(); err != nil || start.Kind() != '{' {
			return
		}
		for decoder.PeekKind() == '"' {
			token, _ := decoder.ReadToken() // the object is valid
			name := token.String()
			value, _ := decoder.ReadValue()
			if end := int(decoder.InputOffset()); !yield(name, object[end-len(value):end]) {
				return
			}
		}
	}
}

// DecodeData turns valid JSON into Go's maps, slices and scalars, for filters
// and schemas. Whole numbers become int64 or uint64, so that large ids stay exact.
func DecodeData(data []byte) any {
	var tree dataTree
	_ = json.Unmarshal(data, &tree, Lenient) // the parser has seen it
	return tree.value
}

type dataTree struct{ value any }

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (t *dataTree) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	t.value = decodeValue(decoder)
	return nil
}

func decodeValue(decoder *jsontext.Decoder) any {
	token, _ := decoder.ReadToken()
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() == '"' {
			token, _ = decoder.ReadToken()
			name := token.String()
			object[name] = decodeValue(decoder)
		}
		_, _ = decoder.ReadToken()
		return object
	case '[':
		array := []any{}
		for kind := decoder.PeekKind(); kind != ']' && kind != 0; kind = decoder.PeekKind() {
			array = append(array, decodeValue(decoder))
		}
		_, _ = decoder.ReadToken()
		return array
	case '"':
		return token.String()
	case '0':
		text := token.String()
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
		if whole, err := strconv.ParseUint(text, 10, 64); err == nil {
			return whole
		}
		number, _ := strconv.ParseFloat(text, 64)
		return min(max(number, -math.MaxFloat64), math.MaxFloat64)
	case 't', 'f':
		return token.Bool()
	default:
		return nil
	}
}

// AppendThin appends an object with only those of data's fields that the paths
// name, as in "id" or "customer.email". Their values keep their bytes.
func AppendThin(out, data []byte, paths []string) []byte {
	out = append(out, '{')
	for name, value := range Members(data) {
		var whole bool
		var inner []string
		for _, path := range paths {
			if rest, isInside := strings.CutPrefix(path, name+"."); isInside && value[0] == '{' {
				inner = append(inner, rest)
			}
			whole = whole || path == name
		}
		if !whole && inner == nil {
			continue
		}
		if out[len(out)-1] != '{' {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, name) // it came from valid JSON
		if out = append(out, ':'); whole {
			out = append(out, value...)
		} else {
			out = AppendThin(out, value, inner)
		}
	}
	return append(out, '}')
}

// CheckData checks well-formed JSON against the limits on an event's data.
func CheckData(field string, data []byte) error {
	switch {
	case data == nil:
		return Missing(field)
	case len(data) > MaxData:
		return Refuse(CodeTooLarge, field, "is %d bytes; the limit is %d (1 MiB)", len(data), MaxData)
	case !utf8.Valid(data):
		return Invalid(field, "is not valid UTF-8")
	case tooDeep(data):
		return Invalid(field, "is nested more than %d levels deep", MaxDataDepth)
	}
	return nil
}

// tooDeep takes valid JSON.
func tooDeep(data []byte) bool {
	if bytes.Count(data, []byte{'{'})+bytes.Count(data, []byte{'['}) <= MaxDataDepth {
		return false
	}
	_, depth := rawjson.Measure(bytes.TrimSpace(data))
	return depth > MaxDataDepth
}
