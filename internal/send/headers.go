package send

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const headerAuthorization = "Authorization"

// headers builds a request's headers, each in the spelling that it was given.
type headers struct {
	http.Header
	values []string // one allocation for all
	// custom is set if the endpoint's own headers may replace ours.
	custom bool
}

func newHeaders(ep *webhook.Endpoint) *headers {
	return &headers{make(http.Header, 8), make([]string, 0, 8), len(ep.Headers) > 0 || ep.Signature.Own != nil}
}

func (h *headers) set(name, value string) {
	if h.custom {
		for other := range h.Header {
			if strings.EqualFold(name, other) {
				delete(h.Header, other)
			}
		}
		if strings.EqualFold(name, "User-Agent") {
			name = "User-Agent" // only this spelling replaces net/http's own
		}
	}
	h.values = append(h.values, value)
	h.Header[name] = h.values[len(h.values)-1 : len(h.values) : len(h.values)]
}

// addCredentials adds all but an OAuth2 token.
func (h *headers) addCredentials(ep *webhook.Endpoint) {
	for name, value := range ep.Headers {
		h.set(name, value)
	}
	basic := func(user, password string) {
		h.set(headerAuthorization, "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	}
	switch auth, user := ep.Auth, ep.Target.User; {
	case user != nil:
		password, _ := user.Password()
		basic(user.Username(), password)
	case auth == nil:
	case auth.Type == webhook.AuthBasic:
		basic(auth.Username, auth.Password)
	default:
		h.set(headerAuthorization, "Bearer "+auth.Token)
	}
}

// shown returns the headers as people may see them, by lower-case name.
func (h *headers) shown(ep *webhook.Endpoint) map[string]string {
	shown := make(map[string]string, len(h.Header))
	for name, values := range h.Header {
		shown[strings.ToLower(name)] = values[0]
	}
	for name := range ep.Headers {
		shown[strings.ToLower(name)] = webhook.Mask
	}
	if ep.Auth != nil || ep.Target.User != nil {
		scheme, _, _ := strings.Cut(shown["authorization"], " ")
		shown["authorization"] = scheme + " " + webhook.Mask
	}
	return shown
}
