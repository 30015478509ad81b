package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"
)

// ErrIsBackup means that a server was started on a backup itself.
var ErrIsBackup = errors.New("this is a backup, and serving from it would reuse sequence numbers; use doorbell restore")

// Backup writes a SQLite database as of one moment into a file that is empty. It only reads the
// original, whatever its version, and holds up no writer.
func Backup(ctx context.Context, path, to string) error {
	at := time.Now().UTC().Format(time.RFC3339)
	if err := onFile(ctx, path, "VACUUM INTO ?", to); err != nil {
		return RefuseIfFull(err)
	}
	return onFile(ctx, to, "INSERT INTO installation (name, value) VALUES ('backup', ?) ON CONFLICT DO NOTHING", []byte(at))
}

func onFile(ctx context.Context, path, statement string, args ...any) error {
	db := sqlitePool(path, "")
	_, err := db.ExecContext(ctx, statement, args...)
	return errors.Join(err, db.Close())
}

// CheckBackup reads a whole SQLite file for damage, and returns when it was backed up, if it says.
func CheckBackup(ctx context.Context, path string) (at string, _ error) {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return "", errors.Join(err, errors.New("it is empty"))
	}
	db := sqlitePool(path, "")
	defer func() { _ = db.Close() }()
	var verdict string
	err := db.QueryRowContext(ctx, "SELECT quick_check, coalesce((SELECT value FROM installation WHERE name = 'backup'), '') FROM pragma_quick_check").Scan(&verdict, &at)
	if err == nil && verdict != "ok" {
		err = errors.New(verdict)
	}
	if err != nil {
		return "", fmt.Errorf("it is damaged, or no Doorbell database: %w", err)
	}
	return at, nil
}

func refuseBackup(q querier) error {
	_, err := one(q, stmt("SELECT value FROM installation WHERE name = 'backup'"), scalar[[]byte])
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err == nil {
		return ErrIsBackup
	}
	return err
}
