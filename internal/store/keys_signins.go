package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// SignInKey returns the unexpired sign-in with this hash, as a key.
func (s *Store) SignInKey(ctx context.Context, hash KeyHash) (*webhook.Key, error) {
	key, err := findSignIn(s.db.reader(ctx), hash)
	return key, orNotFound(err, "sign-in")
}

func findSignIn(q querier, hash KeyHash) (*webhook.Key, error) {
	return one(q, stmt("SELECT id, account, "+accountName("sign_ins")+`, role, parent FROM sign_ins WHERE hash = ? AND expires_at > ?
		AND (parent = 0 OR (SELECT revoked_at FROM api_keys WHERE api_keys.id = sign_ins.parent) = 0)`, hash[:], millis(time.Now())),
		func(r row) (*webhook.Key, error) {
			key := &webhook.Key{SignIn: true}
			return key, r.Scan(&key.ID.Stamp, &key.ID.Account, &key.Account, &key.Role, &key.Parent)
		})
}

// CreateSignIn stores a link or a cookie, and gives key its id.
func (s *Store) CreateSignIn(ctx context.Context, key *webhook.Key, hash KeyHash, expires time.Time) error {
	return s.write(ctx, func(c *change) error {
		if err := c.own(key); err != nil {
			return err
		}
		key.ID.Stamp = s.stamps.Next(c.now, 0)
		if _, err := c.tx.exec("DELETE FROM sign_ins WHERE hash IN (SELECT hash FROM sign_ins WHERE expires_at < ? LIMIT 10)", millis(c.now)); err != nil {
			return err
		}
		_, err := c.tx.exec("INSERT INTO sign_ins (hash, id, account, role, parent, expires_at) VALUES (?, ?, ?, ?, ?, ?)",
			hash[:], key.ID.Stamp, key.ID.Account, string(key.Role), key.Parent, millis(expires))
		return err
	})
}

// RedeemSignIn turns a link into a cookie, once.
func (s *Store) RedeemSignIn(ctx context.Context, link, cookie KeyHash, expires time.Time) error {
	// Whoever guesses at links must not get to the writer.
	if _, err := s.SignInKey(ctx, link); err != nil {
		return err
	}
	return s.write(ctx, func(c *change) error {
		changed, err := c.tx.exec("UPDATE sign_ins SET hash = ?, expires_at = ? WHERE hash = ?", cookie[:], millis(expires), link[:])
		if err == nil && changed == 0 {
			err = webhook.NotFound("sign-in")
		}
		return err
	})
}

// EndSignIn removes one cookie.
func (s *Store) EndSignIn(ctx context.Context, hash KeyHash) error {
	return s.write(ctx, func(c *change) error {
		_, err := c.tx.exec("DELETE FROM sign_ins WHERE hash = ?", hash[:])
		return err
	})
}

// EndSignIns removes all of an account's links and cookies, and returns how many were good.
func (s *Store) EndSignIns(ctx context.Context, account webhook.AccountKey) (ended int64, err error) {
	err = s.write(ctx, func(c *change) error {
		ended, err = c.tx.exec("DELETE FROM sign_ins WHERE account = ? AND expires_at > ?", account, millis(c.now))
		return err
	})
	return ended, err
}
