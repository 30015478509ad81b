package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	postgresReaders = 12
	connectTimeout  = 5 * time.Second
	// writerName marks the connections whose transactions are short, so that another node may end a long one.
	writerName = "doorbell writer"
)

// findSchema keeps an installation where it is. A new one gets a schema of its own, if we may have one.
const findSchema = `SELECT coalesce(
	(SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass('doorbell_schema')),
	quote_ident(nullif(current_schema(), 'public')),
	CASE WHEN to_regnamespace('doorbell') IS NOT NULL OR has_database_privilege(current_database(), 'CREATE') THEN 'doorbell' END,
	'public')`

// findOnPath keeps an installation in the first schema of a path that exists. A new one gets the first that is named.
const findOnPath = `SELECT CASE WHEN set_config('search_path', $1, true) = '' THEN NULL
	WHEN to_regclass(quote_ident(current_schema()) || '.doorbell_schema') IS NOT NULL THEN quote_ident(current_schema())
	ELSE replace($2, '"$user"', quote_ident(current_user)) END`

// ParsePostgresURL repeats none of the URL in its errors.
func ParsePostgresURL(url string) (*pgxpool.Config, error) {
	if err := webhook.CheckPostgresUserinfo(url); err != nil {
		return nil, fmt.Errorf("the URL %w", err)
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("not a valid PostgreSQL URL, such as postgres://user:password@host/database")
	}
	return config, nil
}

func openPostgres(ctx context.Context, url string, visiting bool) (*postgresEngine, error) {
	config, err := ParsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "doorbell")
	if conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // of several hosts, the primary
	}
	// A pooler would refuse the parameter.
	searchPath := strings.TrimSpace(conn.RuntimeParams["search_path"])
	delete(conn.RuntimeParams, "search_path")

	e := &postgresEngine{}
	if err := e.setUp(ctx, *conn, searchPath, visiting); err != nil {
		return nil, err
	}
	if !e.pooled {
		conn.RuntimeParams["search_path"] = e.schema
	} else if !strings.Contains(url, "default_query_exec_mode") {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	config.AfterConnect = registerColumns
	writer := config.Copy()
	writer.MaxConns, writer.MinConns, writer.ConnConfig.RuntimeParams["application_name"] = 1, 0, writerName
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = postgresReaders
	}
	if e.readers, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		return nil, err
	}
	if e.lease, err = pgxpool.NewWithConfig(ctx, writer.Copy()); err != nil {
		return nil, err
	}
	writer.MaxConns = writeConnections
	e.writer, err = pgxpool.NewWithConfig(ctx, writer)
	return e, err
}

// setUp learns whether there is a pooler and where the tables are, and migrates them.
func (e *postgresEngine) setUp(ctx context.Context, config pgx.ConnConfig, searchPath string, visiting bool) error {
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	var greetedAs, backend uint32
	db := stdlib.OpenDB(config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		greetedAs = conn.PgConn().PID()
		return nil
	}))
	defer func() { _ = db.Close() }()
	if err := db.QueryRowContext(ctx, "SELECT pg_backend_pid()").Scan(&backend); err != nil {
		return err
	}
	// A pooler makes up the process id that it greets with.
	e.pooled = backend != greetedAs
	var name string
	var err error
	if searchPath == "" {
		err = db.QueryRowContext(ctx, findSchema).Scan(&e.schema)
	} else {
		first, _, _ := strings.Cut(searchPath, ",")
		err = db.QueryRowContext(ctx, findOnPath, searchPath, strings.TrimSpace(first)).Scan(&e.schema)
	}
	if err == nil {
		err = db.QueryRowContext(ctx, "SELECT (parse_ident($1))[1]", e.schema).Scan(&name)
	}
	if err != nil {
		return fmt.Errorf("search_path: %w", err)
	}
	e.schema = pgx.Identifier{name}.Sanitize()
	if visiting {
		// No server uses a database without the table.
		if err := refuseOlder(ctx, db, "postgres", e.schema+".doorbell_schema"); err != nil && sqlState(err) != "42P01" {
			return err
		}
	}
	// CREATE SCHEMA needs the right to create one even where it exists.
	return migrate(ctx, db, "postgres", fmt.Sprintf(`SET LOCAL idle_in_transaction_session_timeout = '1min'; SET LOCAL statement_timeout = 0;
		SELECT pg_advisory_xact_lock(hashtext('doorbell'), hashtext(%s));
		DO %s; SET LOCAL search_path = %s;`, literal(name),
		literal(fmt.Sprintf("BEGIN IF to_regnamespace(%s) IS NULL THEN CREATE SCHEMA %s; END IF; END", literal(e.schema), e.schema)), e.schema))
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (e *postgresEngine) close() error {
	e.readers.Close()
	e.lease.Close()
	e.writer.Close()
	return nil
}
