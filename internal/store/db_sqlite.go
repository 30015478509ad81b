package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/doorbellhq/doorbell/internal/store/walbuffer"
)

const sqliteReaders = 8

var writerPragmas = []string{
	"synchronous(FULL)", "fullfsync(1)", "checkpoint_fullfsync(1)",
	"wal_autocheckpoint(0)", "cache_size(-12288)", "temp_store(MEMORY)", fmt.Sprintf("journal_size_limit(%d)", walSizeLimit),
}

func init() {
	_, _ = sqlite.Fdatasync(true) // as durable as fsync, and cheaper where it exists
}

// sqliteEngine has one connection that writes and a pool that reads.
type sqliteEngine struct {
	readers  *sql.DB
	prepared sync.Map // statement → *sql.Stmt of readers

	upkeep      *sql.DB // for migrations and checkpoints
	writers     *sql.DB
	log         *walbuffer.Buffer
	writing     sync.Mutex // shared with the checkpointer
	writer      *sqliteTx
	checkpoints *checkpointer
}

func openSQLite(ctx context.Context, path string, visiting bool) (_ *sqliteEngine, err error) {
	// SQLite gives its other files this one's permissions.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	e := &sqliteEngine{log: walbuffer.New()}
	e.upkeep = sqlitePool(path, "", writerPragmas...)
	e.writers = sqlitePool(path, e.log.VFS(), writerPragmas...)
	e.readers = sqlitePool(path, "", "query_only(1)")
	defer func() {
		if err != nil {
			_ = e.closePools()
		}
	}()
	if visiting {
		if err := refuseOlder(ctx, e.upkeep, "sqlite", "doorbell_schema"); err != nil {
			return nil, err
		}
	}
	// The first holds only for a new file, and only before the second.
	if _, err := e.upkeep.ExecContext(ctx, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"); err != nil {
		return nil, err
	}
	if err := migrate(ctx, e.upkeep, "sqlite", ""); err != nil {
		return nil, err
	}
	conn, err := e.writers.Conn(ctx)
	if err != nil {
		return nil, err
	}
	e.writer = &sqliteTx{conn: conn, prepared: map[string]*sql.Stmt{}, direct: map[repeated]driver.Stmt{}}
	if e.checkpoints, err = startCheckpointer(ctx, e.upkeep, &e.writing); err != nil {
		return nil, errors.Join(err, e.writer.close())
	}
	e.readers.SetMaxOpenConns(sqliteReaders)
	e.readers.SetMaxIdleConns(sqliteReaders)
	e.readers.SetConnMaxIdleTime(time.Minute)
	return e, nil
}

func sqlitePool(path, vfs string, pragmas ...string) *sql.DB {
	name := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	options := url.Values{"_pragma": append([]string{"busy_timeout(5000)"}, pragmas...)}
	if vfs != "" {
		options.Set("vfs", vfs)
	}
	db, _ := sql.Open("sqlite", "file:"+name+"?"+options.Encode()) // which opens nothing yet
	return db
}

func (e *sqliteEngine) close() error {
	return errors.Join(e.checkpoints.stop(), e.writer.close(), e.closePools())
}

func (e *sqliteEngine) closePools() error {
	defer e.log.Close()
	return errors.Join(e.readers.Close(), e.upkeep.Close(), e.writers.Close())
}

func (e *sqliteEngine) refused(err error) bool {
	var failure *sqlite.Error
	if !errors.As(err, &failure) {
		return false
	}
	code := failure.Code() & 0xff
	return code == sqlite3.SQLITE_CONSTRAINT || code == sqlite3.SQLITE_TOOBIG || code == sqlite3.SQLITE_MISMATCH
}

// top names the index, since SQLite's planner has no statistics here. With IN
// and LIMIT it leaves each endpoint's rows as soon as they cannot make the page.
func (e *sqliteEngine) top(src source) clause {
	c := stmt("SELECT " + src.columns + " FROM " + src.table)
	if src.index != "" {
		c.add(" INDEXED BY " + src.index)
	}
	c.add(" WHERE TRUE")
	if src.eachEndpointOf != 0 {
		c.and("endpoint IN (SELECT id FROM endpoints WHERE account = ?)", src.eachEndpointOf)
	}
	for _, key := range src.prefix {
		c.and(key.column+" = ?", key.value)
	}
	c.join(src.where)
	c.join(src.page.orderBy(src.order...))
	return c
}

type sqliteReader struct {
	ctx    context.Context
	engine *sqliteEngine
}

func (e *sqliteEngine) reader(ctx context.Context) reader { return sqliteReader{ctx, e} }

func (r sqliteReader) queryEach(stmt *bulk, args []values, each func(row) error) error {
	for _, row := range args {
		// Each reads by a key, and watching a context would cost more than that.
		if err := cmp.Or(r.ctx.Err(), r.run(context.Background(), stmt.statement, each, row)); err != nil {
			return err
		}
	}
	return nil
}

func (r sqliteReader) query(statement string, each func(row) error, args ...any) error {
	ctx, cancel := context.WithTimeout(r.ctx, readTimeout)
	defer cancel()
	return r.run(ctx, statement, each, args)
}

func (r sqliteReader) run(ctx context.Context, statement string, each func(row) error, args []any) error {
	cached, ok := r.engine.prepared.Load(statement)
	if !ok {
		fresh, err := r.engine.readers.PrepareContext(ctx, statement)
		if err != nil {
			return err
		}
		if cached, ok = r.engine.prepared.LoadOrStore(statement, fresh); ok {
			_ = fresh.Close()
		}
	}
	rows, err := cached.(*sql.Stmt).QueryContext(ctx, args...)
	return eachRow(rows, err, each)
}

func eachRow(rows *sql.Rows, err error, each func(row) error) error {
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (e *sqliteEngine) transactApart(ctx context.Context, fn func(tx) error) error {
	return e.transact(ctx, fn)
}

// transact does not watch ctx: a local transaction is short, and cannot be cut off.
func (e *sqliteEngine) transact(_ context.Context, fn func(tx) error) error {
	e.writing.Lock()
	defer e.writing.Unlock()
	t := e.writer
	t.err = nil
	_, err := t.exec("BEGIN IMMEDIATE")
	if err == nil {
		err = fn(t)
	}
	if err == nil {
		err = e.log.Commit(func() error {
			_, err := t.exec("COMMIT")
			return err
		})
	}
	if err != nil {
		t.err = nil
		_, _ = t.exec("ROLLBACK") // some errors have rolled back already
		return err
	}
	e.checkpoints.committed(e.log.Size())
	return nil
}
