package jobs

import (
	"context"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
)

const tendEvery = 2 * time.Second

// Tidy removes old idempotency keys, and history older than retention (zero keeps it), until ctx ends.
// Before each round it asks findArchive, which returns nil for none.
func Tidy(ctx context.Context, st *store.Store, retention time.Duration, findArchive func(context.Context) (store.Archiver, error)) {
	upkeep, every := st.NewUpkeep(retention, nil), time.Minute
	if retention > 0 {
		every = min(max(retention/40, 100*time.Millisecond), every)
	}
	// These cannot wait for an archive, which may take hours.
	var tending sync.WaitGroup
	defer tending.Wait()
	tending.Go(func() { routine.Repeat(ctx, tendEvery, "cannot tend the tables, and will try again", upkeep.Tend) })
	tending.Go(func() {
		routine.Repeat(ctx, every, "cannot remove old idempotency keys, and will try again", st.ForgetIdempotencyKeys)
	})
	routine.Repeat(ctx, every, "cannot remove old history, and will try again", func(ctx context.Context, now time.Time) error {
		archive, err := findArchive(ctx)
		if err != nil {
			return err
		}
		upkeep.SetArchive(archive)
		return upkeep.Retire(ctx, now)
	})
}
