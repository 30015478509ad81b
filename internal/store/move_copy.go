package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// CopyTo fills an unused PostgreSQL database with all of the source, in one
// transaction. It calls copied for every row.
func (s *Source) CopyTo(ctx context.Context, url string, copied func()) error {
	target, err := openPostgres(ctx, url, true)
	if err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	err = target.transactApart(ctx, func(t tx) error {
		if err := s.clear(t); err != nil {
			return err
		}
		if err := s.makeSlice(t); err != nil {
			return err
		}
		for _, table := range s.Tables {
			if err := s.copyTable(t.(*postgresTx), table, copied); err != nil {
				return fmt.Errorf("copying %s: %w", table.Name, err)
			}
		}
		_, err := t.exec("ANALYZE " + s.tableNames())
		return err
	})
	return errors.Join(err, target.close())
}

func (s *Source) tableNames() string {
	var names []string
	for _, table := range s.Tables {
		names = append(names, quoted(table.Name))
	}
	return strings.Join(names, ", ")
}

func quoted(name string) string { return pgx.Identifier{name}.Sanitize() }

// clear removes what a mere start has left in the target, and keeps others out until the commit.
func (s *Source) clear(t tx) error {
	// Asked before the lock too, which would hold up an installation that is in use.
	if err := checkUnused(t); err != nil {
		return err
	}
	for _, statement := range []string{"SET LOCAL statement_timeout = 0", "SET LOCAL lock_timeout = '30s'", "LOCK TABLE nodes, " + s.tableNames()} {
		if _, err := t.exec(statement); err != nil {
			return fmt.Errorf("locking the target's tables: %w", err)
		}
	}
	if err := checkUnused(t); err != nil {
		return err
	}
	_, err := t.exec("TRUNCATE " + s.tableNames())
	return err
}

// makeSlice puts one slice for all of the source's history in place of the
// target's own. Those need not cover it, and too full a rest gets no new slices.
func (s *Source) makeSlice(t tx) error {
	now := time.Now()
	oldest, err := one(s, stmt("SELECT coalesce(min(id), ?) FROM events", webhook.StampAt(now)), scalar[webhook.Stamp])
	if err != nil {
		return err
	}
	all, err := listSlices(t)
	for i := 0; err == nil && i < len(all); i++ {
		err = execAll(t, all[i].dropStatements()...)
	}
	if err == nil {
		_, err = addSlice(t, oldest.Time().Add(-sliceMargin), max(now.Sub(oldest.Time()), 0)+minSliceWidth)
	}
	return err
}

func checkUnused(q querier) error {
	for _, check := range []struct{ rows, complaint string }{
		{"accounts", "already holds accounts; give an empty database"},
		{"events", "already holds events; give an empty database"},
		{"event_types", "already holds event types; give an empty database"},
		// It would go on with the keys that it has read.
		{"nodes WHERE state <> 'left' AND alive_until > extract(epoch FROM clock_timestamp()) * 1000", "has a server running on it; stop that first"},
	} {
		found, err := one(q, stmt("SELECT EXISTS (SELECT FROM "+check.rows+")"), scalar[bool])
		if err != nil {
			return err
		}
		if found {
			return errors.New("the PostgreSQL database " + check.complaint)
		}
	}
	return nil
}

func (s *Source) copyTable(t *postgresTx, table Table, copied func()) error {
	rows, err := s.snapshot.QueryContext(t.ctx, "SELECT * FROM "+quoted(table.Name))
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	cells, into := make(values, len(columns)), make(values, len(columns))
	for i := range cells {
		into[i] = &cells[i]
	}
	stored, err := t.conn.CopyFrom(t.ctx, pgx.Identifier{table.Name}, columns, pgx.CopyFromFunc(func() (values, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(into...)
		fitForPostgres(cells)
		copied()
		return cells, err
	}))
	if err == nil && stored != table.Rows {
		err = fmt.Errorf("%d of its %d rows arrived", stored, table.Rows)
	}
	return err
}

// fitForPostgres keeps empty bytes from becoming NULL, and mends text that only
// SQLite takes. That can be an error's wording; payloads and replies are bytes.
func fitForPostgres(cells values) {
	for i, cell := range cells {
		switch cell := cell.(type) {
		case []byte:
			cells[i] = blob(cell)
		case string:
			cells[i] = strings.ReplaceAll(strings.ToValidUTF8(cell, "\ufffd"), "\x00", "\ufffd")
		}
	}
}
