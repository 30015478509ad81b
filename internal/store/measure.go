package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// countRows is how many events one statement counts, well within its timeout.
const countRows = 10_000

// EventsBefore counts the events from before a time.
func (s *Store) EventsBefore(ctx context.Context, before time.Time) (total int64, _ error) {
	for after := webhook.Stamp(0); ; {
		var count int64
		err := s.db.reader(ctx).query("SELECT count(*), coalesce(max(id), 0) FROM (SELECT id FROM events WHERE id > ? AND id < ? ORDER BY id LIMIT ?) step",
			func(r row) error { return r.Scan(&count, &after) }, after, webhook.StampAt(before), countRows)
		if total += count; err != nil || count < countRows {
			return total, err
		}
	}
}

// TableBytes returns what the tables and their indexes take on PostgreSQL's disk.
func (s *Store) TableBytes(ctx context.Context) (int64, error) {
	return one(s.db.reader(ctx), stmt(`SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
		WHERE relkind = 'r' AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('doorbell_schema'))`), scalar[int64])
}
