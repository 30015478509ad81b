package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Rollup sums the attempts of a stretch of time.
type Rollup struct {
	Succeeded, Failed int64
	Duration          time.Duration // of all those attempts together
	// These are kept for the whole installation only. The last two are peaks.
	Published, Backlog, Open int64
}

// Add takes in another rollup.
func (r *Rollup) Add(other Rollup) {
	r.Succeeded, r.Failed, r.Duration = r.Succeeded+other.Succeeded, r.Failed+other.Failed, r.Duration+other.Duration
	r.Published, r.Backlog, r.Open = r.Published+other.Published, max(r.Backlog, other.Backlog), max(r.Open, other.Open)
}

// Bucket names a rollup. The zero endpoint is the whole installation.
type Bucket struct {
	Span     time.Duration
	Start    int64 // Unix milliseconds
	Endpoint webhook.ID
}

func (b Bucket) key() values {
	return values{int64(b.Span / time.Second), b.Start, int64(b.Endpoint.Stamp)}
}

var (
	upsertRollup = &bulk{statement: `INSERT INTO rollups (span, start, endpoint, account, succeeded, failed, micros, published, backlog, open)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (span, start, endpoint) DO UPDATE SET
		succeeded = rollups.succeeded + excluded.succeeded, failed = rollups.failed + excluded.failed,
		micros = rollups.micros + excluded.micros, published = rollups.published + excluded.published,
		backlog = CASE WHEN excluded.backlog > rollups.backlog THEN excluded.backlog ELSE rollups.backlog END,
		open = CASE WHEN excluded.open > rollups.open THEN excluded.open ELSE rollups.open END`}
	selectRollup = &bulk{statement: `SELECT start, endpoint, account, succeeded, failed, micros, published, backlog, open
		FROM rollups WHERE span = ? AND start = ? AND endpoint = ? LIMIT 1`}
	deleteRollup = &bulk{statement: "DELETE FROM rollups WHERE span = ? AND start = ? AND endpoint = ?"}
)

// AddRollups adds to the stored sums, in one transaction.
func (s *Store) AddRollups(ctx context.Context, rollups map[Bucket]Rollup) error {
	args := make([]values, 0, len(rollups))
	// One order on every node, since they share the installation's rows.
	for _, b := range slices.SortedFunc(maps.Keys(rollups), func(a, b Bucket) int {
		return cmp.Or(cmp.Compare(a.Span, b.Span), cmp.Compare(a.Start, b.Start), cmp.Compare(a.Endpoint.Stamp, b.Endpoint.Stamp))
	}) {
		r := rollups[b]
		args = append(args, append(b.key(), int64(b.Endpoint.Account), r.Succeeded, r.Failed, r.Duration.Microseconds(), r.Published, r.Backlog, r.Open))
	}
	return s.applyAll(ctx, upsertRollup, args)
}

func (s *Store) applyAll(ctx context.Context, stmt *bulk, args []values) error {
	return s.write(ctx, func(c *change) error {
		c.tx.apply(stmt, args, nil)
		return nil
	})
}

// Rollups returns those of the buckets that have any, which must share a span.
func (s *Store) Rollups(ctx context.Context, buckets []Bucket) (map[Bucket]Rollup, error) {
	args := make([]values, len(buckets))
	for i, b := range buckets {
		args[i] = b.key()
	}
	found := map[Bucket]Rollup{}
	return found, s.db.reader(ctx).queryEach(selectRollup, args, func(r row) error {
		b, sums, micros := Bucket{Span: buckets[0].Span}, Rollup{}, int64(0)
		err := r.Scan(&b.Start, &b.Endpoint.Stamp, &b.Endpoint.Account, &sums.Succeeded, &sums.Failed, &micros, &sums.Published, &sums.Backlog, &sums.Open)
		sums.Duration = time.Duration(micros) * time.Microsecond
		found[b] = sums
		return err
	})
}

// ForgetRollups removes a span's rollups from before a time, in small steps.
func (s *Store) ForgetRollups(ctx context.Context, span time.Duration, before time.Time) error {
	find := stmt("SELECT start, endpoint FROM rollups WHERE span = ? AND start < ? ORDER BY start, endpoint LIMIT ?", int64(span/time.Second), millis(before), stepRows)
	return s.deleteFound(ctx, deleteRollup, find, func(r row) (values, error) {
		b := Bucket{Span: span}
		err := r.Scan(&b.Start, &b.Endpoint.Stamp)
		return b.key(), err
	})
}
