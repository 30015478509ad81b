package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Migrate brings a database's schema up to date, and returns its version. It needs no encryption key.
func Migrate(ctx context.Context, config Config) (version int, err error) {
	var db engine
	if config.URL != "" {
		db, err = openPostgres(ctx, config.URL)
	} else {
		db, err = openSQLite(ctx, config.Path)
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
