package send

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const headerOrigin = "WebHook-Request-Origin"

// Answer is what a receiver said to the CloudEvents handshake.
type Answer struct {
	Granted   bool
	PerMinute int    // zero for no limit
	Detail    string // why it is not granted
}

// Ask sends the handshake's OPTIONS request. callback may be empty.
func (s *Sender) Ask(ctx context.Context, ep *webhook.Endpoint, callback string) Answer {
	// Gateways in front of a receiver want its credentials for this request too.
	header := newHeaders(ep)
	header.set("User-Agent", s.userAgent)
	header.set(headerOrigin, s.origin)
	if callback != "" {
		header.set("WebHook-Request-Callback", callback)
	}
	if rate := ep.RequestedRate(); rate > 0 {
		header.set("WebHook-Request-Rate", strconv.Itoa(rate))
	}
	header.addCredentials(ep)
	var x *exchange
	deadline := time.Now().Add(s.timeoutOf(ep))
	result := s.authorized(ctx, ep, deadline, header, func() webhook.Result {
		x = s.newExchange(ep, deadline, nil)
		x.method = http.MethodOptions
		return x.run(ctx, ep.Target, header.Header)
	})
	if result.Status == 0 {
		return Answer{Detail: result.Error}
	}
	// Consent is in the headers alone: a status says nothing.
	if allowed := x.replyHeader.Get("WebHook-Allowed-Origin"); allowed != "*" && !strings.EqualFold(allowed, s.origin) {
		return Answer{Detail: fmt.Sprintf("it answered %d without WebHook-Allowed-Origin: %s", result.Status, s.origin)}
	}
	perMinute, err := AllowedRate(x.replyHeader, ep)
	if err != nil {
		return Answer{Detail: err.Error()}
	}
	return Answer{Granted: true, PerMinute: perMinute}
}

// AllowedRate reads the rate that a reply or a callback grants. None grants what was requested.
func AllowedRate(header http.Header, ep *webhook.Endpoint) (perMinute int, err error) {
	switch text := header.Get("WebHook-Allowed-Rate"); text {
	case "":
		return ep.RequestedRate(), nil
	case "*":
		return 0, nil
	default:
		if perMinute, err = strconv.Atoi(text); err != nil || perMinute < 1 {
			return 0, webhook.Invalid("WebHook-Allowed-Rate", `must be a positive whole number of requests a minute, or "*"`)
		}
		return perMinute, nil
	}
}
