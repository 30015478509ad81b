package api

import (
	"cmp"
	"net/http"
	"reflect"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// NewPortalLink asks for a way into an account's portal.
type NewPortalLink struct {
	Account string       `json:"account"`
	Role    webhook.Role `json:"role,omitzero" enum:"account,account_read" doc:"The default is account."`
}

// PortalLink works once.
type PortalLink struct {
	URL       string       `json:"url"`
	ExpiresAt webhook.Time `json:"expires_at"`
}

// SignInsEnded counts the links and sign-ins that were revoked.
type SignInsEnded struct {
	Revoked int64 `json:"revoked"`
}

func (a *api) linkRoutes() {
	add(a, route{
		method: http.MethodPost, path: "/v1/portal_links", id: "createPortalLink", permission: manage.Admin, status: http.StatusCreated,
		summary: "Make a link that signs one person into an account's portal. It works once, within 15 minutes.", body: reflect.TypeFor[NewPortalLink](),
	}, func(c *call) (PortalLink, error) {
		wanted := decode[NewPortalLink](c)
		if c.err != nil {
			return PortalLink{}, c.err
		}
		called := "http://" + c.request.Host
		if c.request.TLS != nil {
			called = "https://" + c.request.Host
		}
		link, err := c.session.PortalLink(c, wanted.Account, wanted.Role)
		return PortalLink{link.URL(cmp.Or(a.Service.PublicURL, called), "portal"), webhook.Time(link.ExpiresAt)}, err
	})

	add(a, route{
		method: http.MethodDelete, path: "/v1/portal_links", id: "revokePortalLinks", permission: manage.Admin, params: []param{{name: "account", doc: "Required."}},
		summary: "Revoke an account's links, and sign everyone out of its portal.",
	}, func(c *call) (SignInsEnded, error) {
		ended, err := c.session.EndPortalSignIns(c, c.text("account"))
		return SignInsEnded{ended}, err
	})
}
