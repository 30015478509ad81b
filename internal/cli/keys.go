package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// keysCommand works straight on the store, so it needs no key, and no server need run.
type keysCommand struct {
	server.Storage
	JSON bool `help:"Print JSON, a key to a line."`

	List   listKeys  `cmd:"" default:"withargs" help:"List the keys that work."`
	Create createKey `cmd:"" help:"Make a key and print it."`
	Revoke revokeKey `cmd:"" help:"Revoke a key. Running servers refuse it within a second."`
}

func (c *keysCommand) with(ctx context.Context, work func(*manage.Session) error) error {
	st, err := c.Visit(ctx)
	if err != nil {
		return err
	}
	return errors.Join(work(manage.New(manage.Config{Store: st}).CommandLine()), st.Close(ctx))
}

type listKeys struct {
	Account string `help:"Only this account's."`
}

func (l *listKeys) Run(ctx context.Context, c *keysCommand) error {
	return c.with(ctx, func(session *manage.Session) error {
		keys := func(yield func(*api.Key, error) bool) {
			for page := (store.Page{Limit: 1000}); ; {
				keys, err := session.Keys(ctx, l.Account, page)
				if err != nil {
					yield(nil, err)
					return
				}
				for _, key := range keys.Items {
					if !yield(new(api.KeyOf(key)), nil) {
						return
					}
				}
				if page.After = keys.Next; keys.Next == nil {
					return
				}
			}
		}
		return printList(c.JSON, limited{}, keys, []string{"ID", "ROLE", "ACCOUNT", "ENDS IN", "CREATED", "DESCRIPTION"}, func(key *api.Key) []string {
			return []string{key.ID, string(key.Role), *cmp.Or(key.Account, new("")), key.Hint, time.Time(key.CreatedAt).UTC().Format(time.DateOnly), key.Description}
		})
	})
}

type createKey struct {
	Role        string `help:"admin, publish, account or account_read." default:"admin"`
	Account     string `help:"Whose it is, for the last two roles."`
	Description string `help:"What it is for."`
}

func (k *createKey) Run(ctx context.Context, c *keysCommand) error {
	return c.with(ctx, func(session *manage.Session) error {
		key, text, err := session.CreateKey(ctx, webhook.Role(k.Role), k.Account, k.Description)
		if err != nil {
			return err
		}
		if view := api.KeyOf(key); c.JSON {
			view.Key = text
			return printLine(view)
		}
		note("Made %s, with the role %s. It is shown only now:", webhook.KindKey.Format(key.ID), key.Role)
		fmt.Println(text)
		return nil
	})
}

type revokeKey struct {
	ID string `arg:"" help:"The key's id, as listed."`
}

func (k *revokeKey) Run(ctx context.Context, c *keysCommand) error {
	return c.with(ctx, func(session *manage.Session) error {
		key, err := session.RevokeKey(ctx, k.ID)
		if err != nil {
			return err
		}
		if c.JSON {
			return printLine(api.KeyOf(key))
		}
		fmt.Println("Revoked", webhook.KindKey.Format(key.ID))
		return nil
	})
}
