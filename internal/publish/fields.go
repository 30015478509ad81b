package publish

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// FromFields is [Parse] for an event that came field by field, as from a table. Its Data and Versions are yet to be checked.
func FromFields(e webhook.Event, priority, idempotencyKey string) *Request {
	r := &Request{Event: e, IdempotencyKey: idempotencyKey}
	r.Event.Priority, r.Event.NoPriority, r.Event.Data, r.Event.Versions = webhook.Normal, true, nil, nil
	r.setOccurredAt(e.OccurredAt)
	if r.Err = cmp.Or(r.setJSON("data", e.Data), r.setJSON("versions", e.Versions), r.setPriority(priority)); r.Err == nil {
		r.Err = r.validate()
	}
	if !e.OccurredAt.IsZero() && (e.OccurredAt.Year() < 1 || e.OccurredAt.Year() > 9999) {
		r.Err = webhook.Invalid("occurred_at", "must be between the years 1 and 9999")
	}
	return r
}

func (r *Request) setJSON(name string, text []byte) error {
	if text = bytes.Trim(bytes.TrimPrefix(text, []byte("\ufeff")), " \t\r\n"); len(text) == 0 {
		return nil
	}
	if !jsontext.Value(text).IsValid(webhook.Lenient) {
		refusal := &webhook.Error{Code: webhook.CodeMalformed, Detail: "not valid JSON"}
		errors.As(webhook.Decode(text, new(jsontext.Value), webhook.Lenient), &refusal) // which says where
		refusal.Field = name
		return refusal
	}
	return r.set(name, text)
}

func (r *Request) setPriority(name string) (err error) {
	if name != "" {
		r.Event.Priority, err = webhook.ParsePriority(name)
		r.Event.NoPriority = false
	}
	return err
}

// setOccurredAt drops Unix time 0, which is stored as "not given", so that the first attempt does not show it either.
func (r *Request) setOccurredAt(at time.Time) {
	if r.Event.OccurredAt = at.UTC().Truncate(time.Millisecond); at.IsZero() || at.UnixMilli() == 0 {
		r.Event.OccurredAt = time.Time{}
	}
}
