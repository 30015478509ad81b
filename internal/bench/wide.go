package bench

import (
	"context"
	"fmt"
	"net/http"
)

// wideWindow leaves room for the deliveries that wait for their first retry.
const wideWindow = 20_000

// compareLoads sets loads that each differ from the mix in one thing against it.
func compareLoads(ctx context.Context, c *Command) (results []result, _ error) {
	for _, load := range []struct {
		name   string
		change func(*Command)
	}{
		{"mix", func(*Command) {}},
		{"100 B", func(c *Command) { c.Size = SizeRange{100, 100} }},
		{"1 MiB", func(c *Command) { c.Size = SizeRange{1 << 20, 1 << 20} }},
		{"1 endpoint", func(c *Command) { c.Accounts, c.Endpoints = 1, 1 }},
		{"fan-out 100", func(c *Command) { c.Accounts, c.Endpoints = c.scaled(15), 100 }},
		{"keys", func(c *Command) { c.IdempotencyKeys = true }},
		{"ordered", func(c *Command) { c.EndpointFields = c.EndpointFields.with("ordering", "endpoint") }},
		{"a tenth fail", func(c *Command) { c.ErrorRate = 0.1 }},
		{"100,000 accounts", func(c *Command) { c.Accounts = c.scaled(100_000) }},
	} {
		changed := *c
		load.change(&changed)
		r, err := changed.runTrial(ctx, load.name, doorbell, sustain)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", load.name, err)
		}
		if results != nil {
			r.compareWith(results[0], deliveryRate, deliveryRatio)
		}
		results = append(results, r)
	}
	return results, nil
}

// sustain is the mix, held to what is delivered.
func sustain(ctx context.Context, t *trial) error {
	healthy, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	l := t.loadOn(healthy.accounts, 0)
	l.window = min(wideWindow, (1<<30)/t.Size.Max)
	return t.measureLoads(ctx, healthy, forDuration, l)
}

// compareStores runs the mix on an empty store, on one that has delivered ten million events, and on an empty one again.
func compareStores(ctx context.Context, c *Command) ([]result, error) {
	before, err := c.runTrial(ctx, "empty", doorbell, mix)
	if err != nil {
		return nil, err
	}
	full, err := c.runTrial(ctx, "full", doorbell, func(ctx context.Context, t *trial) error {
		healthy, err := t.addHealthyFleet(ctx, t.Accounts)
		if err != nil {
			return err
		}
		// The same accounts and endpoints, so that the mix writes among their history.
		fill := t.bulkLoad(healthy, t.scaled(10_000_000))
		healthy.payloads = append(healthy.payloads, newPayloads(SizeRange{100, 100})[0])
		usual := len(healthy.payloads) - 1
		fill.window, fill.choose = wideWindow, func(event int) (*account, int) { return healthy.accounts[event%len(healthy.accounts)], usual }
		start := clock()
		if err := t.publishAll(ctx, "filling the store", fill); err != nil {
			return err
		}
		if _, err := t.drain(ctx, healthy); err != nil {
			return err
		}
		t.figures[fillTime], healthy.payloads = (clock() - start).Seconds(), healthy.payloads[:usual]
		return t.measureLoads(ctx, healthy, forDuration, t.loadOn(healthy.accounts, 0))
	})
	if err != nil {
		return nil, err
	}
	after, err := c.runTrial(ctx, "empty again", doorbell, mix)
	full.compareWith(after, deliveryRate, deliveryRatio)
	return []result{before, full, after}, err
}

// replayBesideOthers times other accounts' events until a million skipped deliveries to one endpoint have been replayed.
func replayBesideOthers(ctx context.Context, t *trial) error {
	disabled := func(int) Fields { return Fields{}.with("status", "disabled") }
	f, err := t.addFleet(ctx, fleetPlan{name: "replayed", accounts: 1, size: smallEvents, fields: disabled})
	if err != nil {
		return err
	}
	if err := t.publishAll(ctx, "filling", t.bulkLoad(f, t.scaled(1_000_000))); err != nil {
		return err
	}
	others, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	return t.measureLoads(ctx, others, func(ctx context.Context, t *trial) error {
		start, endpoint := clock(), f.endpoints[0].id
		if err := t.api.enableEndpoint(endpoint); err != nil {
			return err
		}
		if _, err := t.api.sendFields(http.MethodPost, endpointsPath+"/"+endpoint+"/replay", Fields{}); err != nil {
			return err
		}
		missing, err := t.drain(ctx, f)
		if missing == 0 {
			t.figures[replayed] = (clock() - start).Seconds()
		}
		return err
	}, t.loadOn(others.accounts, max(1000*t.Scale, 10)))
}
