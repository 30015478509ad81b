package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

// maxSequenceRate is more numbers than an endpoint can draw in a millisecond. A restored
// endpoint goes on from that many for each one of its age, and so above any that it has drawn, in
// whatever history was lost.
const maxSequenceRate = 100

var errNodesRun = fmt.Errorf("nodes are running on this database; stop them, and wait %s after a kill", LeaseLife)

// A table gets a new object id when a dump is loaded, and keeps it through a failover, a rewrite and pg_upgrade.
const (
	tableIdentity = "convert_to('installation'::regclass::oid::text, 'UTF8')"
	noteIdentity  = "INSERT INTO installation (name, value) VALUES ('identity', " + tableIdentity + ") ON CONFLICT (name) DO "
	renewIdentity = noteIdentity + "UPDATE SET value = excluded.value"
)

// Restored makes a database that has gone back in time fit to serve: sending is paused, and no sequence number will be used again.
func (s *Store) Restored(ctx context.Context) error { return s.db.transactApart(ctx, s.markRestored) }

func (s *Store) markRestored(t tx) error {
	if s.Shareable() {
		if running, err := othersRun(t); err != nil {
			return err
		} else if running {
			return errNodesRun
		}
		_, _ = t.exec(renewIdentity)
	}
	const floor = "(? - endpoint / 65536) * ?"
	now := time.Now().UnixMilli()
	_, _ = t.exec("UPDATE lanes SET sequence = "+floor+" WHERE sequence < "+floor, now, maxSequenceRate, now, maxSequenceRate)
	_, _ = t.exec("DELETE FROM installation WHERE name = 'backup'")
	return (&change{tx: t}).putSetting("paused", "true") // which returns any earlier error too
}

// noticeRestore does what [Store.Restored] does, if PostgreSQL's tables have come out of a dump since the last start.
func (s *Store) noticeRestore(ctx context.Context) error {
	if !s.Shareable() {
		return nil
	}
	for waited := false; ; waited = true {
		var same bool
		err := s.db.transactApart(ctx, func(t tx) (err error) {
			_, _ = t.exec(noteIdentity + "NOTHING")
			// Of the nodes that start together, the lock lets one act.
			same, err = one(t, stmt("SELECT value = "+tableIdentity+" FROM installation WHERE name = 'identity' FOR UPDATE"), scalar[bool])
			if err != nil || same {
				return err
			}
			if err = s.markRestored(t); waited && errors.Is(err, errNodesRun) {
				// They have moved here without a stop, as by logical replication.
				same = true
				_, err = t.exec(renewIdentity)
			}
			return err
		})
		if err == nil && !same {
			slog.Warn("the database has been loaded from a dump, so sending is paused and sequence numbers have jumped ahead; resume with POST /v1/sending/resume")
		}
		if !errors.Is(err, errNodesRun) {
			return err
		}
		routine.Pause(ctx, LeaseLife) // a dump holds the leases of its moment
	}
}
