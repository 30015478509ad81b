package client

import (
	"bytes"
	"encoding/json"
	"time"
)

// Field is one field of a change. Its zero value leaves the field as it is.
type Field[T any] struct {
	given bool
	value *T
}

// Set gives a field a value.
func Set[T any](value T) Field[T] { return Field[T]{true, &value} }

// Reset returns a field to its default.
func Reset[T any]() Field[T] { return Field[T]{given: true} }

// MarshalJSON implements [json.Marshaler].
func (f Field[T]) MarshalJSON() ([]byte, error) { return json.Marshal(f.value) }

// UnmarshalJSON implements [json.Unmarshaler]. It takes null for [Reset].
func (f *Field[T]) UnmarshalJSON(text []byte) error {
	*f = Reset[T]()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&f.value)
}

// Duration is a [time.Duration] that JSON holds as text, such as "1h30m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// when returns a query parameter's value, or none.
func when(condition bool, value string) string {
	if condition {
		return value
	}
	return ""
}
