package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strconv"
	"strings"
)

// sqliteTx runs every statement at once, and keeps the first error for flush.
type sqliteTx struct {
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	direct   map[string]driver.Stmt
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
	t.err = t.conn.Raw(func(conn any) (err error) {
		prepared := t.direct[stmt.statement]
		if prepared == nil {
			if prepared, err = conn.(driver.Conn).Prepare(stmt.statement); err != nil {
				return err
			}
			t.direct[stmt.statement] = prepared
		}
		named := make([]driver.NamedValue, len(args[0]))
		for i, row := range args {
			for n, value := range row {
				named[n] = driver.NamedValue{Ordinal: n + 1, Value: value}
			}
			result, err := prepared.(driver.StmtExecContext).ExecContext(context.Background(), named)
			if err != nil {
				return err
			}
			if n, _ := result.RowsAffected(); n > 0 && changed != nil {
				changed(i)
			}
		}
		return nil
	})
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
