package api

import (
	"net/http"
	"reflect"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// NewKey asks for an API key.
type NewKey struct {
	Role        webhook.Role `json:"role" enum:"admin,publish,account,account_read"`
	Account     string       `json:"account,omitzero" doc:"For the last two roles."`
	Description string       `json:"description,omitzero"`
}

// Key is an API key.
type Key struct {
	ID          string       `json:"id"`
	Key         string       `json:"key,omitzero" doc:"Shown only when it is made."`
	Hint        string       `json:"hint" doc:"Its last four characters."`
	Role        webhook.Role `json:"role" enum:"admin,publish,account,account_read"`
	Account     *string      `json:"account"`
	Description string       `json:"description"`
	CreatedAt   webhook.Time `json:"created_at"`
	RevokedAt   webhook.Time `json:"revoked_at,omitzero"`
}

// KeyOf returns a key as it is shown.
func KeyOf(key *webhook.Key) Key {
	if key == nil {
		return Key{}
	}
	return Key{
		ID: webhook.KindKey.Format(key.ID), Hint: key.Hint, Role: key.Role, Account: webhook.OrNull(key.Account), Description: key.Description,
		CreatedAt: webhook.Time(key.ID.Stamp.Time()), RevokedAt: webhook.Time(key.RevokedAt),
	}
}

// AuditEntry says who changed what.
type AuditEntry struct {
	ID        string       `json:"id"`
	CreatedAt webhook.Time `json:"created_at"`
	Actor     string       `json:"actor" doc:"A key's id, \"command line\", or \"doorbell\" for the server's own decisions."`
	Role      *string      `json:"role"`
	Action    string       `json:"action" example:"endpoint.changed"`
	Account   *string      `json:"account"`
	Target    *string      `json:"target" doc:"The id of the endpoint, key, event or job."`
	Detail    string       `json:"detail" doc:"Such as the names of the fields given. Never their values."`
}

func auditEntryOf(e webhook.AuditEntry) AuditEntry {
	return AuditEntry{
		ID: webhook.KindAudit.Format(e.ID), CreatedAt: webhook.Time(e.ID.Stamp.Time()), Actor: e.Actor, Role: webhook.OrNull(string(e.Role)),
		Action: e.Action, Account: webhook.OrNull(e.Account), Target: webhook.OrNull(e.Target), Detail: e.Detail,
	}
}

func (a *api) keyRoutes() {
	add(a, route{
		method: http.MethodPost, path: "/v1/api_keys", id: "createKey", permission: manage.Admin, status: http.StatusCreated,
		summary: "Make an API key. Only its hash is stored.", body: reflect.TypeFor[NewKey](),
	}, func(c *call) (Key, error) {
		wanted := decode[NewKey](c)
		if c.err != nil {
			return Key{}, c.err
		}
		key, text, err := c.session.CreateKey(c, wanted.Role, wanted.Account, wanted.Description)
		view := KeyOf(key)
		view.Key = text
		return view, err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/api_keys", id: "listKeys", permission: manage.Admin, summary: "List the keys that work.", params: paged(accountParam),
	}, func(c *call) (none List[Key], _ error) {
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		keys, err := c.session.Keys(c, c.text("account"), page)
		return listOf(keys, KeyOf), err
	})

	add(a, route{
		method: http.MethodDelete, path: "/v1/api_keys/{id}", id: "revokeKey", permission: manage.Admin, summary: "Revoke a key at once.",
	}, func(c *call) (Key, error) {
		key, err := c.session.RevokeKey(c, c.id())
		return KeyOf(key), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/audit_log", id: "listAuditLog", permission: manage.Admin, summary: "List who changed what.", params: paged(accountParam),
	}, func(c *call) (none List[AuditEntry], _ error) {
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		entries, err := c.session.AuditLog(c, c.text("account"), page)
		return listOf(entries, auditEntryOf), err
	})
}
