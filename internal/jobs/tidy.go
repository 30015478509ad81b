package jobs

import (
	"context"
	"log/slog"
	"sync"
	"time"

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
	tending.Go(func() { repeat(ctx, tendEvery, "cannot tend the tables, and will try again", upkeep.Tend) })
	tending.Go(func() {
		repeat(ctx, every, "cannot remove old idempotency keys, and will try again", st.ForgetIdempotencyKeys)
	})
	repeat(ctx, every, "cannot remove old history, and will try again", upkeep.Retire)
}

// repeat warns once of each run of failures.
func repeat(ctx context.Context, every time.Duration, warning string, work func(context.Context, time.Time) error) {
	for failing := false; ctx.Err() == nil; {
		err := work(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn(warning, "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(every):
		case <-ctx.Done():
		}
	}
}
