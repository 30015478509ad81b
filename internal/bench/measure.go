package bench

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

var errWindowClosed = errors.New("the measurement is over")

// measureLoads warms up under the loads, then records the rates and the cost
// for as long as window takes. Only the healthy fleet's deliveries are timed.
func (t *trial) measureLoads(ctx context.Context, healthy *fleet, window script, loads ...load) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, l := range loads {
		running.Go(func() error { return l.run(ctx, cmp.Or(l.through, t.api)) })
	}
	running.Go(func() error {
		if err := t.wait(ctx, "warming up", t.Warmup); err != nil {
			return err
		}
		databaseBefore := t.databaseCPU(ctx)
		before := t.takeSample()
		healthy.quantiles = map[metric]float64{latencyP50: 0.50, latencyP99: 0.99}
		healthy.startTiming()
		if err := window(ctx, t); err != nil {
			return err
		}
		healthy.stopTiming()
		after := t.takeSample()
		seconds := (after.at - before.at).Seconds()
		t.figures[eventRate] = float64(after.events-before.events) / seconds
		t.figures[deliveryRate] = float64(after.deliveries-before.deliveries) / seconds
		t.recordCPU(busyCPU, before, after)
		if spent := t.databaseCPU(ctx) - databaseBefore; databaseBefore > 0 && spent > 0 && after.events > before.events {
			t.figures[databaseCPU] = float64(spent.Microseconds()) / float64(after.events-before.events)
		}
		return errWindowClosed // stops the loads
	})
	if err := running.Wait(); !errors.Is(err, errWindowClosed) {
		return err
	}
	return nil
}

// forDuration is the usual window.
func forDuration(ctx context.Context, t *trial) error { return t.wait(ctx, "measuring", t.Duration) }

// measureIdle records what the server costs while it has nothing to do.
func (t *trial) measureIdle(ctx context.Context) error {
	if err := t.wait(ctx, "settling", t.Warmup); err != nil {
		return err
	}
	before := t.takeSample()
	if err := t.wait(ctx, "idling", t.Duration); err != nil {
		return err
	}
	after := t.takeSample()
	t.recordCPU(idleCPU, before, after)
	if after.hasUsage {
		t.figures[idleMemory] = after.rssKiB / 1024
	}
	return nil
}

// sample is a trial's running totals at one moment.
type sample struct {
	usage
	hasUsage           bool
	at                 time.Duration
	events, deliveries int64
}

func (t *trial) takeSample() sample {
	s := t.totals()
	s.usage, s.hasUsage = t.usage()
	return s
}

// totals is a sample without the usage, which is slower to read.
func (t *trial) totals() (s sample) {
	s.at = clock()
	for _, f := range t.fleets {
		s.events += f.acknowledged.Load()
		s.deliveries += f.delivered.Load()
	}
	return s
}

func (t *trial) usage() (usage, bool) {
	if t.child == nil {
		return usage{}, false
	}
	used, ok := readUsage(t.child.pid)
	if t.peer != nil {
		more, _ := readUsage(t.peer.pid)
		used = usage{used.cpu + more.cpu, used.rssKiB + more.rssKiB, used.peakRSSKiB + more.peakRSSKiB}
	}
	return used, ok
}

// databaseCPU is zero unless PostgreSQL runs on this machine.
func (t *trial) databaseCPU(ctx context.Context) time.Duration {
	if database, is := t.storage.(*scratchDatabase); is {
		return database.cpu(ctx)
	}
	return 0
}

func (t *trial) recordCPU(figure metric, before, after sample) {
	if before.hasUsage && after.hasUsage {
		t.figures[figure] = 100 * float64(after.cpu-before.cpu) / float64(after.at-before.at)
	}
}
