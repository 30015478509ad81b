package store

import (
	"context"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Stamps never go back, so after a clock was ahead they stay in the future and say nothing of an
// event's age. Retention then goes by sightings: what the newest stamp was, and how long ago.

const (
	// farAhead is beyond any skew between nodes. Less only delays retention by as much.
	farAhead = time.Hour
	// keepUpEvery is also how much later than a sighting a node may still draw a stamp below it.
	keepUpEvery = time.Minute
)

// sighting's age is the time for which retention has run since, which no clock can make jump.
type sighting struct {
	Stamp webhook.Stamp    `json:"stamp"`
	Age   webhook.Duration `json:"age"`
}

// stampAhead returns the newest event's stamp if it is far ahead of now, and else zero.
func (s *Store) stampAhead(ctx context.Context, now time.Time) (webhook.Stamp, error) {
	const newest = "SELECT coalesce(max(id), 0) FROM events WHERE id > ?"
	return one(s.db.reader(ctx), stmt(newest, webhook.StampAt(now.Add(farAhead))), scalar[webhook.Stamp])
}

// KeepUp has this node's stamps follow those of others that are far ahead, until ctx ends.
// So a sighting holds for all nodes.
func (s *Store) KeepUp(ctx context.Context) {
	routine.Repeat(ctx, keepUpEvery, "cannot read the newest event, and will try again", func(ctx context.Context, now time.Time) error {
		newest, err := s.stampAhead(ctx, now)
		s.stamps.Next(now, newest)
		return err
	})
}

// retireAhead removes the events and idempotency keys that are stamped in the future, and old.
func (u *Upkeep) retireAhead(ctx context.Context, now time.Time) error {
	s := u.store
	seen, err := u.sight(ctx, now)
	if err != nil || len(seen) == 0 {
		return err
	}
	olderThan := func(age time.Duration) stretch {
		old := stretch{after: webhook.StampAt(now)}
		for _, at := range seen {
			if at.Age.Std() > age+keepUpEvery {
				old.last = at.Stamp
			}
		}
		return old
	}
	if _, err := s.thin(ctx, olderThan(u.retention), math.MaxInt, u.archive, s.write); err != nil {
		return err
	}
	return s.forgetIdempotencyKeys(ctx, olderThan(webhook.IdempotencyWindow))
}

func (s *Store) sightings(ctx context.Context) (seen []sighting, _ error) {
	text, err := readSetting(s.db.reader(ctx), "sightings")
	if err == nil && text != "" {
		err = json.Unmarshal([]byte(text), &seen)
	}
	return seen, err
}

// sight brings the stored sightings up to date, and returns them oldest first.
func (u *Upkeep) sight(ctx context.Context, now time.Time) (seen []sighting, _ error) {
	s, since := u.store, u.sighted
	newest, err := s.stampAhead(ctx, now)
	if err != nil {
		return nil, err
	}
	seen, err = s.sightings(ctx)
	if u.sighted = now; err != nil {
		return nil, err
	}
	for i := 0; i < len(seen) && !since.IsZero(); i++ {
		seen[i].Age += webhook.Duration(now.Sub(since))
	}
	longest := max(u.retention, webhook.IdempotencyWindow) + keepUpEvery
	for len(seen) > 0 && seen[0].Stamp < webhook.StampAt(now) || len(seen) > 1 && seen[1].Age.Std() > longest {
		seen = seen[1:]
	}
	gap := max(u.retention/slicesPerRetention, 10*keepUpEvery)
	if last := len(seen) - 1; newest != 0 && (last < 0 || newest > seen[last].Stamp && seen[last].Age.Std() >= gap) {
		seen = append(seen, sighting{Stamp: newest})
	}
	if len(seen) == 0 {
		return nil, nil
	}
	stored, err := json.Marshal(seen)
	if err != nil {
		return nil, err
	}
	return seen, s.write(ctx, func(c *change) error { return c.putSetting("sightings", string(stored)) })
}
