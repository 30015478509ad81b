// Package stats sums what happens for the charts, so that no page reads history.
// A crash costs the charts their last few seconds.
package stats

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	flushEvery  = 5 * time.Second
	lastFlush   = time.Second
	forgetEvery = 10 * time.Minute
	finestSpan  = 10 * time.Second // kept for the whole installation only
	maxBacklogs = 10
	// countingShare keeps the counting of a huge queue to a small part of one core.
	countingShare = 50
)

// kept is how long the rollups of each span are needed.
var kept = map[time.Duration]time.Duration{finestSpan: time.Hour, time.Minute: 3 * time.Hour, time.Hour: 8 * webhook.Day}

// Recorder is safe for concurrent use.
type Recorder struct {
	store *store.Store
	open  func() int

	mu        sync.Mutex
	sums      map[store.Bucket]store.Rollup // in the finest span
	backlogs  []store.Backlogged
	backlog   int64
	nextCount time.Time
}

// New returns a recorder. open returns how many requests are open.
func New(st *store.Store, open func() int) *Recorder {
	return &Recorder{store: st, open: open, sums: map[store.Bucket]store.Rollup{}}
}

func bucketAt(t time.Time, span time.Duration, endpoint webhook.ID) store.Bucket {
	return store.Bucket{Span: span, Start: t.Truncate(span).UnixMilli(), Endpoint: endpoint}
}

func add(sums map[store.Bucket]store.Rollup, b store.Bucket, r store.Rollup) {
	r.Add(sums[b])
	sums[b] = r
}

// Apply is the store's listener.
func (r *Recorder) Apply(changes *store.Changes) {
	if len(changes.Published)+len(changes.Settled) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now, total := bucketAt(time.Now(), finestSpan, webhook.ID{}), store.Rollup{Published: int64(len(changes.Published))}
	for _, outcome := range changes.Settled {
		if outcome.Attempt.Trigger == webhook.TriggerTest {
			continue
		}
		one, own := store.Rollup{Failed: 1, Duration: outcome.Attempt.Duration}, now
		if outcome.Attempt.Verdict == webhook.Accepted {
			one.Succeeded, one.Failed = 1, 0
		}
		own.Endpoint = outcome.Delivery.Endpoint
		add(r.sums, own, one)
		total.Add(one)
	}
	add(r.sums, now, total)
}

// Run stores the sums until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	for forgot, failing := time.Now(), false; ctx.Err() == nil; {
		err := r.Flush(ctx)
		if now := time.Now(); now.Sub(forgot) > forgetEvery {
			for span, life := range kept {
				forgot, err = now, errors.Join(err, r.store.ForgetRollups(ctx, span, now.Add(-life)))
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("the charts will have a gap", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(flushEvery):
		case <-ctx.Done():
		}
	}
	r.flushLast(ctx)
}

// flushLast keeps a restart out of the charts, but lets no stuck database hold up the stop.
func (r *Recorder) flushLast(ctx context.Context) {
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), lastFlush)
	go func() {
		defer done()
		if err := r.storeSums(ctx); err != nil {
			slog.Warn("the charts will have a gap", "error", err)
		}
	}()
	<-ctx.Done()
}

// Flush samples the backlog and the open requests, and stores what has been summed.
func (r *Recorder) Flush(ctx context.Context) error {
	err := r.countBacklog(ctx)
	open := r.open()
	r.mu.Lock()
	if r.backlog > 0 || open > 0 {
		add(r.sums, bucketAt(time.Now(), finestSpan, webhook.ID{}), store.Rollup{Backlog: r.backlog, Open: int64(open)})
	}
	r.mu.Unlock()
	return errors.Join(err, r.storeSums(ctx))
}

func (r *Recorder) storeSums(ctx context.Context) error {
	r.mu.Lock()
	fine := r.sums
	r.sums = map[store.Bucket]store.Rollup{}
	r.mu.Unlock()

	sums := make(map[store.Bucket]store.Rollup, 2*len(fine))
	for b, sum := range fine {
		for span := range kept {
			if span > finestSpan || b.Endpoint.IsZero() {
				add(sums, bucketAt(time.UnixMilli(b.Start), span, b.Endpoint), sum)
			}
		}
	}
	return r.store.AddRollups(ctx, sums)
}

func (r *Recorder) countBacklog(ctx context.Context) error {
	start := time.Now()
	r.mu.Lock()
	early := start.Before(r.nextCount)
	r.mu.Unlock()
	if early {
		return nil
	}
	backlogs, err := r.store.Backlogs(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nextCount = start.Add(countingShare * time.Since(start)); err != nil {
		return err
	}
	r.backlog, r.backlogs = 0, append([]store.Backlogged(nil), backlogs[:min(len(backlogs), maxBacklogs)]...)
	for _, b := range backlogs {
		r.backlog += b.Waiting
	}
	return nil
}

// Backlog returns how many deliveries waited at the last count, and where most did.
func (r *Recorder) Backlog() (total int64, largest []store.Backlogged) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.backlog, r.backlogs
}
