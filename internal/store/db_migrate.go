package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
)

// A migration's file name begins with its version. One that only the other database needs is left out.
//
//go:embed migrations
var migrations embed.FS

// migrate brings the schema up to date in one transaction, which prelude begins.
// A transaction is all that a connection pooler keeps together.
func migrate(ctx context.Context, db *sql.DB, dialect, prelude string) error {
	files, err := fs.Glob(migrations, "migrations/"+dialect+"/*.sql")
	if err != nil {
		return err
	}
	t, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = t.Rollback() }()
	if _, err := t.ExecContext(ctx, prelude+"CREATE TABLE IF NOT EXISTS doorbell_schema (id BIGINT, version_id BIGINT NOT NULL, is_applied BOOLEAN NOT NULL)"); err != nil {
		return err
	}
	var stored, known int
	if err := t.QueryRowContext(ctx, "SELECT coalesce(max(version_id), 0) FROM doorbell_schema").Scan(&stored); err != nil {
		return err
	}
	for _, file := range files {
		if known, err = strconv.Atoi(path.Base(file)[:4]); err == nil && known > stored {
			err = applyMigration(ctx, t, file, known)
		}
		if err != nil {
			return fmt.Errorf("migrating to %s: %w", path.Base(file), err)
		}
	}
	if stored > known {
		return fmt.Errorf("it has schema version %d, from a newer release; this one knows up to %d: upgrade Doorbell", stored, known)
	}
	return t.Commit()
}

// refuseOlder keeps a visitor from migrating under a server of an older release.
func refuseOlder(ctx context.Context, db *sql.DB, dialect, table string) error {
	var stored int
	if err := db.QueryRowContext(ctx, "SELECT coalesce(max(version_id), 0) FROM "+table).Scan(&stored); err != nil {
		return err
	}
	known, err := newestMigration(dialect)
	if err == nil && stored < known {
		err = fmt.Errorf("it has schema version %d, from an older release; use that release's doorbell, or stop its servers and run doorbell migrate", stored)
	}
	return err
}

func applyMigration(ctx context.Context, t *sql.Tx, file string, version int) error {
	script, err := migrations.ReadFile(file)
	if err == nil {
		_, err = t.ExecContext(ctx, fmt.Sprintf("%s\nINSERT INTO doorbell_schema (version_id, is_applied) VALUES (%d, TRUE)", script, version))
	}
	return err
}

// Migrate brings a database's schema up to date, and returns its version. It needs no encryption key.
func Migrate(ctx context.Context, config Config) (version int, err error) {
	var db engine
	if config.URL != "" {
		db, err = openPostgres(ctx, config.URL, config.Visiting)
	} else {
		db, err = openSQLite(ctx, config.Path, config.Visiting)
	}
	if err != nil {
		return 0, fmt.Errorf("opening the database: %w", err)
	}
	version, err = schemaVersion(db.reader(ctx))
	return version, errors.Join(err, db.close())
}

func schemaVersion(q querier) (int, error) {
	return one(q, stmt("SELECT coalesce(max(version_id), 0) FROM doorbell_schema"), scalar[int])
}

func newestMigration(dialect string) (int, error) {
	files, err := migrations.ReadDir("migrations/" + dialect)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(files[len(files)-1].Name()[:4])
}
