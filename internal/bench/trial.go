package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

// trial is one run of a script against one target.
type trial struct {
	*Command
	name  string
	id    string // keeps its accounts and database apart from any others
	abort context.CancelCauseFunc

	api      *client
	child    *process     // nil with --url
	peer     *process     // a second node, if there is one
	storage  storage      // nil with --url, and for the relay
	security *receiverTLS // nil for plain HTTP
	readyIn  time.Duration
	// keepEndpoints leaves them on the server at --url.
	keepEndpoints bool

	fleets   []*fleet
	figures  figures
	lists    []listTiming
	pages    []listTiming
	series   []point
	cleanups []func() error
}

// script is what a scenario does to a target.
type script func(ctx context.Context, t *trial) error

func (c *Command) runTrial(ctx context.Context, name string, start target, play script) (result, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	t := &trial{Command: c, name: name, id: strings.ToLower(rand.Text()[:8]), abort: abort, figures: figures{}}

	err := start(ctx, t)
	if err == nil {
		err = play(ctx, t)
	}
	if err == nil {
		err = t.conclude(ctx)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx) // a crash or an interrupt explains whatever else failed
	}
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, cleanup())
	}
	for _, f := range t.fleets {
		f.close()
	}
	return result{Name: name, Figures: t.figures, Lists: t.lists, Pages: t.pages, Series: t.series}, err
}

// afterwards adds a cleanup. They run last to first, however the trial ends.
func (t *trial) afterwards(cleanup func() error) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) showProgress(activity string, total int64, done func() int64) (stop func()) {
	return showProgress(t.name+": "+activity, total, done)
}

func (t *trial) wait(ctx context.Context, activity string, d time.Duration) error {
	start := clock()
	defer t.showProgress(activity, int64(d), func() int64 { return int64(clock() - start) })()
	return routine.Sleep(ctx, d)
}

// publishAll runs a load that has a total.
func (t *trial) publishAll(ctx context.Context, activity string, l load) error {
	before := t.totals().events
	defer t.showProgress(activity, int64(l.total), func() int64 { return t.totals().events - before })()
	return l.run(ctx, t.api)
}

// drain waits for the deliveries that f is owed, and returns how many never came.
func (t *trial) drain(ctx context.Context, f *fleet) (missing int64, err error) {
	before := f.delivered.Load()
	defer t.showProgress("waiting for deliveries", f.outstanding(), func() int64 { return f.delivered.Load() - before })()
	return awaitZero(ctx, t.Patience+time.Duration(f.delay.Load()), f.outstanding)
}

// prove gives each endpoint a success, since the server holds back at URLs
// that never had one.
func (t *trial) prove(ctx context.Context, f *fleet) error {
	once := load{accounts: f.accounts, total: len(f.accounts), producers: setupConcurrency, batch: 1}
	if err := t.publishAll(ctx, "reaching each endpoint", once); err != nil {
		return err
	}
	missing, err := t.drain(ctx, f)
	if err == nil && missing > 0 {
		err = fmt.Errorf("%s: %d of %d endpoints never got their first event", t.name, missing, len(f.endpoints))
	}
	return err
}

// conclude waits for what is still on its way, and records the totals.
func (t *trial) conclude(ctx context.Context) error {
	for _, f := range t.fleets {
		if err := t.settle(ctx, f); err != nil {
			return err
		}
	}
	if used, ok := t.usage(); ok {
		t.figures[peakMemory] = used.peakRSSKiB / 1024
	}
	// Count after the server has stopped: until then it can send a repeat,
	// and SQLite's log holds pages twice.
	if t.child != nil {
		if err := t.stopChild(); err != nil {
			return err
		}
	}
	for _, f := range t.fleets {
		t.recordTotals(f)
	}
	if retired := t.series != nil; retired || t.storage == nil || t.figures[eventCount] == 0 {
		return nil
	}
	size, err := t.storage.size(ctx)
	t.figures[diskPerEvent] = float64(size) / t.figures[eventCount]
	return err
}

func (t *trial) settle(ctx context.Context, f *fleet) error {
	if f.hanging.Load() {
		t.figures[hangingCount] += float64(f.outstanding())
		return nil
	}
	missing, err := t.drain(ctx, f)
	t.figures[lostCount] += float64(missing)
	return err
}

func (t *trial) recordTotals(f *fleet) {
	t.figures[eventCount] += float64(f.acknowledged.Load())
	t.figures[deliveryCount] += float64(f.delivered.Load())
	t.figures[repeatedCount] += float64(f.repeated.Load())
	t.figures[refusedCount] += float64(f.refused.Load())
	if invalid := f.invalid.Load(); invalid > 0 || t.Verify {
		t.figures[invalidCount] += float64(invalid)
	}
	for figure, q := range f.quantiles {
		if latency, ok := f.latency.quantile(q); ok {
			t.figures[figure] = milliseconds(latency)
		}
	}
}
