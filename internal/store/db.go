package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"time"
)

// engine is all that differs between SQLite and PostgreSQL. Statements are
// written once, with "?" for their arguments.
type engine interface {
	reader(ctx context.Context) reader
	// transact runs fn in one synced transaction. Only the writer, and what runs beside it, call it.
	transact(ctx context.Context, fn func(tx) error) error
	// transactApart is transact for upkeep, which on PostgreSQL runs beside the writer.
	transactApart(ctx context.Context, fn func(tx) error) error
	// top returns a statement for the first rows of src.
	top(src source) clause
	// refused reports whether err was caused by the data, so that trying again is useless.
	refused(err error) bool
	close() error
}

type row interface{ Scan(dest ...any) error }

type querier interface {
	query(statement string, each func(row) error, args ...any) error
}

// reader sees each statement's own snapshot.
type reader interface {
	querier
	// queryEach runs stmt for each set of arguments, in order.
	queryEach(stmt *bulk, args []values, each func(row) error) error
}

// tx is a write transaction. apply and lookup may wait for the next flush,
// query, exec or the commit, so that PostgreSQL gets them in one round trip.
type tx interface {
	querier
	exec(statement string, args ...any) (changed int64, err error)
	// apply runs stmt for each set of arguments, and tells changed (which may
	// be nil) the index of each that changed a row.
	apply(stmt *bulk, args []values, changed func(i int))
	// lookup runs stmt for each set of arguments, in order unless it is byID.
	lookup(stmt *bulk, args []values, each func(row) error)
	flush() error
}

// values are one row's arguments: each an int64, a string or a []byte.
type values = []any

// bulk is a statement about one row that runs for many: an INSERT with VALUES,
// or a SELECT, UPDATE or DELETE that finds at most one row.
type bulk struct {
	statement string
	lock      string // how the SELECT locks what it finds, where rows have locks
	// byID marks a SELECT or UPDATE of integers whose one condition is "key = ?" on the primary
	// key. No key may be given twice. Rows come in any order, and apply cannot tell which changed.
	byID bool
}

// clause is part of a statement, with its arguments.
type clause struct {
	text string
	args []any
}

func (c *clause) add(text string, args ...any) {
	c.text += text
	c.args = append(c.args, args...)
}

func (c *clause) join(next clause) { c.add(next.text, next.args...) }

// and adds a condition.
func (c *clause) and(condition string, args ...any) { c.add(" AND "+condition, args...) }

// numbered replaces each "?" by prefix and its number.
func numbered(statement, prefix string) string {
	var out strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			out.WriteString(prefix + strconv.Itoa(i))
		}
		out.WriteString(part)
	}
	return out.String()
}

// collect returns a statement's rows.
func collect[T any](q querier, c clause, scan func(row) (T, error)) ([]T, error) {
	var all []T
	err := q.query(c.text, func(r row) error {
		item, err := scan(r)
		all = append(all, item)
		return err
	}, c.args...)
	return all, err
}

// one returns a statement's only row, or [sql.ErrNoRows].
func one[T any](q querier, c clause, scan func(row) (T, error)) (T, error) {
	all, err := collect(q, c, scan)
	if err == nil && len(all) == 0 {
		err = sql.ErrNoRows
	}
	if err != nil {
		var none T
		return none, err
	}
	return all[0], nil
}

func scalar[T any](r row) (value T, err error) {
	err = r.Scan(&value)
	return value, err
}

func stmt(text string, args ...any) clause { return clause{text, args} }

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// millis and moment store the zero time as 0.
func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func moment(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// blob keeps nil from being stored as NULL.
func blob(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}
