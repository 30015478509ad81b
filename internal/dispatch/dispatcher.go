// Package dispatch runs the lanes: it gives the policy in package lane a clock,
// the store and the sender.
package dispatch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	// Observers see each attempt as it ends. They are set before the start.
	Observers []func(*webhook.Event, *webhook.Delivery, *webhook.Attempt)

	store  *store.Store
	sender *send.Sender

	mu        sync.Mutex
	scheduler *lane.Scheduler
	timer     *time.Timer
	timerAt   time.Time
	stopping  bool
	serving   *webhook.Shards // as the scheduler was last told
	unswept   webhook.Shards  // may have deliveries that no lane knows of
	inDoubt   bool            // a commit may have gone unheard of
	pauses    int             // how many pauses and resumptions have been heard of

	ctx         context.Context
	cancel      context.CancelFunc
	flights     sync.WaitGroup
	background  sync.WaitGroup
	handOver    chan *lane.Flight // to an idle worker
	idleWorkers atomic.Int32
	reads       chores
	writes      chores
	sweepNow    routine.Signal
}

// New returns a dispatcher that takes what [Dispatcher.Apply] hands it.
func New(ctx context.Context, config lane.Config, st *store.Store, sender *send.Sender) (*Dispatcher, error) {
	paused, err := st.Paused(ctx)
	if err != nil {
		return nil, err
	}
	d := &Dispatcher{store: st, sender: sender, handOver: make(chan *lane.Flight), sweepNow: routine.NewSignal(), serving: &webhook.Shards{}}
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.reads, d.writes = chores{ctx: d.ctx, workers: &d.background}, chores{ctx: d.ctx, workers: &d.background}
	d.scheduler = lane.New(config, effects{d})
	d.scheduler.Serve(time.Now(), *d.serving)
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
	d.followLease(now)
	fn(now)
	if next := d.scheduler.NextTick(); !d.stopping && !next.IsZero() && (d.timerAt.IsZero() || next.Before(d.timerAt)) {
		d.timerAt = next
		d.timer.Reset(next.Sub(now))
	}
}

// followLease comes before all that could start a request, so a node that wakes from a freeze starts none.
func (d *Dispatcher) followLease(now time.Time) {
	before := d.serving
	if d.serving = d.store.Lease().ServingAt(now); d.serving == before || *d.serving == *before {
		return
	}
	d.scheduler.Serve(now, *d.serving)
	var gained webhook.Shards
	for shard := range gained {
		gained[shard] = d.serving[shard] && !before[shard]
	}
	d.sweepSoon(gained)
}

// LeaseChanged has the lanes follow the store's lease now.
func (d *Dispatcher) LeaseChanged() { d.with(func(time.Time) {}) }

// Occupied returns the shards that still have a lane.
func (d *Dispatcher) Occupied() (shards webhook.Shards) {
	d.with(func(time.Time) { shards = d.scheduler.Occupied() })
	return shards
}

// Apply is the store's listener.
func (d *Dispatcher) Apply(changes *store.Changes) {
	d.with(func(now time.Time) {
		if changes.Uncertain {
			d.inDoubt = true
			d.sweepSoon(webhook.AllShards)
		}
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

// Status describes an endpoint's lane.
func (d *Dispatcher) Status(endpoint *webhook.Endpoint) (status lane.Status) {
	d.with(func(time.Time) { status = d.scheduler.Status(endpoint) })
	return status
}

// Notable describes up to most of the lanes that have something to show.
func (d *Dispatcher) Notable(most int) (lanes map[webhook.Stamp]lane.Status) {
	d.with(func(now time.Time) { lanes = d.scheduler.Notable(now, most) })
	return lanes
}

// Load sums up the lanes.
func (d *Dispatcher) Load() (load lane.Load) {
	d.with(func(time.Time) { load = d.scheduler.Load() })
	return load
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
