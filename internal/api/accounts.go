package api

import (
	"cmp"
	"net/http"
	"reflect"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Account is a customer.
type Account struct {
	ID string `json:"id"`
	webhook.Profile
	Paused bool `json:"paused"`
}

func accountOf(account *webhook.Account) Account {
	if account == nil {
		return Account{}
	}
	view := Account{account.Name, account.Profile, account.Paused}
	view.Tier = cmp.Or(view.Tier, webhook.TierNormal)
	return view
}

// SendingScope picks whose sending to pause or resume.
type SendingScope struct {
	Account *string `json:"account" doc:"Leave it out for all accounts."`
}

// Sending says whether sending is paused.
type Sending struct {
	Paused  bool   `json:"paused"`
	Account string `json:"account,omitzero"`
}

func (a *api) accountRoutes() {
	add(a, route{
		method: http.MethodGet, path: "/v1/accounts", id: "listAccounts", permission: manage.Admin,
		summary: "List accounts, by id.", params: []param{limitParam, cursorParam},
	}, func(c *call) (list List[Account], _ error) {
		limit, after := c.limit(), string(c.cursor())
		if c.fail(webhook.CheckText("cursor", after, webhook.MaxName)); c.err != nil {
			return list, c.err
		}
		accounts, err := c.session.Accounts(c, after, limit+1)
		if len(accounts) > limit {
			accounts = accounts[:limit]
			list.continueAt([]byte(accounts[limit-1].Name))
		}
		for _, account := range accounts {
			list.Data = append(list.Data, accountOf(account))
		}
		return list, err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/accounts/{id}", id: "getAccount", permission: manage.Admin, summary: "Read an account.",
	}, func(c *call) (Account, error) {
		account, err := c.session.Account(c, c.id())
		return accountOf(account), err
	})

	for method, id := range map[string]string{http.MethodPatch: "changeAccount", http.MethodPut: "putAccount"} {
		add(a, route{
			method: method, path: "/v1/accounts/{id}", id: id, permission: manage.Admin,
			summary: "Change the fields given, creating the account if need be; null resets one.", body: reflect.TypeFor[webhook.Profile](),
		}, func(c *call) (Account, error) {
			fields := decode[webhook.Patch](c)
			if c.err != nil {
				return Account{}, c.err
			}
			account, err := c.session.ChangeAccount(c, c.id(), fields)
			return accountOf(account), err
		})
	}

	add(a, route{
		method: http.MethodDelete, path: "/v1/accounts/{id}", id: "deleteAccount", permission: manage.Admin, status: http.StatusAccepted,
		summary: "End an account's keys and endpoints at once. A job erases all of its data, but for the archive.",
	}, func(c *call) (Job, error) {
		job, err := c.session.DeleteAccount(c, c.id(), a.Meta.Timeout.Std())
		return jobOf(job), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/sending", id: "getSending", permission: manage.Admin, summary: "See whether all sending is paused.",
	}, func(c *call) (Sending, error) {
		paused, err := c.session.Paused(c)
		return Sending{Paused: paused}, err
	})
	add(a, route{
		method: http.MethodPost, path: "/v1/sending/pause", id: "pauseSending", permission: manage.Admin, params: []param{accountParam},
		summary: "Stop sending until resumed, over restarts too. Publishing goes on.", body: reflect.TypeFor[SendingScope](), optionalBody: true,
	}, pauseHandler(true))
	add(a, route{
		method: http.MethodPost, path: "/v1/sending/resume", id: "resumeSending", permission: manage.Admin, params: []param{accountParam},
		summary: "Undo a pause of the same scope.", body: reflect.TypeFor[SendingScope](), optionalBody: true,
	}, pauseHandler(false))
}

func pauseHandler(paused bool) func(*call) (Sending, error) {
	return func(c *call) (Sending, error) {
		account := cmp.Or(c.narrowing("account", decode[SendingScope](c).Account), c.text("account"))
		if c.err != nil {
			return Sending{}, c.err
		}
		return Sending{paused, account}, c.session.SetPaused(c, account, paused)
	}
}
