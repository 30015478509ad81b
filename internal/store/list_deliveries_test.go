package store

import (
	"context"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// interrupted is a database on which something happens after a reader's first statement.
type interrupted struct {
	engine
	meanwhile func()
}

type interruptedReader struct {
	reader
	db *interrupted
}

func (db *interrupted) reader(ctx context.Context) reader {
	return interruptedReader{db.engine.reader(ctx), db}
}

func (r interruptedReader) query(text string, each func(row) error, args ...any) error {
	err := r.reader.query(text, each, args...)
	if happen := r.db.meanwhile; happen != nil {
		r.db.meanwhile = nil
		happen()
	}
	return err
}

func TestAnAttemptThatAReplayMovesDuringAReadIsSeenOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ep, db := addEndpoint(t, s, "a"), &interrupted{engine: s.db}
		reads := &Store{db: db}
		arriveThenMove := func() HistoryFilter {
			id := s.NewID(time.Now(), ep.ID.Account)
			a := &webhook.Attempt{ID: id, Event: id.Stamp, Endpoint: ep.ID.Stamp, Result: webhook.Result{Status: 200}}
			must(t, s.applyAll(t.Context(), insertAtOnce, []values{atOnceRow(a)}))
			db.meanwhile = func() {
				must(t, s.write(t.Context(), func(c *change) error { return c.reopen([]values{{int64(a.Event), int64(a.Endpoint)}}) }))
			}
			return HistoryFilter{Account: id.Account, Event: id.Stamp}
		}
		attempts, err := reads.ListAttempts(t.Context(), arriveThenMove(), Page{Limit: 10})
		if must(t, err); len(attempts.Items) != 1 {
			t.Errorf("%d attempts are listed", len(attempts.Items))
		}
		deliveries, err := reads.ListDeliveries(t.Context(), arriveThenMove(), Page{Limit: 10})
		if must(t, err); len(deliveries.Items) != 1 || deliveries.Items[0].Attempts != 1 {
			t.Errorf("deliveries: %+v", deliveries.Items)
		}
	})
}
