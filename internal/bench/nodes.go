package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const (
	shards    = 256
	lightRate = 200
)

// compareNodes sets two nodes against one, and times deliveries that cross from one node to another.
func compareNodes(ctx context.Context, c *Command) ([]result, error) {
	one, err := c.runTrial(ctx, "one node", doorbell, saturateNodes)
	if err != nil {
		return nil, err
	}
	two, err := c.runTrial(ctx, "two nodes", func(ctx context.Context, t *trial) error { return t.startPair(ctx, 2) }, saturateNodes)
	if err != nil {
		return nil, err
	}
	two.compareWith(one, deliveryRate, deliveryRatio)

	split := *c
	split.ServeFlag, split.Rate = append([]string{"--roles", "api"}, c.ServeFlag...), cmp.Or(c.Rate, lightRate)
	across, err := split.runTrial(ctx, "api to sender", func(ctx context.Context, t *trial) error { return t.startPair(ctx, 1, "--roles", "sender") }, mix)
	return []result{two, one, across}, err
}

// startPair starts a server and a second like it but for flags, and waits until so many senders share the shards evenly.
func (t *trial) startPair(ctx context.Context, senders int, flags ...string) error {
	if err := doorbell(ctx, t); err != nil {
		return err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	// Of a flag that is given twice, the last holds.
	args := slices.Concat(t.child.args, []string{"--listen", address}, flags)
	t.peer = &process{args: args, logPath: t.child.logPath + "2", api: t.api.at("http://" + address), onCrash: t.abort}
	t.afterwards(t.peer.stop)
	if _, err := t.peer.start(ctx); err != nil {
		return err
	}
	type node struct{ Shards int }
	for began := clock(); ; {
		status, err := getJSON[struct{ Nodes []node }](t.api, "/v1/status")
		if err != nil || len(slices.DeleteFunc(status.Nodes, func(n node) bool { return n.Shards != shards/senders })) == senders {
			return err
		}
		if clock()-began > startTimeout {
			return fmt.Errorf("the nodes have not shared out the shards after %s", startTimeout)
		}
		if err := routine.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// saturateNodes spreads the producers over the nodes. Each publishes for all accounts, as behind a load balancer.
func saturateNodes(ctx context.Context, t *trial) error {
	healthy, err := t.addHealthyFleet(ctx, t.Accounts)
	if err != nil {
		return err
	}
	loads := []load{t.loadOn(healthy.accounts, 0)}
	if t.peer != nil {
		loads[0].producers = max(t.Producers/2, 1)
		loads = append(loads, loads[0])
		loads[1].through = t.peer.api
	}
	return t.measureLoads(ctx, healthy, forDuration, loads...)
}
