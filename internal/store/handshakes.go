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

// DueHandshakes returns some of the endpoints whose URL should be asked for consent.
func (s *Store) DueHandshakes(ctx context.Context, now time.Time) ([]webhook.ID, error) {
	return collect(s.db.reader(ctx), stmt("SELECT id, account FROM endpoints WHERE ask_at > 0 AND ask_at <= ? ORDER BY ask_at LIMIT 100", millis(now)), scanID)
}

// WithoutHandshake returns some of the endpoints that do without the handshake.
func (s *Store) WithoutHandshake(ctx context.Context) ([]webhook.ID, error) {
	return collect(s.db.reader(ctx), stmt("SELECT id, account FROM endpoints WHERE ask_at < 0 LIMIT 10000"), scanID)
}
