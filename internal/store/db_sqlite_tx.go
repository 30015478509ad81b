package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"math/bits"
	"strconv"
	"strings"
)

// sqliteTx runs every statement at once, and keeps the first error for flush.
type sqliteTx struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	direct   map[repeated]driver.Stmt
	named    []driver.NamedValue
	err      error
}

func (t *sqliteTx) prepare(statement string) *sql.Stmt {
	prepared := t.prepared[statement]
	if prepared == nil && t.err == nil {
		if prepared, t.err = t.conn.PrepareContext(context.Background(), statement); t.err == nil {
			t.prepared[statement] = prepared
		}
	}
	return prepared
}

func (t *sqliteTx) query(statement string, each func(row) error, args ...any) error {
	if prepared := t.prepare(statement); t.err == nil {
		rows, err := prepared.Query(args...)
		t.err = eachRow(rows, err, each)
	}
	return t.err
}

func (t *sqliteTx) exec(statement string, args ...any) (changed int64, err error) {
	if prepared := t.prepare(statement); t.err == nil {
		var result sql.Result
		if result, t.err = prepared.Exec(args...); t.err == nil {
			changed, t.err = result.RowsAffected()
		}
	}
	return changed, t.err
}

// apply goes straight to the driver: database/sql would lock, convert and allocate for every row.
func (t *sqliteTx) apply(stmt *bulk, args []values, changed func(int)) {
	if t.err != nil || len(args) == 0 {
		return
	}
	joins := changed == nil && strings.HasPrefix(stmt.statement, "INSERT")
	t.err = t.conn.Raw(func(conn any) error {
		for at, rows := 0, 1; at < len(args); at += rows {
			if joins {
				rows = min(1<<(bits.Len(uint(len(args)-at))-1), maxJoinedRows)
			}
			count, err := t.run(conn.(driver.Conn), repeated{stmt, rows}, args[at:at+rows])
			if err != nil {
				return err
			}
			if count > 0 && changed != nil {
				changed(at)
			}
		}
		return nil
	})
}

// maxJoinedRows share one INSERT, which opens the table and its indexes once.
const maxJoinedRows = 16

// repeated is a statement for a number of rows, which is a power of two.
type repeated struct {
	*bulk
	rows int
}

func (r repeated) text() string {
	if r.rows == 1 {
		return r.statement
	}
	head, rest, _ := strings.Cut(strings.TrimPrefix(r.statement, "INSERT"), "VALUES (")
	row, tail, _ := strings.Cut(rest, ")")
	// An error rolls the transaction back, so the statement needs no journal of its own.
	return "INSERT OR FAIL" + head + "VALUES (" + row + strings.Repeat("), ("+row, r.rows-1) + ")" + tail
}

func (t *sqliteTx) run(conn driver.Conn, stmt repeated, rows []values) (changed int64, err error) {
	prepared := t.direct[stmt]
	if prepared == nil {
		if prepared, err = conn.Prepare(stmt.text()); err != nil {
			return 0, err
		}
		t.direct[stmt] = prepared
	}
	named := t.named[:0]
	for _, row := range rows {
		for _, value := range row {
			named = append(named, driver.NamedValue{Ordinal: len(named) + 1, Value: value})
		}
	}
	t.named = named
	defer clear(named) // which would keep payloads in memory
	result, err := prepared.(driver.StmtExecContext).ExecContext(context.Background(), named)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (t *sqliteTx) lookup(stmt *bulk, args []values, each func(row) error) {
	if stmt.byID && len(args) > 2 {
		ids := []byte{'['}
		for _, row := range args {
			ids = append(strconv.AppendInt(ids, row[0].(int64), 10), ',')
		}
		ids[len(ids)-1] = ']'
		head, _, _ := strings.Cut(stmt.statement, "= ?")
		_ = t.query(head+"IN (SELECT value FROM json_each(?))", each, string(ids))
		return
	}
	for _, row := range args {
		_ = t.query(stmt.statement, each, row...)
	}
}

func (t *sqliteTx) flush() error { return t.err }

func (t *sqliteTx) close() error {
	for _, prepared := range t.prepared {
		_ = prepared.Close()
	}
	for _, prepared := range t.direct {
		_ = prepared.Close()
	}
	return t.conn.Close()
}
