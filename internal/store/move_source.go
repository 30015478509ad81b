package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
)

// ErrOldSchema means that a database must be migrated before it can be copied.
var ErrOldSchema = errors.New("its schema is from an earlier release")

// Source is a SQLite database as of one moment, to be copied. It is never written to.
type Source struct {
	// Tables is read from the schema, so that none can be forgotten.
	Tables []Table

	db       *sql.DB
	snapshot *sql.Tx
}

// Table is one of a source's tables.
type Table struct {
	Name string
	Rows int64
}

// OpenSource refuses a key that would not open the copy.
func OpenSource(ctx context.Context, path string, encryptionKey []byte) (*Source, error) {
	s, err := openSnapshot(ctx, path)
	if err != nil {
		return nil, err
	}
	if err = cmp.Or(s.checkVersion(), s.checkKey(encryptionKey), refuseBackup(s)); err == nil {
		err = s.countRows()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// CheckKey returns [ErrWrongKey] unless the key opens a SQLite database.
func CheckKey(ctx context.Context, path string, encryptionKey []byte) error {
	s, err := openSnapshot(ctx, path)
	if err != nil {
		return err
	}
	return errors.Join(s.checkKey(encryptionKey), s.Close())
}

func openSnapshot(ctx context.Context, path string) (_ *Source, err error) {
	// The last writable connection to close folds a log that a crash has left
	// into the file; a read-only one leaves a new, empty log behind.
	mode := "rw"
	if _, err := os.Stat(path + "-wal"); err == nil {
		mode = "ro"
	}
	s := &Source{}
	name := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	if s.db, err = sql.Open("sqlite", "file:"+name+"?_pragma=busy_timeout(5000)&_pragma=query_only(1)&mode="+mode); err != nil {
		return nil, err
	}
	if s.snapshot, err = s.db.BeginTx(ctx, nil); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func (s *Source) query(statement string, each func(row) error, args ...any) error {
	rows, err := s.snapshot.Query(statement, args...)
	return eachRow(rows, err, each)
}

func (s *Source) checkVersion() error {
	stored, err := schemaVersion(s)
	if err != nil {
		return err
	}
	switch known, err := newestMigration("sqlite"); {
	case err != nil:
		return err
	case stored < known:
		return ErrOldSchema
	case stored > known:
		return errors.New("its schema is from a newer release: upgrade Doorbell")
	}
	return nil
}

func (s *Source) checkKey(key []byte) error {
	operator, err := newCipher(key)
	if err != nil {
		return err
	}
	return s.query("SELECT value FROM installation WHERE name = 'keys'", func(r row) error {
		sealed, err := scalar[[]byte](r)
		if err != nil {
			return err
		}
		if _, err := operator.Open(nil, nil, sealed, nil); err != nil {
			return ErrWrongKey
		}
		return nil
	})
}

func (s *Source) countRows() error {
	names, err := collect(s, stmt("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> 'doorbell_schema' ORDER BY rowid"), scalar[string])
	if err != nil {
		return err
	}
	for _, name := range names {
		rows, err := one(s, stmt("SELECT count(*) FROM "+quoted(name)), scalar[int64])
		if err != nil {
			return fmt.Errorf("counting %s: %w", name, err)
		}
		s.Tables = append(s.Tables, Table{name, rows})
	}
	return nil
}

// Accepts reports whether text is an API key that works.
func (s *Source) Accepts(text string) (bool, error) {
	hash := HashKey(text)
	return one(s, stmt("SELECT count(*) FROM api_keys WHERE hash = ? AND revoked_at = 0", hash[:]), scalar[bool])
}

// Close ends the snapshot.
func (s *Source) Close() error {
	_ = s.snapshot.Rollback() // it has ended if its context has
	return s.db.Close()
}
