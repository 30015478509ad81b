package send

import (
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// envelopeRoom is what the envelope usually adds to an event's data, at most.
const envelopeRoom = 256

// appendBody writes the body by hand, because an encoder would respell the data.
func (m Message) appendBody(b []byte, id string) []byte {
	version, data := m.Event.Shape(m.Endpoint.APIVersion)
	switch m.Endpoint.Format {
	case webhook.FormatRaw:
		return append(b, data...)
	case webhook.FormatCloudEvents:
		b = append(m.appendCloudEvent(b, id, version), data...)
	case webhook.FormatThin:
		b = webhook.AppendThin(m.appendEnvelope(b, id, version), data, m.Endpoint.ThinFields)
	default:
		b = append(m.appendEnvelope(b, id, version), data...)
	}
	return append(b, '}')
}

func (m Message) contentType() string {
	if m.Endpoint.Format == webhook.FormatCloudEvents {
		return "application/cloudevents+json"
	}
	return "application/json"
}

// appendEnvelope writes all that comes before the data.
func (m Message) appendEnvelope(b []byte, id, version string) []byte {
	event := m.Event
	b = appendText(b, `{"id":`, id)
	b = appendText(b, `,"type":`, event.Type)
	b = appendText(b, `,"account":`, event.Account)
	b = appendTime(b, `,"created_at":`, event.ID.Stamp.Time())
	b = appendText(b, `,"api_version":`, version)
	b = appendTime(b, `,"occurred_at":`, event.OccurredAt)
	return m.appendDataName(b)
}

// appendCloudEvent is appendEnvelope for CloudEvents' structured mode.
func (m Message) appendCloudEvent(b []byte, id, version string) []byte {
	event, at := m.Event, m.Event.OccurredAt
	if at.IsZero() {
		at = event.ID.Stamp.Time()
	}
	b = appendText(b, `{"specversion":"1.0","id":`, id)
	b = appendText(b, `,"source":`, "/accounts/"+url.PathEscape(event.Account))
	b = appendText(b, `,"type":`, event.Type)
	b = appendTime(b, `,"time":`, at)
	b = appendText(b, `,"subject":`, strings.TrimSpace(event.Reference))
	b = appendText(b, `,"account":`, event.Account)
	b = appendText(b, `,"apiversion":`, version)
	return m.appendDataName(append(b, `,"datacontenttype":"application/json"`...))
}

func (m Message) appendDataName(b []byte) []byte {
	if m.Event.Test {
		b = append(b, `,"test":true`...)
	}
	return append(b, `,"data":`...)
}

// appendText leaves out an empty field.
func appendText(b []byte, key, text string) []byte {
	if text != "" {
		b, _ = jsontext.AppendQuote(append(b, key...), text) // fails only on invalid UTF-8, which events cannot hold
	}
	return b
}

// appendTime leaves out a zero time.
func appendTime(b []byte, key string, t time.Time) []byte {
	if t.IsZero() {
		return b
	}
	return webhook.Time(t).Append(append(b, key...))
}
