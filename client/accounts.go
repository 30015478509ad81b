package client

import (
	"context"
	"iter"
	"time"
)

// Account is a customer.
type Account struct {
	ID     string   `json:"id"`
	Name   string   `json:"name"`
	Emails []string `json:"emails"` // where notices about its endpoints go
	Tier   string   `json:"tier"`   // low, normal or high
	Limits Limits   `json:"limits"`
	Paused bool     `json:"paused"`
}

// Limits replace the server's for one account, where they are not zero.
type Limits struct {
	Endpoints   int `json:"endpoints,omitzero"`
	Calls       int `json:"calls,omitzero"` // a second, by its own keys
	Concurrency int `json:"concurrency,omitzero"`
}

// AccountChange holds the fields to change, each made by [Set] or [Reset].
type AccountChange struct {
	Name   Field[string]   `json:"name,omitzero"`
	Emails Field[[]string] `json:"emails,omitzero"`
	Tier   Field[string]   `json:"tier,omitzero"`
	Limits Field[Limits]   `json:"limits,omitzero"`
}

// Accounts lists accounts, by id.
func (c *Client) Accounts(ctx context.Context) iter.Seq2[*Account, error] {
	return list[Account](ctx, c, get("/v1/accounts").paged(Paging{PageSize: 1000}))
}

// Account reads an account.
func (c *Client) Account(ctx context.Context, id string) (*Account, error) {
	return call[Account](ctx, c, get("/v1/accounts"+segment(id)))
}

// ChangeAccount changes the fields given, and creates the account if need be.
func (c *Client) ChangeAccount(ctx context.Context, id string, change AccountChange) (*Account, error) {
	return call[Account](ctx, c, withJSON(patch("/v1/accounts"+segment(id)), change).repeatableIf(true))
}

// DeleteAccount ends an account's keys and endpoints at once. The job erases its data.
func (c *Client) DeleteAccount(ctx context.Context, id string) (*Job, error) {
	return call[Job](ctx, c, remove("/v1/accounts"+segment(id)))
}

// NewKey asks for an API key.
type NewKey struct {
	Role        string `json:"role"`             // admin, publish, account or account_read
	Account     string `json:"account,omitzero"` // for the last two
	Description string `json:"description,omitzero"`
}

// Key is an API key.
type Key struct {
	ID          string    `json:"id"`
	Key         string    `json:"key,omitzero"` // shown only when it is made
	Hint        string    `json:"hint"`
	Role        string    `json:"role"`
	Account     string    `json:"account,omitzero"`
	Description string    `json:"description"`
	CreatedAt   time.Time `json:"created_at"`
	RevokedAt   time.Time `json:"revoked_at,omitzero"`
}

// CreateKey makes an API key.
func (c *Client) CreateKey(ctx context.Context, key NewKey) (*Key, error) {
	return call[Key](ctx, c, withJSON(post("/v1/api_keys"), key))
}

// Keys lists the keys that work.
func (c *Client) Keys(ctx context.Context, q AccountQuery) iter.Seq2[*Key, error] {
	return list[Key](ctx, c, get("/v1/api_keys").of(q))
}

// RevokeKey revokes a key at once.
func (c *Client) RevokeKey(ctx context.Context, id string) (*Key, error) {
	return call[Key](ctx, c, remove("/v1/api_keys"+segment(id)))
}

// AuditEntry says who changed what.
type AuditEntry struct {
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"created_at"`
	Actor     string    `json:"actor"`
	Role      string    `json:"role,omitzero"`
	Action    string    `json:"action"`
	Account   string    `json:"account,omitzero"`
	Target    string    `json:"target,omitzero"`
	Detail    string    `json:"detail"`
}

// AuditLog lists changes, newest first.
func (c *Client) AuditLog(ctx context.Context, q AccountQuery) iter.Seq2[*AuditEntry, error] {
	return list[AuditEntry](ctx, c, get("/v1/audit_log").of(q))
}

// NewPortalLink asks for a way into an account's portal.
type NewPortalLink struct {
	Account string `json:"account"`
	Role    string `json:"role,omitzero"` // account (the default) or account_read
}

// PortalLink signs one person in, once.
type PortalLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// CreatePortalLink makes a link into an account's portal.
func (c *Client) CreatePortalLink(ctx context.Context, link NewPortalLink) (*PortalLink, error) {
	return call[PortalLink](ctx, c, withJSON(post("/v1/portal_links"), link))
}

// SignInsEnded counts the links and sign-ins that were revoked.
type SignInsEnded struct {
	Revoked int64 `json:"revoked"`
}

// RevokePortalLinks revokes an account's links, and signs everyone out of its portal.
func (c *Client) RevokePortalLinks(ctx context.Context, account string) (*SignInsEnded, error) {
	return call[SignInsEnded](ctx, c, remove("/v1/portal_links").where("account", account).repeatableIf(true))
}
