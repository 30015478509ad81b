package dispatch

import (
	"log/slog"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	sweepEvery = time.Minute
	// lateCommit is how long after its answer was lost a commit may still land.
	lateCommit = 6 * time.Second
)

// sweepSoon needs the dispatcher's lock.
func (d *Dispatcher) sweepSoon(shards webhook.Shards) {
	for shard, wanted := range shards {
		if wanted {
			d.unswept[shard] = true
			d.sweepNow.Raise()
		}
	}
}

// sweepAlways finds what no hand-off brought: in a shard that is new to this
// node, after a commit whose answer was lost, and now and then in case.
func (d *Dispatcher) sweepAlways() {
	for wait, failing := sweepEvery, false; ; {
		all := false
		select {
		case <-d.ctx.Done():
			return
		case <-time.After(wait):
			wait, all = sweepEvery, true
		case <-d.sweepNow:
			wait = lateCommit
		}
		var shards webhook.Shards
		d.with(func(now time.Time) {
			if d.inDoubt {
				d.scheduler.RereadAll(now)
			}
			for shard := range shards {
				shards[shard] = d.serving[shard] && (all || d.unswept[shard])
			}
			d.unswept, d.inDoubt = webhook.Shards{}, false
		})
		// The pause comes first, since a node that was out of touch may have missed it.
		err := d.rereadPause()
		if err == nil && shards != (webhook.Shards{}) {
			err = d.store.Sweep(d.ctx, shards, d.note)
		}
		if err != nil && !failing && d.ctx.Err() == nil {
			slog.Warn("cannot read the queue, and will try again", "error", err)
		}
		if failing = err != nil; failing {
			routine.Pause(d.ctx, chorePause)
			wait = 0
		}
	}
}

func (d *Dispatcher) note(route webhook.Route, positions []webhook.Position) {
	d.with(func(now time.Time) {
		for _, at := range positions {
			d.scheduler.Note(now, route, at)
		}
	})
	// A change that committed before the lane was open has not reached it.
	if account, err := d.store.CurrentAccount(d.ctx, route.Account.Key); err == nil {
		d.with(func(now time.Time) { d.scheduler.Configure(now, account) })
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
