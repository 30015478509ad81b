package bench

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

// scenario runs its trials and returns their results.
type scenario func(ctx context.Context, c *Command) ([]result, error)

var scenarios = map[string]scenario{
	"mix":            mixBesideRelay,
	"hanging":        once(hangFromTheStart),
	"sudden-hang":    once(hangSuddenly),
	"import":         once(importBesideOthers),
	"backlog":        once(passBacklog),
	"connections":    once(holdConnections),
	"idle-endpoints": mixBesideIdleEndpoints,
	"idle":           once(idle),
	"features":       compareFeatures,
	"lists":          once(timeLists),
	"streams":        followStreams,
	"soak":           soak,
	"nodes":          compareNodes,
	"wide":           compareLoads,
	"big-store":      compareStores,
	"replay":         once(replayBesideOthers),
	"sources":        compareSources,
	"metrics":        compareMetrics,
}

// smallEvents keeps a million events to a few hundred megabytes.
var smallEvents = SizeRange{200, 200}

func once(play script) scenario {
	return func(ctx context.Context, c *Command) ([]result, error) {
		only, err := c.runTrial(ctx, "doorbell", doorbell, play)
		return []result{only}, err
	}
}

func (c *Command) scaled(count int) int { return max(1, int(math.Round(float64(count)*c.Scale))) }

// loadOn returns the load that the flags describe.
func (c *Command) loadOn(accounts []*account, rate float64) load {
	return load{accounts: accounts, rate: rate, producers: c.Producers, batch: c.Batch, idempotent: c.IdempotencyKeys}
}

// bulkLoad publishes total small events to f as fast as a batch job would.
func (c *Command) bulkLoad(f *fleet, total int) load {
	return load{accounts: f.accounts, total: total, producers: 4, batch: maxBatchEvents, idempotent: c.IdempotencyKeys}
}

// addHealthyFleet adds proven endpoints that behave as the flags describe.
func (t *trial) addHealthyFleet(ctx context.Context, accounts int) (*fleet, error) {
	f, err := t.addProvenFleet(ctx, fleetPlan{name: "healthy", accounts: accounts, endpointsEach: t.Endpoints})
	if err != nil {
		return nil, err
	}
	f.delay.Store(int64(t.Latency))
	f.failing.Store(true)
	return f, nil
}

func mixBesideRelay(ctx context.Context, c *Command) ([]result, error) {
	results, err := once(mix)(ctx, c)
	// The relay neither retries nor isolates, so it is a baseline only for healthy receivers.
	if err != nil || c.NoBaseline || c.Rate > 0 || c.ErrorRate > 0 || c.Hang > 0 {
		return results, err
	}
	relay, err := c.runTrial(ctx, "relay", baseline, mix)
	results[0].compareWith(relay, deliveryRate, ratioToRelay)
	return append(results, relay), err
}

func mix(ctx context.Context, t *trial) error {
	hangingAccounts := int(t.Hang * float64(t.Accounts))
	healthy, err := t.addHealthyFleet(ctx, t.Accounts-hangingAccounts)
	if err != nil {
		return err
	}
	accounts := healthy.accounts
	if hangingAccounts > 0 {
		hanging, err := t.addFleet(ctx, fleetPlan{name: "hanging", accounts: hangingAccounts, endpointsEach: t.Endpoints, ownPorts: true})
		if err != nil {
			return err
		}
		hanging.hanging.Store(true)
		accounts = slices.Concat(accounts, hanging.accounts)
	}
	return t.measureLoads(ctx, healthy, forDuration, t.loadOn(accounts, t.Rate))
}

func hangFromTheStart(ctx context.Context, t *trial) error {
	hanging, err := t.addFleet(ctx, fleetPlan{name: "hanging", accounts: t.scaled(500), ownPorts: true})
	if err != nil {
		return err
	}
	hanging.hanging.Store(true)
	return measureBesideHanging(ctx, t, hanging)
}

func hangSuddenly(ctx context.Context, t *trial) error {
	hanging, err := t.addProvenFleet(ctx, fleetPlan{name: "hanging", accounts: t.scaled(1000), ownPorts: true})
	if err != nil {
		return err
	}
	return measureBesideHanging(ctx, t, hanging)
}

// measureBesideHanging sends a tenth of the events to a fleet that hangs from
// the start of the measurement, if it does not already.
func measureBesideHanging(ctx context.Context, t *trial, hanging *fleet) error {
	healthy, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	window := func(ctx context.Context, t *trial) error {
		hanging.hanging.Store(true)
		return forDuration(ctx, t)
	}
	rate := cmp.Or(t.Rate, 3000*t.Scale)
	return t.measureLoads(ctx, healthy, window, t.loadOn(healthy.accounts, 0.9*rate), t.loadOn(hanging.accounts, 0.1*rate))
}

// importBesideOthers times other accounts' events until the whole import has arrived.
func importBesideOthers(ctx context.Context, t *trial) error {
	importer, err := t.addProvenFleet(ctx, fleetPlan{name: "importer", accounts: 1, size: smallEvents})
	if err != nil {
		return err
	}
	others, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	window := func(ctx context.Context, t *trial) error {
		start := clock()
		if err := t.publishAll(ctx, "importing", t.bulkLoad(importer, t.scaled(1_000_000))); err != nil {
			return err
		}
		t.figures[importPublished] = (clock() - start).Seconds()
		missing, err := t.drain(ctx, importer)
		if missing == 0 {
			t.figures[importDelivered] = (clock() - start).Seconds()
		}
		return err
	}
	return t.measureLoads(ctx, others, window, t.loadOn(others.accounts, cmp.Or(t.Rate, 1000*t.Scale)))
}

// passBacklog restarts the server with a backlog on one slow endpoint, and
// sends a high-priority event past it. Peak RSS is the second process's.
func passBacklog(ctx context.Context, t *trial) error {
	f, err := t.addFleet(ctx, fleetPlan{name: "backlog", accounts: 1, size: smallEvents, paused: true})
	if err != nil {
		return err
	}
	if err := t.publishAll(ctx, "filling the backlog", t.bulkLoad(f, t.scaled(1_000_000))); err != nil {
		return err
	}
	if err := t.child.stop(); err != nil {
		return err
	}
	readyIn, err := t.child.start(ctx)
	if err != nil {
		return err
	}
	t.figures[timeToReady] = milliseconds(readyIn)

	f.delay.Store(int64(cmp.Or(t.Latency, 200*time.Millisecond)))
	defer f.delay.Store(0) // so that the rest can be counted in good time
	if err := retry(ctx, func() error { return t.api.enableEndpoint(f.endpoints[0].id) }); err != nil {
		return err
	}
	if err := t.wait(ctx, "sending the backlog", t.Warmup); err != nil {
		return err
	}
	return timeUrgentEvent(ctx, t, f)
}

func timeUrgentEvent(ctx context.Context, t *trial, f *fleet) error {
	f.quantiles = map[metric]float64{urgentLatency: 1}
	f.startTiming()
	urgent := load{accounts: f.accounts, total: 1, producers: 1, batch: 1, priority: "high"}
	if err := urgent.run(ctx, t.api); err != nil {
		return err
	}
	missing, err := awaitZero(ctx, t.Patience, func() int64 { return 1 - f.latency.count() })
	if missing == 0 {
		t.figures[urgentPassed] = float64(f.outstanding())
	}
	return err
}

// holdConnections has receivers sit on their requests, and weighs the server
// just before the first is answered.
func holdConnections(ctx context.Context, t *trial) error {
	const startingConcurrency = 10 // of a proven endpoint
	f, err := t.addProvenFleet(ctx, fleetPlan{name: "slow", accounts: t.scaled(1500)})
	if err != nil {
		return err
	}
	hold := min(t.Duration, 10*time.Second) // within the server's timeout
	f.delay.Store(int64(hold))
	defer f.delay.Store(0)

	before := t.takeSample()
	burst := t.loadOn(f.accounts, 0)
	burst.total, burst.batch = len(f.accounts)*startingConcurrency, startingConcurrency
	if err := t.publishAll(ctx, "opening connections", burst); err != nil {
		return err
	}
	if err := t.wait(ctx, "holding them", before.at+hold*9/10-clock()); err != nil {
		return err
	}
	open, after := float64(f.open.Load()), t.takeSample()
	t.figures[openRequests] = open
	if open > 0 && before.hasUsage && after.hasUsage {
		t.figures[memoryPerOpen] = (after.rssKiB - before.rssKiB) / open
	}
	return nil
}

func mixBesideIdleEndpoints(ctx context.Context, c *Command) ([]result, error) {
	plain, err := c.runTrial(ctx, "no idle endpoints", doorbell, mix)
	if err != nil {
		return nil, err
	}
	crowded, err := c.runTrial(ctx, "idle endpoints", doorbell, func(ctx context.Context, t *trial) error {
		half := t.scaled(50_000)
		if _, err := t.addProvenFleet(ctx, fleetPlan{name: "used", accounts: half, size: smallEvents}); err != nil {
			return err
		}
		if _, err := t.addFleet(ctx, fleetPlan{name: "unused", accounts: half}); err != nil {
			return err
		}
		// A server keeps an endpoint at hand for a minute after its last use.
		if err := t.wait(ctx, "letting them go idle", time.Duration(t.scaled(45_000))*time.Millisecond); err != nil {
			return err
		}
		if err := t.measureIdle(ctx); err != nil {
			return err
		}
		return mix(ctx, t)
	})
	crowded.compareWith(plain, deliveryRate, ratioToPlain)
	return []result{crowded, plain}, err
}

func idle(ctx context.Context, t *trial) error {
	t.figures[timeToReady] = milliseconds(t.readyIn)
	return t.measureIdle(ctx)
}
