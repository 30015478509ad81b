package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Shrink gives the space of removed rows back to the file system. It can run beside a server.
func (s *Store) Shrink(ctx context.Context) error {
	if pg, is := s.db.(*postgresEngine); is {
		return pg.shrink(ctx)
	}
	return s.db.(*sqliteEngine).shrink(ctx)
}

// shrinkPages is how many pages one step gives back.
const shrinkPages = 500

func (e *sqliteEngine) shrink(ctx context.Context) error {
	free, err := one(e.reader(ctx), stmt("PRAGMA freelist_count"), scalar[int])
	for ; err == nil && free > 0; free -= shrinkPages {
		began := time.Now()
		err = e.transact(ctx, func(t tx) error {
			return t.query(fmt.Sprintf("PRAGMA incremental_vacuum(%d)", shrinkPages), func(row) error { return nil })
		})
		giveTurn(ctx, began)
		err = cmp.Or(err, ctx.Err())
	}
	if err != nil {
		return err
	}
	return e.checkpoints.truncate(ctx)
}

const (
	// Reads wait while a table is rewritten, and so does publishing if it is a busy one.
	maxRewriteBytes     = 256 << 20
	maxBusyRewriteBytes = 16 << 20
	rewriteTimeout      = 5 * time.Second
)

// shrink rewrites the tables that are mostly empty. Dropped slices have left nothing behind.
func (e *postgresEngine) shrink(ctx context.Context) error {
	all, err := listSlices(e.reader(ctx))
	limits := map[string]int64{"queue": maxBusyRewriteBytes}
	for _, table := range restTables {
		limits[table] = maxBusyRewriteBytes
	}
	for _, sl := range all {
		for _, table := range sl.tables() {
			if limits[table] = maxRewriteBytes; sl.high.Time().After(time.Now()) {
				limits[table] = maxBusyRewriteBytes
			}
		}
	}
	for table, limit := range limits {
		if err == nil {
			err = e.rewrite(ctx, table, limit)
		}
		const undefinedTable, timedOut = "42P01", "57014"
		switch {
		case sqlState(err) == undefinedTable: // its slice has just been dropped
			err = nil
		case errors.Is(err, errInUse), sqlState(err) == timedOut && ctx.Err() == nil:
			slog.Warn("a table keeps its free space for now", "table", table, "error", err)
			err = nil
		}
	}
	return err
}

// rewrite acts if the table's rows take at most limit bytes, and two thirds of its space.
func (e *postgresEngine) rewrite(ctx context.Context, table string, limit int64) error {
	const worthwhile = 256 << 10
	rowBytes := "pg_column_size(t.*)"
	if strings.HasPrefix(table, "events") {
		rowBytes = "160 + pg_column_size(data) + pg_column_size(versions)" // which fetches no payload
	}
	var size int64
	var sparse bool
	var index string
	err := e.transactApart(ctx, func(t tx) error {
		err := t.query(`SELECT pg_table_size(indrelid), indexrelid::regclass::text FROM pg_index
			WHERE indrelid = ?::text::regclass AND indisunique`, func(r row) error { return r.Scan(&size, &index) }, table)
		if err != nil || size < worthwhile {
			return err
		}
		// Rows are weighed one by one, so that the scan stops as soon as there is too much.
		over, err := collect(t, stmt("SELECT total FROM (SELECT sum("+rowBytes+") OVER (ROWS UNBOUNDED PRECEDING) AS total FROM "+table+" t) sums WHERE total > ? LIMIT 1",
			min(limit, size*2/3)), scalar[int64])
		sparse = len(over) == 0
		return err
	})
	if err != nil || !sparse {
		return err
	}
	// Vacuum needs no lock that others feel. After it, CLUSTER reads only the live rows, through the index.
	if _, err := e.readers.Exec(ctx, "VACUUM (TRUNCATE false, INDEX_CLEANUP on) "+e.schema+"."+table); err != nil {
		return err
	}
	return e.exclusively(ctx, []string{table}, rewriteTimeout, func(t tx) error {
		return execAll(t, "SET LOCAL enable_sort = off", "CLUSTER "+table+" USING "+index)
	})
}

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
