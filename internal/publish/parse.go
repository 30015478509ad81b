package publish

import (
	"bytes"
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Limits on a request.
const (
	MaxBody        = webhook.MaxData + webhook.MaxVersions + 64<<10
	MaxBatchBody   = 16 << 20
	MaxBatchEvents = 1000
)

// Parse reads one event in one pass. Its data points into body.
func Parse(body []byte) *Request {
	r := &Request{}
	if err := webhook.Decode(body, r, webhook.Lenient); err != nil {
		r.Err = err
	}
	return r
}

// ParseBatch reads {"events": [...]}. A bad event has its own Err.
func ParseBatch(body []byte) ([]*Request, error) {
	var parsed struct {
		Events batch `json:"events"`
	}
	if err := webhook.Decode(body, &parsed, webhook.Lenient); err != nil {
		return nil, err
	}
	if parsed.Events == nil {
		return nil, webhook.Missing("events")
	}
	return parsed.Events, nil
}

type batch []*Request

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (b *batch) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	start, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	if start.Kind() != '[' || *b != nil {
		return webhook.Invalid("events", "must be one array")
	}
	for *b = (batch{}); decoder.PeekKind() != ']'; {
		r := &Request{}
		if err := r.UnmarshalJSONFrom(decoder); err != nil {
			return err
		}
		// A delivery that waits must not keep the whole batch in memory.
		r.Event.Data, r.Event.Versions = bytes.Clone(r.Event.Data), bytes.Clone(r.Event.Versions)
		if *b = append(*b, r); len(*b) > MaxBatchEvents {
			return webhook.Refuse(webhook.CodeTooLarge, "events", "a batch holds at most %d events", MaxBatchEvents)
		}
	}
	_, err = decoder.ReadToken()
	return err
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom]. It returns only errors
// of syntax; what is wrong with the event goes into r.Err.
func (r *Request) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		r.Err = webhook.Invalid("", `an event must be a JSON object with "account", "type" and "data"`)
		return decoder.SkipValue()
	}
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	r.Event.Priority, r.Event.NoPriority = webhook.Normal, true
	seen := make([]string, 0, 16)
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		switch {
		case r.Err != nil:
		case slices.Contains(seen, name):
			r.Err = webhook.Invalid(name, "is given twice")
		default:
			seen, r.Err = append(seen, name), r.set(name, value)
		}
	}
	if r.Err == nil {
		r.Err = r.validate()
	}
	_, err := decoder.ReadToken()
	return err
}

func (r *Request) set(name string, value jsontext.Value) (err error) {
	switch e := &r.Event; name {
	case "data":
		e.Data = value
	case "versions":
		if value.Kind() != 'n' {
			e.Versions = value
		}
	case "channels":
		if json.Unmarshal(value, &e.Channels) != nil {
			return webhook.Invalid(name, "must be an array of strings")
		}
	case "account":
		e.Account, err = text(name, value)
	case "type":
		e.Type, err = text(name, value)
	case "idempotency_key":
		r.IdempotencyKey, err = text(name, value)
	case "ordering_key":
		e.OrderingKey, err = text(name, value)
	case "reference":
		e.Reference, err = text(name, value)
	case "api_version":
		e.APIVersion, err = text(name, value)
	case "priority":
		var priority string
		if priority, err = text(name, value); err == nil {
			err = r.setPriority(priority)
		}
	case "occurred_at":
		var at webhook.Time
		if err := at.UnmarshalJSON(value); err != nil {
			return webhook.Invalid(name, "%v", err)
		}
		r.setOccurredAt(time.Time(at))
	default:
		return webhook.Refuse(webhook.CodeUnknownField, string([]rune(name)[:min(utf8.RuneCountInString(name), 100)]), "is not a known field")
	}
	return err
}

func text(field string, value jsontext.Value) (string, error) {
	switch value.Kind() {
	case 'n':
		return "", nil
	case '"':
		var buffer [64]byte
		unquoted, err := jsontext.AppendUnquote(buffer[:0], value)
		if err != nil {
			return "", webhook.Invalid(field, "is not valid UTF-8")
		}
		return string(unquoted), nil
	default:
		return "", webhook.Invalid(field, "must be a string")
	}
}

func (r *Request) validate() error {
	if r.Event.Account == webhook.OperatorAccount {
		return webhook.Invalid("account", "%s is kept for Doorbell's own notices", webhook.OperatorAccount)
	}
	return cmp.Or(r.Event.Validate(), webhook.CheckText("idempotency_key", r.IdempotencyKey, webhook.MaxName))
}
