// Package dispatch runs the lanes: it gives the policy in package lane a clock,
// the store and the sender.
package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	sweepEvery = time.Minute
	// lateCommit is how long after its answer was lost a commit may still land.
	lateCommit = 6 * time.Second
)

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	store  *store.Store
	sender *send.Sender

	mu        sync.Mutex
	scheduler *lane.Scheduler
	timer     *time.Timer
	timerAt   time.Time
	stopping  bool
	pauses    int // how many pauses and resumptions have been heard of

	ctx         context.Context
	cancel      context.CancelFunc
	flights     sync.WaitGroup
	background  sync.WaitGroup
	handOver    chan *lane.Flight // to an idle worker
	idleWorkers atomic.Int32
	reads       chores
	writes      chores
	uncertain   chan struct{}
}

// New returns a dispatcher that takes what [Dispatcher.Apply] hands it.
func New(ctx context.Context, config lane.Config, st *store.Store, sender *send.Sender) (*Dispatcher, error) {
	paused, err := st.Paused(ctx)
	if err != nil {
		return nil, err
	}
	d := &Dispatcher{store: st, sender: sender, handOver: make(chan *lane.Flight), uncertain: make(chan struct{}, 1)}
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.reads, d.writes = chores{ctx: d.ctx, workers: &d.background}, chores{ctx: d.ctx, workers: &d.background}
	d.scheduler = lane.New(config, effects{d})
	d.scheduler.Pause(time.Now(), paused)
	d.timer = time.AfterFunc(time.Hour, func() {
		d.with(func(now time.Time) {
			if d.timerAt = (time.Time{}); !d.stopping {
				d.scheduler.Tick(now)
			}
		})
	})
	return d, nil
}

// Start picks up what waits in the queue.
func (d *Dispatcher) Start() { d.background.Go(d.sweepAlways) }

// with runs fn as the scheduler's only caller.
func (d *Dispatcher) with(fn func(now time.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	fn(now)
	if next := d.scheduler.NextTick(); !d.stopping && !next.IsZero() && (d.timerAt.IsZero() || next.Before(d.timerAt)) {
		d.timerAt = next
		d.timer.Reset(next.Sub(now))
	}
}

// Apply is the store's listener.
func (d *Dispatcher) Apply(changes *store.Changes) {
	if changes.Uncertain {
		select {
		case d.uncertain <- struct{}{}:
		default:
		}
	}
	d.with(func(now time.Time) {
		if changes.Paused != nil && !d.stopping {
			d.pauses++
			d.scheduler.Pause(now, *changes.Paused)
		}
		for _, endpoint := range changes.Reread {
			d.scheduler.Reread(now, endpoint)
		}
		for _, account := range changes.Accounts {
			d.scheduler.Configure(now, account)
		}
		for _, outcome := range changes.Settled {
			d.scheduler.Settle(now, outcome)
		}
		for _, queued := range changes.Queued {
			d.scheduler.Offer(now, queued.Route, queued.Delivery)
		}
	})
}

// sweepAlways finds what no hand-off brought: at the start, after a commit
// whose answer was lost, and now and then in case.
func (d *Dispatcher) sweepAlways() {
	for wait := time.Duration(0); ; {
		select {
		case <-d.ctx.Done():
			return
		case <-time.After(wait):
			wait = sweepEvery
		case <-d.uncertain:
			wait = lateCommit
		}
		err := d.store.Sweep(d.ctx, func(route webhook.Route, positions []webhook.Position) {
			d.with(func(now time.Time) {
				for _, at := range positions {
					d.scheduler.Note(now, route, at)
				}
			})
			// A change that committed before the lane was open has not reached it.
			if account, err := d.store.CurrentAccount(d.ctx, route.Account.Key); err == nil {
				d.with(func(now time.Time) { d.scheduler.Configure(now, account) })
			}
		})
		if err = errors.Join(err, d.rereadPause()); err != nil && d.ctx.Err() == nil {
			slog.Warn("cannot read the queue", "error", err)
			wait = chorePause
		}
	}
}

// rereadPause catches up with a pause or resumption whose commit went unanswered.
func (d *Dispatcher) rereadPause() error {
	var heard int
	d.with(func(time.Time) { heard = d.pauses })
	paused, err := d.store.Paused(d.ctx)
	d.with(func(now time.Time) {
		if err == nil && heard == d.pauses && !d.stopping {
			d.scheduler.Pause(now, paused)
		}
	})
	return err
}

// Status describes an endpoint's lane.
func (d *Dispatcher) Status(endpoint *webhook.Endpoint) (status lane.Status) {
	d.with(func(time.Time) { status = d.scheduler.Status(endpoint) })
	return status
}

// Open returns how many requests are open.
func (d *Dispatcher) Open() (requests int) {
	d.with(func(time.Time) { requests = d.scheduler.Open() })
	return requests
}

// Check reports whether the lanes are running.
func (d *Dispatcher) Check(ctx context.Context) error {
	running := make(chan bool, 1)
	go d.with(func(time.Time) { running <- !d.stopping })
	select {
	case ok := <-running:
		if ok {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("the sender is not running")
}

// Stop starts no more requests, and waits for the open ones until ctx ends.
// Those that it then cuts off stay in the queue as they were.
func (d *Dispatcher) Stop(ctx context.Context) {
	d.with(func(now time.Time) {
		d.stopping = true
		d.scheduler.Pause(now, true)
		d.timer.Stop()
	})
	defer context.AfterFunc(ctx, d.cancel)()
	d.flights.Wait()
	d.cancel()
	d.background.Wait()
}
