package store

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// keptPerRound is how many of the events that had to stay one round looks at again.
const keptPerRound = 10 * stepRows

// Upkeep is the routine that keeps storage level. Its two methods may run beside each other.
type Upkeep struct {
	store     *Store
	retention time.Duration // zero keeps history
	archive   Archiver

	passed    webhook.Stamp // the events up to here are gone, or had to stay
	revisited webhook.Stamp // how far the present pass over those has come
	sighted   time.Time     // when the sightings were last brought up to date
	horizon   string        // PostgreSQL's oldest transaction at the last look
}

// NewUpkeep returns the upkeep for a retention.
func (s *Store) NewUpkeep(retention time.Duration, archive Archiver) *Upkeep {
	return &Upkeep{store: s, retention: retention, archive: archive}
}

// SetArchive changes the archive, between two calls of [Upkeep.Retire].
func (u *Upkeep) SetArchive(archive Archiver) { u.archive = archive }

// Retire is Purge as a routine: it waits until it can drop a slice whole, or give the archive a fair piece.
func (u *Upkeep) Retire(ctx context.Context, now time.Time) error {
	if u.retention == 0 {
		return nil
	}
	// It comes first, since a sighting counts as made now and the rest can take hours.
	if err := u.retireAhead(ctx, now); err != nil {
		return err
	}
	s, before := u.store, now.Add(-u.retention)
	limit := webhook.StampAt(before)
	next, err := s.dropSlices(ctx, limit, u.archive)
	if err != nil {
		return err
	}
	whole := next != nil && next.high <= limit // but in use
	if u.archive != nil {
		limit = webhook.StampAt(before.Truncate(min(u.retention/slicesPerRetention, time.Hour)))
	}
	// One that was made for a much longer retention is not waited for.
	if whole || next != nil && next.width() <= 2*sliceWidth(u.retention) {
		limit = min(limit, next.low)
	}
	u.passed = min(u.passed, limit-1) // the clock may have been ahead
	if u.revisited, err = s.thin(ctx, stretch{u.revisited, u.passed}, keptPerRound, u.archive, s.write); err != nil {
		return err
	}
	if u.revisited >= u.passed {
		u.revisited = 0
	}
	if u.passed, err = s.thin(ctx, stretch{u.passed, limit - 1}, math.MaxInt, u.archive, s.write); err != nil {
		return err
	}
	return s.purgeJobs(ctx, before)
}

// Tend makes PostgreSQL's slices ahead of time, and clears the busy tables
// of dead rows. It is quick, and is to be called every few seconds.
func (u *Upkeep) Tend(ctx context.Context, now time.Time) error {
	pg, needed := u.store.db.(*postgresEngine)
	if !needed {
		return nil
	}
	return errors.Join(unlessInUse(pg.sliceAhead(ctx, now, u.retention)), u.clearDeadRows(ctx, pg))
}
