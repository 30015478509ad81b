package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// unneeded is the condition that no delivery waits on a row's event.
func unneeded(table, eventColumn string) string {
	return " AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.event = " + table + "." + eventColumn + " AND queue.account = " + table + ".account LIMIT 1 OFFSET 0)"
}

var markPurged = &bulk{statement: "UPDATE accounts SET purged = ? WHERE id = ? AND purged < ?"}

// Purge removes, in small steps, the events from before a time with their
// deliveries and attempts, and the jobs that had finished by then. An event
// that a delivery still waits on stays.
func (s *Store) Purge(ctx context.Context, before time.Time, _ Archiver) error {
	for after := webhook.Stamp(0); ; {
		ids, err := collect(s.db.reader(ctx), stmt("SELECT id FROM events WHERE id > ? AND id < ? ORDER BY id LIMIT ?", after, webhook.StampAt(before), stepRows), scalar[webhook.Stamp])
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			return s.purgeJobs(ctx, before)
		}
		if err := s.purgeRange(ctx, after, ids[len(ids)-1]); err != nil {
			return err
		}
		after = ids[len(ids)-1]
	}
}

func (s *Store) purgeRange(ctx context.Context, after, last webhook.Stamp) error {
	doomed := stmt("SELECT id, account FROM events WHERE id > ? AND id <= ? AND test + 0 = 0"+unneeded("events", "id")+" ORDER BY id", after, last)
	return s.write(ctx, func(c *change) error {
		ids, err := collect(c.tx, doomed, scanID)
		if err != nil {
			return err
		}
		accounts, newest := map[webhook.AccountKey]string{}, map[webhook.AccountKey]int64{}
		for _, id := range ids {
			accounts[id.Account], newest[id.Account] = "", int64(id.Stamp)
		}
		var marks []values
		for account, stamp := range newest {
			marks = append(marks, values{stamp, int64(account), stamp})
		}
		c.lock(accounts)
		c.tx.apply(markPurged, marks, nil)
		for table, column := range map[string]string{"attempts": "event", "deliveries": "event", "events": "id"} {
			if _, err := c.tx.exec("DELETE FROM "+table+" WHERE "+column+" > ? AND "+column+" <= ?"+unneeded(table, column), after, last); err != nil {
				return err
			}
		}
		return nil
	})
}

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
		err = webhook.Refuse(webhook.CodeGone, "after", "later events have passed the retention and are gone; list the account's with order=asc to start again")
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
