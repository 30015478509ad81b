package store

import (
	"context"
	"errors"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

var errDiskFull = webhook.Refuse(webhook.CodeDiskFull, "", "the database's disk is full, or takes no more writes; try again later")

// RefuseIfFull turns the error of a write that found no room into a refusal, and returns any other as it is.
func RefuseIfFull(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		// SQLite reports a quota, or a limit on the size of files, as a failed write.
		if code := failure.Code(); code == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR_WRITE || code == sqlite3.SQLITE_IOERR_SHMSIZE {
			return errDiskFull
		}
	} else if err != nil && sqlState(err) == "53100" {
		return errDiskFull
	}
	return err
}

// ReusableBytes returns how much of the SQLite file is free pages, which are filled before it grows.
func (s *Store) ReusableBytes(ctx context.Context) (uint64, error) {
	return one(s.db.reader(ctx), stmt("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"), scalar[uint64])
}
