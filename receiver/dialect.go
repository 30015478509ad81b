package receiver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

// Dialect is the kind of database that an inbox is in. Any driver will do.
type Dialect string

// The dialects.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgresql"
)

// schema takes the dialect's type for bytes. Times are Unix microseconds.
func schema(bytes string) []string {
	return []string{
		`CREATE TABLE IF NOT EXISTS doorbell_inbox (
			id       text PRIMARY KEY,
			state    text NOT NULL,   -- waiting, working, dead or done
			due_at   bigint NOT NULL, -- of the next attempt or check, or since when it is dead or done
			attempts integer NOT NULL DEFAULT 0,
			error    text,
			envelope text,            -- null once done, like data
			data     ` + bytes + `
		)`,
		`CREATE INDEX IF NOT EXISTS doorbell_inbox_due ON doorbell_inbox (state, due_at, id)`,
		`CREATE TABLE IF NOT EXISTS doorbell_inbox_cursors (feed text PRIMARY KEY, event text NOT NULL, created_at bigint NOT NULL)`,
	}
}

// setUp returns the statements that the database still needs.
func (d Dialect) setUp(ctx context.Context, db *sql.DB) ([]string, error) {
	switch d {
	case SQLite:
		var timeout int
		err := db.QueryRowContext(ctx, "PRAGMA busy_timeout").Scan(&timeout)
		if err == nil && timeout == 0 {
			err = errors.New(`SQLite needs a busy timeout; with modernc.org/sqlite, open "file:NAME?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"`)
		}
		return schema("blob"), err
	case PostgreSQL:
		// Even with IF NOT EXISTS, making an index would wait for other processes' work.
		var exists bool
		if err := db.QueryRowContext(ctx, "SELECT to_regclass('doorbell_inbox') IS NOT NULL").Scan(&exists); err != nil || exists {
			return nil, err
		}
		return slices.Concat([]string{"SELECT pg_advisory_xact_lock(hashtext('doorbell_inbox'))"}, schema("bytea"),
			// Data lives for milliseconds: compressing it would cost more than storing it.
			[]string{"ALTER TABLE doorbell_inbox ALTER data SET STORAGE EXTERNAL"}), nil
	}
	return nil, fmt.Errorf("the dialect %q is neither receiver.SQLite nor receiver.PostgreSQL", d)
}

// skipLocked ends a SELECT that passes over the rows which others are working on.
func (d Dialect) skipLocked() string {
	if d == PostgreSQL {
		return " FOR UPDATE SKIP LOCKED"
	}
	return ""
}
