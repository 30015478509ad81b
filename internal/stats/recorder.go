// Package stats sums what happens for the charts, so that no page reads history.
// A crash costs the charts their last few seconds.
package stats

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	flushEvery  = 5 * time.Second
	flushStep   = 250 // sums in one transaction
	lastFlush   = time.Second
	forgetEvery = 10 * time.Minute
	finestSpan  = 10 * time.Second // kept for the whole installation only
)

// kept is how long the rollups of each span are needed.
var kept = map[time.Duration]time.Duration{finestSpan: time.Hour, time.Minute: 3 * time.Hour, time.Hour: 8 * webhook.Day}

// Recorder is safe for concurrent use.
type Recorder struct {
	store *store.Store
	open  func() int

	sample atomic.Pointer[Sample]

	mu   sync.Mutex
	sums map[store.Bucket]store.Rollup // in the finest span
}

// New returns a recorder. open returns how many requests are open.
func New(st *store.Store, open func() int) *Recorder {
	r := &Recorder{store: st, open: open, sums: map[store.Bucket]store.Rollup{}}
	r.sample.Store(&Sample{})
	return r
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
	forgot := time.Now()
	routine.Repeat(ctx, flushEvery, "the charts will have a gap", func(ctx context.Context, now time.Time) error {
		err := r.Flush(ctx)
		if now.Sub(forgot) > forgetEvery {
			for span, life := range kept {
				forgot, err = now, errors.Join(err, r.store.ForgetRollups(ctx, span, now.Add(-life)))
			}
		}
		return err
	})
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
	err := r.resample(ctx)
	open, backlog := r.open(), r.Sample().Waiting
	r.mu.Lock()
	if backlog > 0 || open > 0 {
		add(r.sums, bucketAt(time.Now(), finestSpan, webhook.ID{}), store.Rollup{Backlog: backlog, Open: int64(open)})
	}
	r.mu.Unlock()
	return errors.Join(err, r.storeSums(ctx))
}

func (r *Recorder) storeSums(ctx context.Context) error {
	r.mu.Lock()
	fine := r.sums
	r.sums = map[store.Bucket]store.Rollup{}
	r.mu.Unlock()

	byEndpoint := func(a, b store.Bucket) int { return cmp.Compare(a.Endpoint.Stamp, b.Endpoint.Stamp) }
	for step := range slices.Chunk(slices.SortedFunc(maps.Keys(fine), byEndpoint), flushStep) {
		sums := map[store.Bucket]store.Rollup{}
		for _, b := range step {
			for span := range kept {
				if span > finestSpan || b.Endpoint.IsZero() {
					add(sums, bucketAt(time.UnixMilli(b.Start), span, b.Endpoint), fine[b])
				}
			}
		}
		if err := r.store.AddRollups(ctx, sums); err != nil {
			return err
		}
	}
	return nil
}
