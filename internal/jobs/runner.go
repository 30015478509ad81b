// Package jobs runs the changes that are too big for one transaction, a step at a time.
package jobs

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const pollEvery = 10 * time.Second

// Runner takes all running jobs forward in turn, so that a long one holds up no other.
type Runner struct {
	store *store.Store
	wake  routine.Signal
}

// New returns a runner.
func New(st *store.Store) *Runner { return &Runner{st, routine.NewSignal()} }

// Wake says that there may be a new job.
func (r *Runner) Wake() {
	r.wake.Raise()
}

// Run works until ctx ends. What it leaves is resumed at the next start.
func (r *Runner) Run(ctx context.Context) {
	failures := rate.Sometimes{Interval: pollEvery}
	for {
		busy, err := r.stepAll(ctx)
		wait := pollEvery
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			failures.Do(func() { slog.Warn("a job could not go on, and will try again", "error", err) })
			wait = time.Second
		}
		if busy {
			continue
		}
		select {
		case <-r.wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (r *Runner) stepAll(ctx context.Context) (busy bool, failure error) {
	for after := webhook.Stamp(0); ; {
		running, err := r.store.RunningJobs(ctx, after)
		if err != nil || len(running) == 0 {
			return busy, errors.Join(failure, err)
		}
		for _, job := range running {
			if err := r.store.StepJob(ctx, job); err != nil {
				failure = err
			} else {
				busy = true
			}
			after = job.ID.Stamp
		}
	}
}
