package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func askAt(ep *webhook.Endpoint) int64 {
	switch {
	case ep.Status == webhook.Deleted:
		return 0
	case !ep.Handshake:
		return -1
	default:
		return millis(ep.Consent.NextAsk)
	}
}

func scanID(r row) (id webhook.ID, err error) {
	err = r.Scan(&id.Stamp, &id.Account)
	return id, err
}

// AccountsToAsk returns accounts that have a handshake due and are not paused, the longest overdue first.
func (s *Store) AccountsToAsk(ctx context.Context, now time.Time) ([]webhook.AccountKey, error) {
	if paused, err := s.Paused(ctx); paused || err != nil {
		return nil, err
	}
	// The sum keeps the planner from reading every endpoint in the order of accounts.
	return collect(s.db.reader(ctx), stmt(`SELECT account + 0 FROM endpoints WHERE ask_at > 0 AND ask_at <= ?
		AND (SELECT paused FROM accounts WHERE id = endpoints.account) = 0 GROUP BY 1 ORDER BY min(ask_at) LIMIT 10000`,
		millis(now)), scalar[webhook.AccountKey])
}

// DueHandshakes returns some of an account's endpoints whose URL should be asked for consent.
func (s *Store) DueHandshakes(ctx context.Context, account webhook.AccountKey, now time.Time) ([]webhook.ID, error) {
	// Here it keeps the planner from reading every account's that are due.
	return collect(s.db.reader(ctx), stmt("SELECT id, account FROM endpoints WHERE account = ? AND ask_at + 0 BETWEEN 1 AND ? ORDER BY ask_at + 0 LIMIT 100",
		account, millis(now)), scanID)
}

// WithoutHandshake returns some of the endpoints that do without the handshake.
func (s *Store) WithoutHandshake(ctx context.Context) ([]webhook.ID, error) {
	return collect(s.db.reader(ctx), stmt("SELECT id, account FROM endpoints WHERE ask_at < 0 LIMIT 10000"), scanID)
}
