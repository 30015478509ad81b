package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// insertAccount also brings a deleted account, whose row has no name, into being again.
var insertAccount = &bulk{statement: "INSERT INTO accounts (id, name) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET name = excluded.name WHERE accounts.name = ''"}

// Account returns an account's settings, from memory if it can. One that has
// never been used, or has been deleted, has no endpoints.
func (s *Store) Account(ctx context.Context, name string) (*webhook.Account, error) {
	key := s.AccountKey(name)
	if cached := s.accounts.get(key); cached != nil && cached.Name == name {
		return cached, nil
	}
	account, err := s.loadAccount(s.db.reader(ctx), key, name)
	if err == nil {
		s.accounts.put(account)
	}
	return account, err
}

// CurrentAccount returns an account's settings as the database has them now.
func (s *Store) CurrentAccount(ctx context.Context, key webhook.AccountKey) (*webhook.Account, error) {
	q := s.db.reader(ctx)
	if cached := s.accounts.get(key); cached != nil && cached.Exists {
		versions, err := collect(q, stmt("SELECT version FROM accounts WHERE id = ?", key), scalar[int64])
		if err != nil || slices.Contains(versions, cached.Version) {
			return cached, err
		}
	}
	account, err := s.loadAccount(q, key, "")
	if err == nil && (account.Exists || account.Erased != 0) {
		s.accounts.put(account)
	}
	return account, err
}

// loadAccount reads the row and the endpoints in one statement, so that they are of one version.
func (s *Store) loadAccount(q querier, key webhook.AccountKey, name string) (*webhook.Account, error) {
	account := &webhook.Account{Key: key, Name: name}
	var endpoints []*webhook.Endpoint
	var stored, profile string
	err := q.query(`SELECT a.name, a.version, a.erased, a.paused, a.profile, coalesce(e.id, 0), coalesce(e.version, 0), e.settings
		FROM accounts a LEFT JOIN endpoints e ON e.account = a.id AND e.status <> 'deleted' WHERE a.id = ?`, func(r row) error {
		var paused, version int64
		var sealed []byte
		id := webhook.ID{Account: key}
		if err := r.Scan(&stored, &account.Version, &account.Erased, &paused, &profile, &id.Stamp, &version, &sealed); err != nil {
			return err
		}
		if account.Exists, account.Paused = stored != "", paused != 0; id.IsZero() {
			return nil
		}
		ep, err := s.openEndpoint(id, stored, version, sealed)
		endpoints = append(endpoints, ep)
		return err
	}, key)
	if err == nil && profile != "" {
		err = json.Unmarshal([]byte(profile), &account.Profile)
	}
	if err != nil {
		return nil, err
	}
	if account.Name = cmp.Or(stored, name); name != "" && account.Name != name {
		return nil, webhook.Refuse(webhook.CodeConflict, "account", "cannot be told from another account; use another id")
	}
	return account.WithEndpoints(endpoints), nil
}

// ChangeAccount lets edit change the Paused and Profile of a copy, and stores it.
func (s *Store) ChangeAccount(ctx context.Context, name string, edit func(*webhook.Account) error) (changed *webhook.Account, err error) {
	err = s.write(ctx, func(c *change) error {
		account, err := c.lockAccount(s.AccountKey(name), name)
		if err != nil {
			return err
		}
		next := *account
		if err := edit(&next); err != nil {
			return err
		}
		profile, err := json.Marshal(next.Profile)
		if err != nil {
			return fmt.Errorf("encoding the account: %w", err)
		}
		changed = &next
		if _, err := c.tx.exec("UPDATE accounts SET paused = ?, profile = ? WHERE id = ?", flag(next.Paused), string(profile), next.Key); err != nil {
			return err
		}
		return c.advance(changed)
	})
	return changed, err
}

// advance gives a changed copy of a locked account its next version.
func (c *change) advance(next *webhook.Account) error {
	next.Version++
	c.Accounts = append(c.Accounts, next)
	_, err := c.tx.exec("UPDATE accounts SET version = ? WHERE id = ?", next.Version, next.Key)
	return err
}

// ListAccounts returns accounts in the order of their names, after a name.
func (s *Store) ListAccounts(ctx context.Context, after string, limit int) ([]*webhook.Account, error) {
	return collect(s.db.reader(ctx), stmt("SELECT id, name, paused, profile FROM accounts WHERE name > ? ORDER BY name LIMIT ?", after, limit),
		func(r row) (*webhook.Account, error) {
			account := &webhook.Account{Exists: true}
			var paused int64
			var profile string
			err := r.Scan(&account.Key, &account.Name, &paused, &profile)
			if account.Paused = paused != 0; err == nil && profile != "" {
				err = json.Unmarshal([]byte(profile), &account.Profile)
			}
			return account, err
		})
}
