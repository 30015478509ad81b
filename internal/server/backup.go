package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/doorbellhq/doorbell/internal/store"
)

// keySuffix makes the name of a backup's key file.
const keySuffix = ".key"

// BackedUp says what [Storage.Backup] did.
type BackedUp struct {
	Size Bytes
	// KeyFile is where the encryption key is, and empty if it is not in a file that we know.
	KeyFile string
}

// Backup copies the SQLite database into a new file, beside a running server or not.
func (s *Storage) Backup(ctx context.Context, to string, withKey bool) (done BackedUp, _ error) {
	if err := s.settle(); err != nil {
		return done, err
	}
	switch _, err := os.Lstat(to); {
	case s.Database != "":
		return done, errors.New("PostgreSQL is backed up with its own tools, such as pg_dump; after restoring it, run doorbell restore --database")
	case !s.hasFile():
		return done, fmt.Errorf("%s holds no database; give the server's --data", s.Data)
	case err == nil:
		return done, fmt.Errorf("%s exists; give the name of a new file", to)
	}
	key, err := os.ReadFile(s.path(encryptionKeyFile))
	if s.EncryptionKey != "" {
		key, err = []byte(s.EncryptionKey+"\n"), nil
	} else if err == nil {
		done.KeyFile = s.absolute(encryptionKeyFile)
	}
	if withKey {
		if err != nil {
			return done, fmt.Errorf("--with-key needs --encryption-key, since the data directory has none: %w", err)
		}
		// A file from before a rotation would give a backup that nothing opens.
		if err := s.checkKey(ctx); err != nil {
			return done, err
		}
		done.KeyFile = to + keySuffix
		if err := writeWhole(done.KeyFile, func(file *os.File) error { _, err := file.Write(key); return err }); err != nil {
			return done, err
		}
	}
	if err := writeWhole(to, func(file *os.File) error { return store.Backup(ctx, s.path(databaseFile), file.Name()) }); err != nil {
		return done, err
	}
	info, err := os.Stat(to)
	if err == nil {
		done.Size = Bytes(info.Size())
	}
	return done, err
}

func (s *Storage) checkKey(ctx context.Context) error {
	key, err := s.encryptionKey()
	if err != nil {
		return err
	}
	return store.CheckKey(ctx, s.path(databaseFile), key)
}

// Restored says what [Storage.Restore] did.
type Restored struct {
	From     string // when the backup was made, if it says
	SetAside string // where the database that was there has gone
	HasKey   bool   // the data directory holds the encryption key
}

// Restore puts a backup into the data directory. With PostgreSQL, which has been restored already, there is no file.
func (s *Storage) Restore(ctx context.Context, backup string, replace bool) (done Restored, _ error) {
	if (backup == "") != (s.Database != "") {
		return done, errors.New("give either a file from doorbell backup, or --database once PostgreSQL's own tools have restored it")
	}
	if backup == "" {
		return done, s.markRestored(ctx)
	}
	if hasLog(backup) {
		return done, fmt.Errorf("%[1]s is not whole without %[1]s-wal; run doorbell backup with their folder as --data, and restore what that writes", backup)
	}
	unlock, err := s.lock()
	if errors.Is(err, errInUse) {
		return done, fmt.Errorf("%w %s; stop it first", errInUse, s.Data)
	} else if err != nil {
		return done, err
	}
	defer func() { _ = unlock() }()
	if s.hasFile() && !replace {
		return done, fmt.Errorf("%s holds a database; give another --data, or --replace to set it aside", s.Data)
	}
	// All is done on a copy, so a failure leaves both the backup and the directory as they were.
	staged := Storage{Data: filepath.Join(s.path(restoringFolder), newFolder)}
	defer func() { _ = os.RemoveAll(s.path(restoringFolder)) }()
	if err := staged.copyIn(backup); err != nil {
		return done, err
	}
	if done.From, err = store.CheckBackup(ctx, staged.path(databaseFile)); err != nil {
		return done, fmt.Errorf("%s: %w", backup, err)
	}
	keyFile, err := staged.findKey(ctx, s.EncryptionKey, s.path(encryptionKeyFile), backup+keySuffix)
	if err == nil {
		_, err = store.Migrate(ctx, store.Config{Path: staged.path(databaseFile)})
	}
	if err == nil {
		err = staged.markRestored(ctx)
	}
	if err != nil {
		return done, err
	}
	if done.HasKey = keyFile != ""; keyFile == backup+keySuffix {
		if _, err := staged.keep(encryptionKeyFile, func() (string, error) { return staged.EncryptionKey, nil }); err != nil {
			return done, err
		}
	}
	done.SetAside, err = s.takeOver()
	return done, err
}

// hasLog reports whether a SQLite file's last commits lie beside it.
func hasLog(database string) bool {
	log, err := os.Stat(database + "-wal")
	return err == nil && log.Size() > 0
}

func (s *Storage) copyIn(backup string) error {
	from, err := os.Open(backup)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	if err := errors.Join(os.RemoveAll(s.Data), os.MkdirAll(s.Data, 0o700)); err != nil {
		return err
	}
	return writeWhole(s.path(databaseFile), func(file *os.File) error { _, err := io.Copy(file, from); return err })
}

// findKey takes the key that is given, or else the first of the files that opens the database, whose name it returns.
func (s *Storage) findKey(ctx context.Context, given string, files ...string) (file string, err error) {
	if s.EncryptionKey = given; given != "" {
		return "", s.checkKey(ctx)
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if s.EncryptionKey = strings.TrimSpace(string(text)); s.EncryptionKey != "" && s.checkKey(ctx) == nil {
			return file, nil
		}
	}
	return "", fmt.Errorf("the backup's encryption key is in neither %s; give it as --encryption-key", strings.Join(files, " nor "))
}

func (s *Storage) markRestored(ctx context.Context) error {
	st, err := s.Visit(ctx)
	if err != nil {
		return err
	}
	return errors.Join(st.Restored(ctx), st.Close(ctx))
}
