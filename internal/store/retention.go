package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

var deleteJob = &bulk{statement: "DELETE FROM jobs WHERE id = ?"}

func (s *Store) purgeJobs(ctx context.Context, before time.Time) error {
	// Whoever follows a job must find it finished, however short the retention.
	before = before.Add(-time.Hour)
	return s.deleteFound(ctx, deleteJob, stmt("SELECT id FROM jobs WHERE id < ? AND finished_at BETWEEN 1 AND ? LIMIT ?", webhook.StampAt(before), millis(before), stepRows),
		func(r row) (values, error) {
			id, err := scalar[int64](r)
			return values{id}, err
		})
}

// CheckWhole refuses if retention has taken any of an account's events after a stamp.
func (s *Store) CheckWhole(ctx context.Context, account webhook.AccountKey, after webhook.Stamp) error {
	purged, err := one(s.db.reader(ctx), stmt("SELECT coalesce((SELECT purged FROM accounts WHERE id = ?), 0)", account), scalar[webhook.Stamp])
	if err == nil && purged > after {
		err = webhook.Refuse(webhook.CodeGone, "after", "later events have passed the retention and are gone; to go on without them, read with after=%s",
			webhook.KindEvent.Format(webhook.ID{Stamp: purged, Account: account}))
	}
	return err
}

var deleteIdempotency = &bulk{statement: "DELETE FROM idempotency_keys WHERE account = ? AND key = ? AND event = ?"}

// ForgetIdempotencyKeys removes, in small steps, the keys that are past their window.
func (s *Store) ForgetIdempotencyKeys(ctx context.Context, now time.Time) error {
	oldest := webhook.StampAt(now.Add(-webhook.IdempotencyWindow))
	return s.deleteFound(ctx, deleteIdempotency, stmt("SELECT account, key, event FROM idempotency_keys WHERE event < ? ORDER BY event LIMIT ?", oldest, stepRows),
		func(r row) (values, error) {
			var account, event int64
			var key string
			err := r.Scan(&account, &key, &event)
			return values{account, key, event}, err
		})
}

// deleteFound deletes what find finds, until it finds nothing.
func (s *Store) deleteFound(ctx context.Context, remove *bulk, find clause, scan func(row) (values, error)) error {
	for {
		found, err := collect(s.db.reader(ctx), find, scan)
		if err != nil || len(found) == 0 {
			return err
		}
		if err := s.applyAll(ctx, remove, found); err != nil {
			return err
		}
	}
}

// HistoryPolicy returns what [Store.SetHistoryPolicy] was last given, or "".
func (s *Store) HistoryPolicy(ctx context.Context) (policy string, _ error) {
	err := s.db.reader(ctx).query("SELECT value FROM installation WHERE name = 'history_policy'", func(r row) error {
		value, err := scalar[[]byte](r)
		policy = string(value)
		return err
	})
	return policy, err
}

// SetHistoryPolicy records how a server keeps history, for commands that work beside it.
func (s *Store) SetHistoryPolicy(ctx context.Context, policy string) error {
	return s.write(ctx, func(c *change) error { return c.putSetting("history_policy", policy) })
}
