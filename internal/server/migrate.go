package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/doorbellhq/doorbell/internal/store"
)

// Migrate brings the schema up to date, as a start would, and returns its version.
func (s *Storage) Migrate(ctx context.Context) (int, error) {
	if err := s.checkURL(); err != nil {
		return 0, err
	}
	config := store.Config{Path: s.path(databaseFile), URL: s.Database}
	unlock, err := s.lock()
	if config.Visiting = errors.Is(err, errInUse); err == nil {
		defer func() { _ = unlock() }()
	} else if !config.Visiting {
		return 0, err
	}
	if s.Database == "" && !s.hasFile() {
		// A start generates no key for a database that is there already.
		if _, err := s.encryptionKey(); err != nil {
			return 0, err
		}
	}
	return store.Migrate(ctx, config)
}

// Copied says what [Storage.CopyFrom] copied, and where the keys to it are.
type Copied struct {
	Tables []store.Table
	// Each of these is empty if the key was not in the data directory.
	EncryptionKeyFile, APIKeyFile string
}

// CopyFrom fills the PostgreSQL database from a stopped server's data directory.
// It tells progress how many rows there are, and calls its result for each.
func (s *Storage) CopyFrom(ctx context.Context, directory string, progress func(rows int64) func()) (copied Copied, _ error) {
	if s.Database == "" {
		return copied, errors.New("--from needs --database, the postgres:// URL to copy to")
	}
	if err := s.checkURL(); err != nil {
		return copied, err
	}
	from := Storage{Data: directory, EncryptionKey: s.EncryptionKey}
	if strings.Contains(directory, "://") {
		return copied, errors.New("--from takes a server's data directory, not a URL")
	}
	if err := from.settle(); err != nil {
		return copied, err
	}
	if !from.hasFile() {
		return copied, fmt.Errorf("--from: %s holds no %s; give the directory that was the server's --data", directory, databaseFile)
	}
	unlock, err := from.lock()
	if errors.Is(err, errInUse) {
		return copied, fmt.Errorf("--from: %w %s; stop it first, or the copy would miss what it does next", errInUse, directory)
	} else if err != nil {
		return copied, err
	}
	defer func() { _ = unlock() }()
	source, err := from.openSource(ctx)
	if err != nil {
		return copied, err
	}
	defer source.Close()

	if from.EncryptionKey == "" {
		copied.EncryptionKeyFile = from.absolute(encryptionKeyFile)
	}
	if text, err := os.ReadFile(from.APIKeyPath()); err == nil {
		// A later --api-key may have replaced it.
		if works, err := source.Accepts(strings.TrimSpace(string(text))); err != nil {
			return copied, err
		} else if works {
			copied.APIKeyFile = from.APIKeyPath()
		}
	}
	var rows int64
	for _, table := range source.Tables {
		rows += table.Rows
	}
	copied.Tables = source.Tables
	return copied, source.CopyTo(ctx, s.Database, progress(rows))
}

func (s *Storage) openSource(ctx context.Context) (*store.Source, error) {
	key, err := s.encryptionKey()
	if err != nil {
		return nil, err
	}
	source, err := store.OpenSource(ctx, s.path(databaseFile), key)
	switch {
	case errors.Is(err, store.ErrOldSchema):
		return nil, fmt.Errorf("--from: %w; first run, without --database: doorbell migrate --data %s", err, s.Data)
	case errors.Is(err, store.ErrWrongKey):
		return nil, fmt.Errorf("--from: %w; the copy keeps that key, so give it as --encryption-key, or give none to use the one in %s", err, s.Data)
	case err != nil:
		return nil, fmt.Errorf("--from: reading %s: %w", s.path(databaseFile), err)
	}
	return source, nil
}
