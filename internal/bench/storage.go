package bench

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
)

// storage is where a server that the bench started keeps its data.
type storage interface {
	serveFlags() []string
	size(ctx context.Context) (int64, error)
}

// dataDir is SQLite's storage.
type dataDir string

func (dataDir) serveFlags() []string { return nil }

func (d dataDir) size(context.Context) (total int64, err error) {
	err = filepath.Walk(string(d), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	})
	return total, err
}

// scratchDatabase is a new PostgreSQL database beside the one the user named,
// which is only connected to.
type scratchDatabase struct {
	adminURL, url, name string
	emptySize           int64
}

func newScratchDatabase(adminURL, name string) (*scratchDatabase, error) {
	scratch, err := url.Parse(adminURL)
	if err != nil || (scratch.Scheme != "postgres" && scratch.Scheme != "postgresql") {
		return nil, errors.New("--database must be a postgres:// URL") // not err, which quotes the password
	}
	scratch.Path = "/" + name
	if query := scratch.Query(); query.Has("dbname") || query.Has("database") {
		return nil, errors.New("--database must name its database in the path, not in a parameter")
	}
	return &scratchDatabase{adminURL: adminURL, url: scratch.String(), name: name}, nil
}

func (d *scratchDatabase) create(ctx context.Context) (err error) {
	if err := d.exec(ctx, "CREATE DATABASE %s"); err != nil {
		return fmt.Errorf("creating a throwaway database: %w", err)
	}
	if d.emptySize, err = d.size(ctx); err != nil {
		return errors.Join(err, d.drop(ctx))
	}
	return nil
}

func (d *scratchDatabase) drop(ctx context.Context) error {
	if err := d.exec(ctx, "DROP DATABASE %s WITH (FORCE)"); err != nil {
		return fmt.Errorf("dropping the throwaway database %s: %w", d.name, err)
	}
	return nil
}

func (d *scratchDatabase) serveFlags() []string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return []string{"--database", d.url, "--encryption-key", base64.StdEncoding.EncodeToString(key)}
}

// size leaves out the catalogs that every database starts with.
func (d *scratchDatabase) size(ctx context.Context) (total int64, err error) {
	err = d.connect(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT pg_database_size($1::name)", d.name).Scan(&total)
	})
	return total - d.emptySize, err
}

// cpu returns what all of the server's processes have spent, or zero if they are not this machine's.
func (d *scratchDatabase) cpu(ctx context.Context) (total time.Duration) {
	_ = d.connect(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		own := readStat(int(conn.PgConn().PID()))
		if own.name != "postgres" {
			return nil
		}
		var pids []int
		err := conn.QueryRow(ctx, "SELECT array_agg(pid) FROM pg_stat_activity").Scan(&pids)
		if err == nil {
			server := readStat(own.parent)
			total = server.cpu + server.endedChildren
		}
		for _, pid := range pids {
			total += readStat(pid).cpu
		}
		return err
	})
	return total
}

func (d *scratchDatabase) exec(ctx context.Context, format string) error {
	return d.connect(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, fmt.Sprintf(format, pgx.Identifier{d.name}.Sanitize()))
		return err
	})
}

// connect ignores an interrupt, which would leave the database behind.
func (d *scratchDatabase) connect(ctx context.Context, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	conn, err := connectPostgres(ctx, d.adminURL)
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, conn), conn.Close(ctx))
}

// connectPostgres prepares no statements, which a pooler would mix up.
func connectPostgres(ctx context.Context, url string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return pgx.ConnectConfig(ctx, config)
}
