package store

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	postgresReaders = 12
	connectTimeout  = 5 * time.Second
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
	writeSettings = plannerSettings + `, set_config('statement_timeout', '5s', true),
		set_config('idle_in_transaction_session_timeout', '5s', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`
)

// postgresEngine keeps a connection apart for the writer, so that readers cannot starve it.
type postgresEngine struct {
	readers, writer *pgxpool.Pool
	release         func()   // the claim on the database
	unnested        sync.Map // *bulk → string
}

func openPostgres(ctx context.Context, url string, alone bool) (*postgresEngine, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("not a valid PostgreSQL URL, such as postgres://user:password@host/database")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "doorbell"
	}
	if err := migratePostgres(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	e := &postgresEngine{release: func() {}}
	if alone {
		if e.release, err = holdClaim(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	writerConfig := config.Copy()
	writerConfig.MaxConns, writerConfig.MinConns = 1, 0
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = postgresReaders
	}
	if e.readers, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	e.writer, err = pgxpool.NewWithConfig(ctx, writerConfig)
	return e, err
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	db := stdlib.OpenDB(*config)
	defer func() { _ = db.Close() }()
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return err
	}
	return migrate(ctx, goose.DialectPostgres, db, "postgres", goose.WithSessionLocker(locker))
}

func (e *postgresEngine) close() error {
	e.readers.Close()
	e.writer.Close()
	e.release()
	return nil
}

func (e *postgresEngine) refused(err error) bool {
	var failure *pgconn.PgError
	if !errors.As(err, &failure) {
		return false
	}
	class := failure.Code[:2]
	return class == "22" || class == "23" || class == "54" // data, constraints, limits
}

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
	return r.query(r.engine.unnest(stmt, args[0]), each, arrays(args)...)
}

func (r postgresReader) query(statement string, each func(row) error, args ...any) error {
	ctx, cancel := context.WithTimeout(r.ctx, readTimeout)
	defer cancel()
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
	conn, err := e.writer.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in a transaction
	t := &postgresTx{ctx: ctx, engine: e, conn: conn, batch: &pgx.Batch{}}
	t.batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	t.batch.Queue(writeSettings)
	if err = fn(t); err == nil {
		t.batch.Queue("COMMIT")
		err = t.flush()
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK")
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

func (t *postgresTx) flush() error {
	if t.err == nil && t.batch.Len() > 0 {
		t.err = t.conn.SendBatch(t.ctx, t.batch).Close()
	}
	t.batch = &pgx.Batch{}
	return t.err
}

func (t *postgresTx) query(statement string, each func(row) error, args ...any) error {
	t.batch.Queue(numbered(statement, "$"), args...).Query(eachOf(each))
	return t.flush()
}

func (t *postgresTx) exec(statement string, args ...any) (changed int64, err error) {
	t.batch.Queue(numbered(statement, "$"), args...).Exec(func(tag pgconn.CommandTag) error {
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
	statement := t.engine.unnest(stmt, args[0])
	if changed == nil {
		t.batch.Queue(statement, arrays(args)...)
		return
	}
	t.batch.Queue(statement+" RETURNING k.n", arrays(args)...).Query(eachOf(func(r row) error {
		n, err := scalar[int](r)
		if err == nil {
			changed(n - 1)
		}
		return err
	}))
}

func (t *postgresTx) lookup(stmt *bulk, args []values, each func(row) error) {
	if len(args) > 0 {
		t.batch.Queue(t.engine.unnest(stmt, args[0]), arrays(args)...).Query(eachOf(each))
	}
}
