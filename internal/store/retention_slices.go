package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	slicesPerRetention = 16
	minSliceWidth      = 4 * time.Second
	sliceWidthForEver  = 7 * 24 * time.Hour
	// slicesAhead outlast a pg_dump, during which none can be added.
	slicesAhead = 4
	// Every read looks into every slice, so beyond manySlices new ones get wider.
	manySlices = 32
	// sliceMargin keeps a new slice clear of the stamps that are being written to the rest.
	sliceMargin = time.Second
	// maxRestBytes is how much of the rest a new slice may have PostgreSQL read through under a lock.
	maxRestBytes = 512 << 20
	ddlTimeout   = 5 * time.Second
)

// historyTables are in the order that the writer takes them.
var (
	historyTables = []string{"deliveries", "attempts", "events"}
	restTables    = []string{"deliveries_rest", "attempts_rest", "events_rest"}
	stampColumn   = map[string]string{"deliveries": "event", "attempts": "event", "events": "id"}
)

// slice is PostgreSQL's partitions for the stamps in [low, high).
type slice struct{ low, high, archived webhook.Stamp }

func (sl slice) width() time.Duration { return sl.high.Time().Sub(sl.low.Time()) }

func (sl slice) of(table string) string { return fmt.Sprintf("%s_%d", table, sl.low) }

func (sl slice) tables() (names []string) {
	for _, table := range historyTables {
		names = append(names, sl.of(table))
	}
	return names
}

// holds is the condition that a stamp is in the slice.
func (sl slice) holds(column string) string {
	return fmt.Sprintf("%[1]s >= %[2]d AND %[1]s < %[3]d", column, sl.low, sl.high)
}

func listSlices(q querier) ([]slice, error) {
	return collect(q, stmt("SELECT low, high, archived FROM slices ORDER BY low"), func(r row) (sl slice, err error) {
		err = r.Scan(&sl.low, &sl.high, &sl.archived)
		return sl, err
	})
}

func sliceWidth(retention time.Duration) time.Duration {
	if retention == 0 {
		return sliceWidthForEver
	}
	return max(retention/slicesPerRetention, minSliceWidth)
}

// oneAtATime keeps processes that change the slices apart.
const oneAtATime = "LOCK TABLE slices IN EXCLUSIVE MODE"

// sliceAhead makes the slices for the time to come, in place of any that a longer retention left,
// or a clock that was ahead.
func (e *postgresEngine) sliceAhead(ctx context.Context, now time.Time, retention time.Duration) error {
	all, err := listSlices(e.reader(ctx))
	if err != nil {
		return err
	}
	const widest = 365 * 24 * time.Hour
	width := min(sliceWidth(retention), widest)
	for n := manySlices; n < len(all) && width < widest; n += slicesAhead {
		width *= 2
	}
	soon := webhook.StampAt(now.Add(sliceMargin))
	unfit := func(sl slice) bool {
		tooFar := sl.low.Time().Sub(now)/slicesAhead > 3*width
		return tooFar || sl.low > soon && sl.width() > 2*width
	}
	for ; len(all) > 0 && unfit(all[len(all)-1]); all = all[:len(all)-1] {
		if err := e.dropIfEmpty(ctx, all[len(all)-1]); err != nil {
			return err
		}
	}
	var reached webhook.Stamp
	if len(all) > 0 {
		reached = all[len(all)-1].high
	}
	for reached < webhook.StampAt(now.Add(slicesAhead*width)) && err == nil {
		err = e.exclusively(ctx, restTables, ddlTimeout, func(t tx) (err error) {
			reached, err = addSlice(t, now, width)
			return err
		})
	}
	return err
}

var errRestTooLarge = errors.New("too much history lies outside the time slices to add one; retention goes row by row until `doorbell purge` has thinned it")

// addSlice adds a slice after the last, unless another process has made enough, and returns where they end.
func addSlice(t tx, now time.Time, width time.Duration) (webhook.Stamp, error) {
	if err := execAll(t, oneAtATime); err != nil {
		return 0, err
	}
	var sl slice
	var restBytes int64
	err := t.query("SELECT coalesce(max(high), 0), pg_relation_size('events_rest') FROM slices", func(r row) error { return r.Scan(&sl.low, &restBytes) })
	if err != nil || sl.low >= webhook.StampAt(now.Add(slicesAhead*width)) {
		return sl.low, err
	}
	if restBytes > maxRestBytes {
		return 0, errRestTooLarge
	}
	// A slice cannot take over stamps that the rest already has, such as from a clock that was ahead.
	for sl.low = max(sl.low, webhook.StampAt(now.Add(sliceMargin))); ; {
		sl.high = webhook.StampAt(sl.low.Time().Add(width))
		taken, err := one(t, stmt("SELECT coalesce(max(id), 0) FROM events_rest WHERE id >= ? AND id < ?", sl.low, sl.high), scalar[webhook.Stamp])
		if err != nil {
			return 0, err
		}
		if taken == 0 {
			break
		}
		sl.low = taken + 1
	}
	// Unlike PARTITION OF, attaching lets inserts into the other slices go on.
	var create, attach []string
	for _, table := range historyTables {
		create = append(create, fmt.Sprintf("CREATE TABLE %s (LIKE %s_rest INCLUDING ALL) WITH (toast_tuple_target = 8160)", sl.of(table), table))
		attach = append(attach, fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION %s FOR VALUES FROM (%d) TO (%d)", table, sl.of(table), sl.low, sl.high))
	}
	create = append(create, fmt.Sprintf("INSERT INTO slices (low, high) VALUES (%d, %d)", sl.low, sl.high))
	return sl.high, execAll(t, append(create, attach...)...)
}

// alterSlice is exclusively for a slice, which another process may have dropped already.
func (e *postgresEngine) alterSlice(ctx context.Context, sl slice, tables []string, fn func(tx) error) error {
	return e.exclusively(ctx, tables, ddlTimeout, func(t tx) error {
		if err := execAll(t, oneAtATime); err != nil {
			return err
		}
		if n, err := one(t, stmt("SELECT count(*) FROM slices WHERE low = ? AND high = ?", sl.low, sl.high), scalar[int]); n == 0 {
			return err
		}
		return fn(t)
	})
}

func (e *postgresEngine) dropIfEmpty(ctx context.Context, sl slice) error {
	anyEvent := stmt("SELECT EXISTS (SELECT 1 FROM events WHERE id >= ? AND id < ?)", sl.low, sl.high)
	// Asked before the lock too, which would hold up publishing at every look.
	if used, err := one(e.reader(ctx), anyEvent, scalar[bool]); used || err != nil {
		return err
	}
	return e.alterSlice(ctx, sl, sl.lockedToDrop(), func(t tx) error {
		if err := execAll(t, lockAll(historyTables)); err != nil {
			return err
		}
		if used, err := one(t, anyEvent, scalar[bool]); used || err != nil {
			return err
		}
		return execAll(t, sl.dropStatements()...)
	})
}
