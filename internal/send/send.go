// Package send makes one attempt: it renders an event, signs it, POSTs it and
// says what came of it.
package send

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	defaultTimeout   = 15 * time.Second
	defaultUserAgent = "Doorbell"
	checkTimeout     = 2 * time.Second // someone waits for CheckURL
)

// Config holds a Sender's settings.
type Config struct {
	Guard          egress.Guard
	Resolver       egress.Resolver // nil: the system's
	RootCAs        *x509.CertPool  // nil: the system's
	Timeout        time.Duration   // unless the endpoint has its own; zero: 15s
	MaxConnections int             // idle ones included; zero: no limit
	UserAgent      string
	Proxy          *url.URL // nil: none
	Origin         string   // the name that handshakes give for this sender
}

// Sender sends webhooks. It is safe for concurrent use.
type Sender struct {
	timeout   time.Duration
	userAgent string
	origin    string
	connector *connector
	tokens    webhook.Cache[tokenKey, *tokenSlot]
}

// New returns a Sender, which must be closed.
func New(config Config) *Sender {
	if config.Proxy != nil {
		return newSender(config, egress.ConnectThrough(config.Proxy, config.RootCAs))
	}
	return newSender(config, egress.ConnectTCP)
}

func newSender(config Config, connect egress.ConnectFunc) *Sender {
	config.MaxConnections = cmp.Or(config.MaxConnections, math.MaxInt32)
	return &Sender{
		timeout:   cmp.Or(config.Timeout, defaultTimeout),
		userAgent: cmp.Or(config.UserAgent, defaultUserAgent),
		origin:    config.Origin,
		tokens:    webhook.NewCache[tokenKey, *tokenSlot](maxTokens),
		connector: newConnector(config, newPool(config.MaxConnections), connect),
	}
}

// Close closes every connection. Attempts that are under way end as our fault.
func (s *Sender) Close() { s.connector.pool.close() }

// Connections returns how many are open, and how many may be.
func (s *Sender) Connections() (open, limit int) {
	return len(s.connector.pool.slots), cap(s.connector.pool.slots)
}

// CheckURL is the check at registration. It accepts a name that does not
// resolve now, since every connection is checked again.
func (s *Sender) CheckURL(ctx context.Context, field string, u *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := s.connector.Allowed(ctx, egress.Scheme(u.Scheme), u.Hostname())
	if refusal, ok := errors.AsType[egress.RefusedError](err); ok {
		return webhook.Refuse(webhook.CodeURLRefused, field, "%s", refusal)
	}
	return nil
}

// Send makes one attempt, and returns within the endpoint's timeout.
func (s *Sender) Send(ctx context.Context, m Message) webhook.Result {
	start, id, ep := time.Now(), m.id(), m.Endpoint
	body := newBuffer(len(m.Event.Data) + envelopeRoom)
	body.bytes = m.appendBody(body.bytes, id)
	signed := m.signable(id, body.bytes)
	signatures, err := ep.Sign(signed)
	if err != nil {
		return webhook.Result{Verdict: webhook.OurFault, Error: "the request cannot be signed: " + err.Error()}
	}

	deadline, header, released := start.Add(s.timeoutOf(ep)), s.headers(m, signed, signatures), true
	result := s.authorized(ctx, ep, deadline, header, func() webhook.Result {
		x := s.newExchange(ep, deadline, body.bytes)
		result := x.run(ctx, ep.Target, header.Header)
		released = released && !x.bodyHeld
		return result
	})
	if released {
		body.recycle()
	}
	result.Signature = signatures
	result.Duration = time.Since(start)
	return result
}

func (s *Sender) timeoutOf(ep *webhook.Endpoint) time.Duration {
	return cmp.Or(ep.Timeout.Std(), s.timeout)
}

func (s *Sender) newExchange(ep *webhook.Endpoint, deadline time.Time, body []byte) *exchange {
	return &exchange{connector: s.connector, identity: ep.TLS, method: http.MethodPost, body: body, keep: webhook.MaxResponseBody, timeout: s.timeoutOf(ep), deadline: deadline}
}

// Request is a request as it is shown to people.
type Request struct {
	URL     string
	Headers map[string]string // by lower-case name
	Body    []byte
}

// Describe returns what Send sent for m, with credentials masked. It is given
// the signature header's value because the secrets may since have changed.
func (s *Sender) Describe(m Message, signature string) Request {
	id := m.id()
	body := m.appendBody(nil, id)
	return Request{
		URL:     webhook.MaskedURL(m.Endpoint.Target),
		Headers: s.headers(m, m.signable(id, body), signature).shown(m.Endpoint),
		Body:    body,
	}
}
