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
func Tidy(ctx context.Context, st *store.Store, retention time.Duration, archive store.Archiver) {
	upkeep, every := st.NewUpkeep(retention, archive), time.Minute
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
	routine.Repeat(ctx, every, "cannot remove old history, and will try again", upkeep.Retire)
}
