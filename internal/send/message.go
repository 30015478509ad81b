package send

import (
	"strconv"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Message is one event for one endpoint, at one moment.
type Message struct {
	Endpoint *webhook.Endpoint
	Event    *webhook.Event
	Sequence int64     // 0: no header
	At       time.Time // the attempt's timestamp
}

func (m Message) id() string { return webhook.KindEvent.Format(m.Event.ID) }

func (m Message) signable(id string, body []byte) *webhook.Signable {
	return &webhook.Signable{ID: id, Type: m.Event.Type, Account: m.Event.Account, Target: m.Endpoint.Target, At: m.At, Body: body}
}

func (s *Sender) headers(m Message, signed *webhook.Signable, signatures string) *headers {
	h := newHeaders(m.Endpoint)
	h.set("User-Agent", s.userAgent)
	h.set("content-type", m.contentType())
	h.set("webhook-id", signed.ID)
	h.set("webhook-timestamp", strconv.FormatInt(m.At.Unix(), 10))
	if m.Sequence != 0 {
		h.set("webhook-sequence", strconv.FormatInt(m.Sequence, 10))
	}
	if m.Event.Test {
		h.set("webhook-test", "true")
	}
	if m.Endpoint.Handshake {
		h.set(headerOrigin, s.origin)
	}
	m.Endpoint.Signature.Headers(signed, signatures, h.set)
	h.addCredentials(m.Endpoint)
	return h
}
