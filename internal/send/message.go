package send

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

const (
	// envelopeRoom is what the envelope usually adds to an event's data, at most.
	envelopeRoom        = 256
	headerAuthorization = "authorization"
)

// Message is one event for one endpoint, at one moment.
type Message struct {
	Endpoint *webhook.Endpoint
	Event    *webhook.Event
	Sequence int64     // 0: no header
	At       time.Time // the attempt's timestamp
}

func (m Message) id() string { return webhook.KindEvent.Format(m.Event.ID) }

// appendBody writes the envelope by hand, because an encoder would respell the data.
func (m Message) appendBody(b []byte, id string) []byte {
	event := m.Event
	b = appendText(b, `{"id":`, id)
	b = appendText(b, `,"type":`, event.Type)
	b = appendText(b, `,"account":`, event.Account)
	b = appendTime(b, `,"created_at":`, event.ID.Stamp.Time())
	if event.APIVersion != "" {
		b = appendText(b, `,"api_version":`, event.APIVersion)
	}
	if !event.OccurredAt.IsZero() {
		b = appendTime(b, `,"occurred_at":`, event.OccurredAt)
	}
	b = append(b, `,"data":`...)
	b = append(b, event.Data...)
	return append(b, '}')
}

func appendText(b []byte, key, text string) []byte {
	b, _ = jsontext.AppendQuote(append(b, key...), text) // fails only on invalid UTF-8, which events cannot hold
	return b
}

func appendTime(b []byte, key string, t time.Time) []byte {
	b = append(append(b, key...), '"')
	return append(t.UTC().AppendFormat(b, webhook.TimeLayout), '"')
}

// sign returns the signature header's value: one signature for each secret in force.
func (m Message) sign(id string, body []byte) (string, error) {
	signatures := make([]string, 0, 2)
	for _, stored := range m.Endpoint.Secrets {
		if !stored.ExpiresAt.IsZero() && !m.At.Before(stored.ExpiresAt) {
			continue
		}
		secret, err := signature.ParseSecret(stored.Text)
		if err != nil {
			return "", err
		}
		signatures = append(signatures, secret.Sign(id, m.At, body))
	}
	if len(signatures) == 0 {
		return "", errors.New("the endpoint has no secret in force")
	}
	return strings.Join(signatures, " "), nil
}

func (m Message) header(id, signatures, userAgent string) http.Header {
	header := make(http.Header, 8)
	values := make([]string, 0, 8) // one allocation for all
	set := func(name, value string) {
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	set("User-Agent", userAgent) // only this spelling replaces net/http's own
	set("content-type", "application/json")
	set("webhook-id", id)
	set("webhook-timestamp", strconv.FormatInt(m.At.Unix(), 10))
	set("webhook-signature", signatures)
	if m.Sequence != 0 {
		set("webhook-sequence", strconv.FormatInt(m.Sequence, 10))
	}
	if user := m.Endpoint.Target.User; user != nil {
		password, _ := user.Password()
		set(headerAuthorization, "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	return header
}

// masked returns header as it may be shown.
func masked(header http.Header) map[string]string {
	shown := make(map[string]string, len(header))
	for name, values := range header {
		shown[strings.ToLower(name)] = values[0]
	}
	if scheme, _, ok := strings.Cut(shown[headerAuthorization], " "); ok {
		shown[headerAuthorization] = scheme + " " + webhook.Mask
	}
	return shown
}
