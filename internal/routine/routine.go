// Package routine is what all background work is made of: waiting, waking and repeating.
package routine

import (
	"context"
	"log/slog"
	"time"
)

// Sleep returns early, with the cause, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Pause is [Sleep] for a caller that looks at ctx by itself.
func Pause(ctx context.Context, d time.Duration) { _ = Sleep(ctx, d) }

// Signal wakes whoever receives from it, once for however many times it was raised.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait reports whether the signal was raised before ctx ended.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// Repeat works, with a pause between rounds, until ctx ends. It warns once of each run of failures.
func Repeat(ctx context.Context, pause time.Duration, warning string, work func(context.Context, time.Time) error) {
	for failing := false; ctx.Err() == nil; Pause(ctx, pause) {
		err := work(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn(warning, "error", err)
		}
		failing = err != nil
	}
}
