package server

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
)

const (
	databaseFile      = "doorbell.db"
	encryptionKeyFile = "encryption-key"
	apiKeyFile        = "api-key"

	keyExample = "make one with: openssl rand -base64 32"
)

func (s *Storage) path(name string) string { return filepath.Join(s.Data, name) }

// APIKeyPath returns where a generated admin key is kept.
func (s *Storage) APIKeyPath() string { return s.absolute(apiKeyFile) }

func (s *Storage) absolute(name string) string {
	if path, err := filepath.Abs(s.path(name)); err == nil {
		return path
	}
	return s.path(name)
}

var errInUse = errors.New("another doorbell is using")

// lock keeps a second server off a SQLite installation.
func (s *Storage) lock() (unlock func() error, err error) {
	if s.Database != "" {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(s.Data, 0o700); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	lock := flock.New(s.path("lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or give this one its own --data", errInUse, s.Data)
	}
	if _, err := s.finishRestore(); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock.Unlock, nil
}

// Visit opens an installation that exists, whether or not a server is running on it.
func (s *Storage) Visit(ctx context.Context) (*store.Store, error) {
	if err := s.settle(); err != nil {
		return nil, err
	}
	if s.Database == "" && !s.hasFile() {
		return nil, fmt.Errorf("%s holds no database; give the server's --data or --database", s.Data)
	}
	return s.open(ctx, store.Config{Visiting: true})
}

func (s *Storage) hasFile() bool {
	_, err := os.Stat(s.path(databaseFile))
	return err == nil
}

// Size returns the bytes that the database takes on disk.
func (s *Storage) Size(ctx context.Context, st *store.Store) (size int64, _ error) {
	if s.Database != "" {
		return st.TableBytes(ctx)
	}
	for _, name := range []string{databaseFile, databaseFile + "-wal"} {
		info, err := os.Stat(s.path(name))
		if err != nil {
			return 0, err
		}
		size += info.Size()
	}
	return size, nil
}

func (s *Storage) checkURL() error {
	if s.Database != "" && !strings.HasPrefix(s.Database, "postgres://") && !strings.HasPrefix(s.Database, "postgresql://") {
		return errors.New("--database must be a postgres:// URL; for SQLite, leave it out and use --data")
	}
	return nil
}

func (s *Storage) open(ctx context.Context, config store.Config) (*store.Store, error) {
	if err := s.checkURL(); err != nil {
		return nil, err
	}
	key, err := s.encryptionKey()
	if err != nil {
		return nil, err
	}
	config.Path, config.URL, config.EncryptionKey = s.path(databaseFile), s.Database, key
	st, err := store.Open(ctx, config)
	if errors.Is(err, store.ErrWrongKey) {
		err = fmt.Errorf("%w; give that one as --encryption-key, or to rotate it out, as serve's --previous-encryption-key", err)
	}
	return st, err
}

func (s *Storage) encryptionKey() ([]byte, error) {
	text := s.EncryptionKey
	if text == "" && s.Database != "" {
		return nil, errors.New("--database needs --encryption-key; " + keyExample)
	}
	if text == "" {
		var err error
		text, err = s.keep(encryptionKeyFile, func() (string, error) {
			if s.hasFile() {
				return "", fmt.Errorf("%s has a database but no %s file; give its encryption key as --encryption-key", s.Data, encryptionKeyFile)
			}
			key := make([]byte, store.KeySize)
			_, err := rand.Read(key)
			return base64.StdEncoding.EncodeToString(key), err
		})
		if err != nil {
			return nil, err
		}
	}
	return parseKey("the encryption key", text)
}

func parseKey(name, text string) ([]byte, error) {
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
	if err != nil || len(key) != store.KeySize {
		return nil, errors.New(name + " must be base64 of 32 bytes; " + keyExample)
	}
	return key, nil
}

// keep returns what a file of the data directory holds, generating it the first time.
func (s *Storage) keep(name string, generate func() (string, error)) (string, error) {
	kept, err := os.ReadFile(s.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(kept)), err
	}
	text, err := generate()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(s.Data, 0o700); err != nil {
		return "", err
	}
	return text, writeWhole(s.path(name), func(file *os.File) error {
		_, err := file.WriteString(text + "\n")
		return err
	})
}

// writeWhole leaves either all that fill writes, synced and private, or nothing.
func writeWhole(path string, fill func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// setFirstKey makes sure that there is an admin key.
func (c *Config) setFirstKey(ctx context.Context, st *store.Store) error {
	if c.APIKey != "" {
		return st.SetFirstKey(ctx, c.APIKey, true)
	}
	key, err := c.keep(apiKeyFile, func() (string, error) { return manage.NewKeyText(), nil })
	if err != nil {
		return err
	}
	if len(key) < minKeyLength {
		return fmt.Errorf("%s holds no key of %d characters or more; delete it to get a new one", c.path(apiKeyFile), minKeyLength)
	}
	return st.SetFirstKey(ctx, key, false)
}
