package api

import (
	"net/http"
	"reflect"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Rotation asks for a new signing secret.
type Rotation struct {
	Grace  *webhook.Duration `json:"grace,omitzero" doc:"How long earlier secrets sign on: 24h by default, and \"0s\" ends them now."`
	Secret string            `json:"secret,omitzero" doc:"A secret to import. The default is a new one."`
}

// Rotated holds the new secret.
type Rotated struct {
	Secret    string `json:"secret" doc:"What receivers verify with; for ed25519, the public key."`
	PublicKey string `json:"public_key,omitzero"`
}

// Consent is how far an endpoint's handshake has come.
type Consent struct {
	State     string       `json:"state" enum:"pending,granted"`
	PerMinute int          `json:"rate_per_minute,omitzero" doc:"The rate granted, if limited."`
	Detail    string       `json:"detail,omitzero" doc:"Why it is pending."`
	NextAskAt webhook.Time `json:"next_ask_at,omitzero"`
}

func consentOf(ep *webhook.Endpoint) *Consent {
	if !ep.Handshake {
		return nil
	}
	view := &Consent{"pending", ep.Consent.PerMinute, ep.Consent.Detail, webhook.Time(ep.Consent.NextAsk)}
	if ep.Consent.Granted {
		view.State = "granted"
	}
	return view
}

func (a *api) trustRoutes() {
	add(a, route{
		method: http.MethodPost, path: endpointPath + "/rotate_secret", id: "rotateSecret", permission: manage.Manage,
		summary: "Replace the signing secret. The old one also signs for a while.", body: reflect.TypeFor[Rotation](), optionalBody: true,
	}, func(c *call) (Rotated, error) {
		rotation, grace := decode[Rotation](c), webhook.DefaultGrace
		if c.err != nil {
			return Rotated{}, c.err
		}
		if rotation.Grace != nil {
			grace = rotation.Grace.Std()
		}
		ep, err := c.session.RotateSecret(c, c.id(), rotation.Secret, grace)
		if err != nil {
			return Rotated{}, err
		}
		return Rotated{ep.ReceiverSecret(), ep.PublicKey()}, nil
	})

	add(a, route{
		method: http.MethodPost, path: endpointPath + "/handshake", id: "repeatHandshake", permission: manage.Manage,
		summary: "Ask the endpoint's URL for its consent again.",
	}, func(c *call) (Endpoint, error) {
		ep, err := c.session.Handshake(c, c.id())
		return endpointOf(ep), err
	})

	for method, id := range map[string]string{http.MethodGet: "grantConsentByGet", http.MethodPost: "grantConsent"} {
		add(a, route{
			method: method, path: "/v1/handshakes/{id}", id: id, public: true, params: []param{{name: "token"}},
			summary: "The handshake's callback, which a receiver calls to give its consent.",
		}, func(c *call) (Consent, error) {
			return Consent{State: "granted"}, a.Service.Callback(c, c.id(), c.text("token"), c.request.Header)
		})
	}
}
