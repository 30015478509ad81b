package store

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// KeyHash is all that is stored of an API key's text. Keys are long and
// random, so a fast hash is enough.
type KeyHash [sha256.Size]byte

// HashKey hashes an API key's text.
func HashKey(text string) KeyHash { return sha256.Sum256([]byte(text)) }

var keyColumns = "id, account, " + accountName("api_keys") + ", role, description, hint, revoked_at"

func scanKey(r row) (*webhook.Key, error) {
	var key webhook.Key
	var revokedAt int64
	err := r.Scan(&key.ID.Stamp, &key.ID.Account, &key.Account, &key.Role, &key.Description, &key.Hint, &revokedAt)
	key.RevokedAt = moment(revokedAt)
	return &key, err
}

// Key returns the key with this hash, revoked or not.
func (s *Store) Key(ctx context.Context, hash KeyHash) (*webhook.Key, error) {
	key, err := one(s.db.reader(ctx), stmt("SELECT "+keyColumns+" FROM api_keys WHERE hash = ?", hash[:]), scanKey)
	return key, orNotFound(err, "key")
}

func (c *change) insertKey(key *webhook.Key, text string, atStart bool) error {
	hash := HashKey(text)
	key.ID.Stamp, key.Hint = c.store.stamps.Next(c.now, 0), text[len(text)-4:]
	_, err := c.tx.exec(`INSERT INTO api_keys (id, account, role, hash, hint, description, at_start) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (hash) DO NOTHING`, key.ID.Stamp, key.ID.Account, string(key.Role), hash[:], key.Hint, key.Description, flag(atStart))
	return err
}

// SetFirstKey makes text an admin key, unless it was revoked. With replace, it
// takes the place of those that earlier starts set.
func (s *Store) SetFirstKey(ctx context.Context, text string, replace bool) error {
	return s.write(ctx, func(c *change) error {
		if hash := HashKey(text); replace {
			if _, err := c.tx.exec("DELETE FROM api_keys WHERE account = 0 AND at_start = 1 AND revoked_at = 0 AND hash <> ?", hash[:]); err != nil {
				return err
			}
		}
		return c.insertKey(&webhook.Key{Role: webhook.RoleAdmin, Description: "The first admin key"}, text, true)
	})
}

// CreateKey stores a key's hash, and gives the key its id, unless its account has limit keys (0 for no limit).
func (s *Store) CreateKey(ctx context.Context, key *webhook.Key, text string, limit int) error {
	return s.write(ctx, func(c *change) error {
		if err := c.own(key); err != nil {
			return err
		}
		if limit > 0 {
			held, err := one(c.tx, stmt("SELECT count(*) FROM api_keys WHERE account = ? AND revoked_at = 0", key.ID.Account), scalar[int])
			if err != nil {
				return err
			}
			if held >= limit {
				return webhook.Refuse(webhook.CodeLimit, "", "the account has %d keys already; revoke one first", held)
			}
		}
		return c.insertKey(key, text, false)
	})
}

// own ties a key to the account that it names, if any, and creates that.
func (c *change) own(key *webhook.Key) error {
	if key.Account == "" {
		return nil
	}
	key.ID.Account = c.store.AccountKey(key.Account)
	_, err := c.lockAccount(key.ID.Account, key.Account)
	return err
}

// ListKeys returns a page of the keys that work: an account's, or all.
func (s *Store) ListKeys(ctx context.Context, account webhook.AccountKey, page Page) (List[*webhook.Key], error) {
	src := ofAccount(keyColumns, "api_keys", account, page)
	src.where.and("revoked_at = 0")
	q := s.db.reader(ctx)
	keys, err := list(q, s.db.top(src), page, func(r row) (*webhook.Key, Cursor, error) {
		key, err := scanKey(r)
		return key, Cursor{int64(key.ID.Stamp)}, err
	})
	for i := 0; err == nil && account != 0 && i < len(keys.Items); i++ {
		err = findMaker(q, keys.Items[i])
	}
	return keys, err
}

// findMaker asks the audit log, which lasts as long as the account. The entry is stamped just after the key.
func findMaker(q querier, key *webhook.Key) error {
	roles, err := collect(q, stmt("SELECT role FROM audit_log WHERE account = ? AND id > ? AND action = 'key.created' AND target = ? ORDER BY id LIMIT 1",
		key.ID.Account, key.ID.Stamp, webhook.KindKey.Format(key.ID)), scalar[string])
	key.CustomerMade = slices.Contains(roles, string(webhook.RoleAccount))
	return err
}

// RevokeKey keeps the key's row, so that no restart brings it back.
func (s *Store) RevokeKey(ctx context.Context, id webhook.ID, byCustomer bool) (key *webhook.Key, err error) {
	err = s.write(ctx, func(c *change) error {
		key, err = one(c.tx, stmt("SELECT "+keyColumns+" FROM api_keys WHERE id = ? AND account = ? AND revoked_at = 0", id.Stamp, id.Account), scanKey)
		if err != nil {
			return orNotFound(err, "key")
		}
		if err := findMaker(c.tx, key); err != nil {
			return err
		}
		if byCustomer && !key.CustomerMade {
			return webhook.Refuse(webhook.CodeForbidden, "", "this key was not made in the portal, so only the operator can revoke it")
		}
		key.RevokedAt = c.now
		_, err = c.tx.exec("UPDATE api_keys SET revoked_at = ? WHERE id = ?", millis(c.now), id.Stamp)
		return err
	})
	return key, err
}
