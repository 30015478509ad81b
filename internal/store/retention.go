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
	return s.forgetIdempotencyKeys(ctx, stretch{0, webhook.StampAt(now.Add(-webhook.IdempotencyWindow)) - 1})
}

func (s *Store) forgetIdempotencyKeys(ctx context.Context, in stretch) error {
	return s.deleteFound(ctx, deleteIdempotency, stmt("SELECT account, key, event FROM idempotency_keys WHERE event > ? AND event <= ? ORDER BY event LIMIT ?", in.after, in.last, stepRows),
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

func readSetting(q querier, name string) (text string, _ error) {
	err := q.query("SELECT value FROM installation WHERE name = ?", func(r row) error {
		value, err := scalar[[]byte](r)
		text = string(value)
		return err
	}, name)
	return text, err
}

// HistoryPolicy returns what [Store.ChangeHistoryPolicy] last stored, or "".
func (s *Store) HistoryPolicy(ctx context.Context) (string, error) {
	return readSetting(s.db.reader(ctx), "history_policy")
}

// ChangeHistoryPolicy records how history is kept, for other senders and for commands.
func (s *Store) ChangeHistoryPolicy(ctx context.Context, edit func(earlier string) (string, error)) error {
	return s.write(ctx, func(c *change) error {
		// This locks the row against a node that starts at the same time.
		_, _ = c.tx.exec("INSERT INTO installation (name, value) VALUES ('history_policy', ?) ON CONFLICT (name) DO UPDATE SET value = installation.value", []byte("null"))
		policy, err := readSetting(c.tx, "history_policy")
		if err == nil {
			policy, err = edit(policy)
		}
		if err != nil {
			return err
		}
		return c.putSetting("history_policy", policy)
	})
}
