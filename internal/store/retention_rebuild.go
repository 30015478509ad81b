package store

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"
)

// hotTables change all the time and hold few rows. Those of one group refer to each other.
var hotTables = [][]string{{"queue"}, {"accounts"}, {"lanes"}, {"rollups"}, {"news"}, {"nodes", "shards"}, {"misfits"}, {"notices"}, {"jobs"}}

// A variable, so that tests reach it with few rows.
var minDeadRows int64 = 10_000

const (
	deadPerLive = 10
	// What can be copied while publishing stands still.
	maxRebuildRows  = 20_000
	maxRebuildBytes = 16 << 20
	rebuildTimeout  = 500 * time.Millisecond
)

// selectHorizon finds the oldest transaction whose rows vacuum must leave.
const selectHorizon = `SELECT id::text FROM (
	SELECT backend_xmin FROM pg_stat_activity WHERE usesysid IS NOT NULL AND coalesce(datname = current_database(), TRUE)
	UNION ALL SELECT backend_xid FROM pg_stat_activity UNION ALL SELECT xmin FROM pg_replication_slots
	UNION ALL SELECT transaction FROM pg_prepared_xacts) held(id) WHERE age(id) > 0 ORDER BY age(id) DESC LIMIT 1`

// clearDeadRows rebuilds only while the horizon stands still: otherwise vacuum copes.
func (u *Upkeep) clearDeadRows(ctx context.Context, pg *postgresEngine) error {
	q, earlier := pg.reader(ctx), u.horizon
	horizon, err := collect(q, stmt(selectHorizon), scalar[string])
	if err != nil {
		return err
	}
	if u.horizon = strings.Join(horizon, ""); u.horizon == "" || u.horizon != earlier {
		return pg.vacuumQueue(ctx)
	}
	for _, group := range hotTables {
		dead, failure := one(q, stmt("SELECT pg_stat_get_dead_tuples(?::text::regclass)", group[0]), scalar[int64])
		if failure == nil && dead >= minDeadRows {
			failure = unlessInUse(pg.rebuild(ctx, group, min((dead-minDeadRows)/deadPerLive, maxRebuildRows)))
		}
		err = errors.Join(err, failure)
	}
	return err
}

// vacuumQueue does not wait for autovacuum, which comes once a minute: every delivery leaves a dead row.
func (e *postgresEngine) vacuumQueue(ctx context.Context) error {
	due, err := one(e.reader(ctx), stmt("SELECT pg_stat_get_dead_tuples('queue'::regclass) > pg_stat_get_live_tuples('queue'::regclass) + ?", minDeadRows), scalar[bool])
	if due {
		_, err = e.readers.Exec(ctx, "VACUUM (SKIP_LOCKED) "+e.schema+".queue")
	}
	return err
}

// rebuild leaves tables with their live rows alone, if the first has no more than maxLive.
//
// A statement takes its snapshot after its locks, so at READ COMMITTED none sees them empty.
// FREEZE shows the rows to older snapshots too, such as that of a pg_dump that has just begun.
func (e *postgresEngine) rebuild(ctx context.Context, tables []string, maxLive int64) error {
	small := func(t tx) (bool, error) {
		return one(t, stmt("SELECT count(*) <= ? AND coalesce(sum(bytes), 0) <= ? FROM (SELECT pg_column_size(t.*) AS bytes FROM "+tables[0]+" t LIMIT ?) live",
			maxLive, maxRebuildBytes, maxLive+1), scalar[bool])
	}
	return e.exclusively(ctx, tables, rebuildTimeout, func(t tx) error {
		// If it cannot be read in time, that shows before anybody waits.
		if fits, err := small(t); !fits {
			return err
		}
		if err := execAll(t, lockAll(tables)); err != nil {
			return err
		}
		conn, rows := t.(*postgresTx).conn.Conn().PgConn(), make([]bytes.Buffer, len(tables))
		for i, table := range tables {
			if _, err := conn.CopyTo(ctx, &rows[i], "COPY "+table+" TO STDOUT (FORMAT binary)"); err != nil {
				return err
			}
		}
		if err := execAll(t, "TRUNCATE "+strings.Join(tables, ", ")); err != nil {
			return err
		}
		for i, table := range tables {
			if _, err := conn.CopyFrom(ctx, &rows[i], "COPY "+table+" FROM STDIN (FORMAT binary, FREEZE)"); err != nil {
				return err
			}
		}
		return execAll(t, "SELECT pg_stat_force_next_flush()") // or the next look may count the same dead rows
	})
}
