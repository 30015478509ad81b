// Package store keeps all that Doorbell knows, in SQLite or PostgreSQL.
//
// Every write goes through the writer, which commits all that waits together
// and then tells a [Listener] what changed.
//
// A file's prefix says what it is about:
//
//	write_      the way of an event and its outcomes; begin with write_publish.go
//	db_         what differs between the two databases, and migrations
//	list_       reading history
//	job_        big changes, in small steps
//	retention_  removing and archiving history, and giving space back
//	cluster_    leases, and news of other nodes
//	move_       backup, restore, and copying to PostgreSQL
//
// The other files are named after their tables.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	writeTimeout = 5 * time.Second
	readTimeout  = 10 * time.Second
)

// Config says where the database is.
type Config struct {
	Path          string // of the SQLite file
	URL           string // of PostgreSQL, in place of SQLite
	EncryptionKey []byte
	// PreviousKey, if the database is still under it, is rotated out.
	PreviousKey []byte
	// Ladder is the retry schedule of endpoints without their own.
	Ladder []webhook.Duration
	// Visiting is for a command that works beside a running server, and so leaves an older schema as it is.
	Visiting bool
}

// Store is safe for concurrent use.
type Store struct {
	db       engine
	vault    *vault
	ladder   []webhook.Duration
	stamps   webhook.Stamper
	accounts accountCache
	writer   *writer

	postgres   *postgresEngine // db, or nil on SQLite
	node       webhook.Stamp   // zero for a visitor
	membership atomic.Pointer[membership]
}

// Open migrates the database and starts the writer.
func Open(ctx context.Context, config Config) (*Store, error) {
	s := &Store{ladder: config.Ladder}
	s.SetLease(&webhook.Lease{}, &Roster{})
	var err error
	if config.URL != "" {
		s.postgres, err = openPostgres(ctx, config.URL, config.Visiting)
		s.db = s.postgres
	} else {
		s.db, err = openSQLite(ctx, config.Path, config.Visiting)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the database: %w", RefuseIfFull(err))
	}
	if s.vault, err = openVault(ctx, s.db, config); err == nil {
		err = s.resumeStamps(ctx)
	}
	if err != nil {
		return nil, errors.Join(RefuseIfFull(err), s.db.close())
	}
	if s.writer = startWriter(s); config.Visiting {
		return s, nil
	}
	if err := refuseBackup(s.db.reader(ctx)); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	if err := s.noticeRestore(ctx); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	// The store's own stamps go on from the newest stored one, and so may be the same on two nodes.
	s.node = new(webhook.Stamper).Next(time.Now(), 0)
	if err := s.finishRotation(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("rotating the encryption key: %w", err), s.Close(ctx))
	}
	return s, nil
}

// resumeStamps keeps ids unique when the clock was set back while we were stopped.
func (s *Store) resumeStamps(ctx context.Context) error {
	for _, table := range []string{"events", "attempts", "endpoints"} {
		last, err := one(s.db.reader(ctx), stmt("SELECT coalesce(max(id), 0) FROM "+table), scalar[webhook.Stamp])
		if err != nil {
			return err
		}
		s.stamps.Next(time.Now(), last)
	}
	// A sighting outlasts its events, and retention would take a new one below it for old.
	seen, err := s.sightings(ctx)
	if len(seen) > 0 {
		s.stamps.Next(time.Now(), seen[len(seen)-1].Stamp)
	}
	return err
}

// NewID returns an id that nothing else has.
func (s *Store) NewID(now time.Time, account webhook.AccountKey) webhook.ID {
	return webhook.ID{Stamp: s.stamps.Next(now, 0), Account: account}
}

// IDAfterEvents is NewID above all of an account's events, whatever the clocks of the nodes that took them.
func (s *Store) IDAfterEvents(ctx context.Context, account webhook.AccountKey) (webhook.ID, error) {
	last, err := s.LastEvent(ctx, account)
	return webhook.ID{Stamp: s.stamps.Next(time.Now(), last), Account: account}, err
}

// Check reports whether the database answers and takes writes.
func (s *Store) Check(ctx context.Context) error {
	if _, err := one(s.db.reader(ctx), stmt("SELECT count(*) FROM installation"), scalar[int64]); err != nil {
		return err
	}
	if s.writer.failing.Load() {
		return s.write(ctx, func(c *change) error { return c.putSetting("checked", time.Now().String()) })
	}
	return nil
}

// Close commits what waits, for as long as ctx allows, and closes the database.
func (s *Store) Close(ctx context.Context) error {
	err := s.writer.stop(ctx)
	if s.isNode() && s.leave() != nil {
		slog.Warn("the database could not be told of the stop, so this node's shards wait until its lease ends")
	}
	return errors.Join(err, s.db.close())
}

func (c *change) putSetting(name, value string) error {
	_, err := c.tx.exec("INSERT INTO installation (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value", name, []byte(value))
	return err
}

// Paused reports whether all sending is paused.
func (s *Store) Paused(ctx context.Context) (bool, error) { return readPaused(s.db.reader(ctx)) }

// PausedFor reports whether all sending is paused, or an account's.
func (s *Store) PausedFor(ctx context.Context, key webhook.AccountKey) (bool, error) {
	account, err := s.CurrentAccount(ctx, key)
	if err != nil || account.Paused {
		return err == nil, err
	}
	return s.Paused(ctx)
}

func readPaused(q querier) (bool, error) {
	n, err := one(q, stmt("SELECT count(*) FROM installation WHERE name = 'paused' AND value = ?", []byte("true")), scalar[int64])
	return n > 0, err
}

// SetPaused pauses or resumes all sending.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	return s.write(ctx, func(c *change) error {
		c.Paused = &paused
		return c.putSetting("paused", fmt.Sprint(paused))
	})
}
