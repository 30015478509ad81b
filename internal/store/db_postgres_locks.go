package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

// errInUse means that upkeep could not have its locks, and should come back later.
var errInUse = errors.New("another transaction is using the tables")

// lockWaits are how long each try may wait for a lock, and so hold up all who come after it.
var lockWaits = []time.Duration{25 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond}

// longHolders counts the likes of pg_dump and vacuum. When another role's transaction began is hidden from us.
const longHolders = `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE datname = current_database() AND granted AND relation IN (SELECT to_regclass(name) FROM unnest(?::text[]) name)
	AND coalesce(xact_start < now() - interval '1s', application_name NOT LIKE 'doorbell%')`

// exclusively runs fn, which will lock tables against all others, with a time
// limit on each statement. It does not queue behind a long transaction.
func (e *postgresEngine) exclusively(ctx context.Context, tables []string, limit time.Duration, fn func(tx) error) error {
	for _, wait := range lockWaits {
		err := e.transactApart(ctx, func(t tx) error {
			holders, err := one(t, stmt(longHolders, tables), scalar[int])
			if err == nil && holders > 0 {
				err = errInUse
			}
			if err == nil {
				// Under the writer's name, other nodes end the transaction if this one freezes in it.
				_, err = t.exec(`SELECT set_config('lock_timeout', ?, true), set_config('statement_timeout', ?, true), set_config('jit', 'off', true),
					set_config('application_name', ?, true)`, fmt.Sprint(wait.Milliseconds()), fmt.Sprint(limit.Milliseconds()), writerName)
			}
			if err != nil {
				return err
			}
			return fn(t)
		})
		if !gaveWay(err) {
			return err
		}
		routine.Pause(ctx, 2*wait)
	}
	return errInUse
}

func unlessInUse(err error) error {
	if errors.Is(err, errInUse) {
		return nil
	}
	return err
}

func lockAll(tables []string) string { return "LOCK TABLE ONLY " + strings.Join(tables, ", ONLY ") }

// execAll runs statements that have no arguments, in one round trip.
func execAll(t tx, statements ...string) error {
	pg := t.(*postgresTx)
	if pg.flush() == nil {
		_, pg.err = pg.conn.Exec(pg.ctx, strings.Join(statements, ";\n"))
	}
	return pg.err
}
