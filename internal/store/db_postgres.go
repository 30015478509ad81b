package store

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The queue swings between empty and millions of rows faster than statistics
// follow, so plans must not depend on them: every statement here has an index
// made for it. The settings last one transaction, which suits connection poolers.
const (
	plannerSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('enable_sort', 'off', true), set_config('enable_hashjoin', 'off', true),
		set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true),
		set_config('plan_cache_mode', 'force_generic_plan', true)`
	// A transaction that we have given up on must not keep its locks, nor a commit go unsynced.
	transactionSettings = `set_config('idle_in_transaction_session_timeout', '5s', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`
	// The writer gives way to a lock that another node holds, and tries again after other work.
	writeSettings = plannerSettings + ", " + transactionSettings + ", set_config('statement_timeout', '5s', true), set_config('lock_timeout', '100ms', true)"
)

// postgresEngine keeps connections apart for writing and the lease, so that readers cannot starve them.
type postgresEngine struct {
	readers, writer, lease *pgxpool.Pool
	schema                 string   // quoted
	pooled                 bool     // a session lasts only one transaction
	rewritten              sync.Map // *bulk → string
}

// sqlState returns the code of an error from PostgreSQL, or "".
func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

func (e *postgresEngine) refused(err error) bool {
	state := sqlState(err) // data, constraints, limits
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}

// gaveWay reports whether a transaction was rolled back for another's locks, and can run again.
func gaveWay(err error) bool { return sqlState(err) == "55P03" || sqlState(err) == "40P01" }

// top writes the index's prefix as ranges and sorts by it, which leaves the
// planner no other index that gives the order.
func (e *postgresEngine) top(src source) clause {
	inner := stmt("SELECT " + src.columns + " FROM " + src.table + " WHERE TRUE")
	var order []string
	if src.eachEndpointOf != 0 {
		inner.and("endpoint BETWEEN owned.id AND owned.id")
		order = append(order, "endpoint")
	}
	for _, key := range src.prefix {
		inner.and(key.column+" BETWEEN ? AND ?", key.value, key.value)
		order = append(order, key.column)
	}
	inner.join(src.where)
	inner.join(src.page.orderBy(append(order, src.order...)...))
	if src.eachEndpointOf == 0 {
		return inner
	}
	c := stmt("SELECT found.* FROM (SELECT id FROM endpoints WHERE account = ?) owned, LATERAL (", src.eachEndpointOf)
	c.join(inner)
	c.add(") found")
	c.join(src.page.orderBy(src.order...))
	return c
}

type postgresReader struct {
	ctx    context.Context
	engine *postgresEngine
}

func (e *postgresEngine) reader(ctx context.Context) reader { return postgresReader{ctx, e} }

func (r postgresReader) queryEach(stmt *bulk, args []values, each func(row) error) error {
	if len(args) == 0 {
		return nil
	}
	statement, columns := r.engine.forAll(stmt, args)
	return r.query(statement, each, columns...)
}

func (r postgresReader) query(statement string, each func(row) error, args ...any) error {
	ctx, cancel := context.WithTimeout(r.ctx, readTimeout)
	defer cancel()
	if r.engine.pooled {
		return r.engine.run(ctx, r.engine.readers, plannerSettings, func(t tx) error {
			t.(*postgresTx).queue(statement, args...).Query(eachOf(each))
			return nil
		})
	}
	batch := &pgx.Batch{}
	batch.Queue(plannerSettings)
	batch.Queue(numbered(statement, "$"), args...).Query(eachOf(each))
	return r.engine.readers.SendBatch(ctx, batch).Close()
}

func eachOf(each func(row) error) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		for rows.Next() {
			if err := each(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	}
}

func (e *postgresEngine) transact(ctx context.Context, fn func(tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return e.run(ctx, e.writer, writeSettings, fn)
}

// transactApart leaves the planner as it is, and the time to ctx.
func (e *postgresEngine) transactApart(ctx context.Context, fn func(tx) error) error {
	return e.run(ctx, e.readers, "SELECT "+transactionSettings, fn)
}

func (e *postgresEngine) run(ctx context.Context, pool *pgxpool.Pool, settings string, fn func(tx) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in a transaction
	t := &postgresTx{ctx: ctx, engine: e, conn: conn, batch: &pgx.Batch{}}
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
	if e.pooled {
		// This goes ahead, since a batch's statements are parsed before its first one runs.
		_, err = conn.Exec(ctx, begin+"; SET LOCAL search_path = "+e.schema+"; "+settings)
	} else {
		t.batch.Queue(begin)
		t.batch.Queue(settings)
	}
	if err == nil {
		err = fn(t)
	}
	if err == nil {
		t.batch.Queue("COMMIT")
		err = t.flush()
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK")
	}
	if sqlState(err) == "25006" { // it has become a standby
		pool.Reset()
		e.readers.Reset()
	}
	return err
}

// postgresTx gathers statements into one round trip.
type postgresTx struct {
	ctx    context.Context
	engine *postgresEngine
	conn   *pgxpool.Conn
	batch  *pgx.Batch
	err    error
}

// queue adds a statement to the next round trip.
func (t *postgresTx) queue(statement string, args ...any) *pgx.QueuedQuery {
	return t.batch.Queue(numbered(statement, "$"), args...)
}

func (t *postgresTx) flush() error {
	if t.err == nil && t.batch.Len() > 0 {
		t.err = t.conn.SendBatch(t.ctx, t.batch).Close()
	}
	t.batch = &pgx.Batch{}
	return t.err
}

func (t *postgresTx) query(statement string, each func(row) error, args ...any) error {
	t.queue(statement, args...).Query(eachOf(each))
	return t.flush()
}

func (t *postgresTx) exec(statement string, args ...any) (changed int64, err error) {
	t.queue(statement, args...).Exec(func(tag pgconn.CommandTag) error {
		changed = tag.RowsAffected()
		return nil
	})
	err = t.flush()
	return changed, err
}

func (t *postgresTx) apply(stmt *bulk, args []values, changed func(int)) {
	if len(args) == 0 {
		return
	}
	statement, columns := t.engine.forAll(stmt, args)
	if changed == nil {
		t.batch.Queue(statement, columns...)
		return
	}
	t.batch.Queue(statement+" RETURNING k.n", columns...).Query(eachOf(func(r row) error {
		n, err := scalar[int](r)
		if err == nil {
			changed(n - 1)
		}
		return err
	}))
}

func (t *postgresTx) lookup(stmt *bulk, args []values, each func(row) error) {
	if len(args) > 0 {
		statement, columns := t.engine.forAll(stmt, args)
		t.batch.Queue(statement, columns...).Query(eachOf(each))
	}
}
