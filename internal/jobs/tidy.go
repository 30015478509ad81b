package jobs

import (
	"context"
	"log/slog"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
)

// Tidy removes old idempotency keys, and history older than retention (zero keeps it), until ctx ends.
func Tidy(ctx context.Context, st *store.Store, retention time.Duration, archive store.Archiver) {
	every := time.Minute
	if retention > 0 {
		every = min(max(retention/20, 100*time.Millisecond), every)
	}
	for failing := false; ctx.Err() == nil; {
		err := st.ForgetIdempotencyKeys(ctx, time.Now())
		if err == nil && retention > 0 {
			err = st.Purge(ctx, time.Now().Add(-retention), archive)
		}
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot remove old history, and will try again", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(every):
		case <-ctx.Done():
		}
	}
}
