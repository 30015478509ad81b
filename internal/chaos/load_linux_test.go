package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/client"
)

const (
	producers = 4
	// mostOwed holds producers back, so that faults fall on sending as much as on publishing.
	mostOwed = 100_000
	breather = 20 * time.Millisecond
)

func (c *campaign) startLoad(ctx context.Context, load *sync.WaitGroup) {
	for i := range producers {
		load.Go(func() { c.produce(ctx, rand.New(rand.NewPCG(*seed, uint64(100+i)))) })
	}
	for _, a := range c.accounts {
		if a.followed {
			load.Go(func() { c.follow(ctx, a) })
		}
	}
}

// draft is events to publish, and whose and which each is.
type draft struct {
	events   []client.NewEvent
	accounts []*account
	numbers  []int
}

// produce publishes whatever is allowed. Producers share the accounts, so they race for each.
func (c *campaign) produce(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		var d draft
		if c.owed.Load()-c.arrived.Load() < mostOwed {
			d = c.draw(random)
		}
		if len(d.events) == 0 {
			time.Sleep(breather)
			continue
		}
		if !c.publish(ctx, random, d) {
			return
		}
		for _, a := range d.accounts {
			c.owed.Add(int64(a.healthy))
		}
		if random.IntN(100) == 0 {
			c.republished.Add(int64(len(d.events)))
			c.publish(ctx, random, d)
		}
		c.acknowledged.Add(int64(len(d.events)))
	}
}

// draw returns a single event, or runs of events from several accounts.
func (c *campaign) draw(random *rand.Rand) (d draft) {
	single := random.IntN(4) == 0
	for range 6 {
		a := c.accounts[random.IntN(len(c.accounts))]
		for range a.run {
			if single && len(d.events) == 1 || !c.takeAllowance() {
				return d
			}
			a.mu.Lock()
			number := len(a.stamps)
			a.stamps = append(a.stamps, 0)
			a.mu.Unlock()
			d.accounts, d.numbers = append(d.accounts, a), append(d.numbers, number)
			d.events = append(d.events, client.NewEvent{Account: a.name, Type: "t", Data: dataOf(number),
				IdempotencyKey: fmt.Sprintf("%08d", number), OrderingKey: strconv.Itoa(number % orderingKeys)})
		}
	}
	return d
}

func (c *campaign) takeAllowance() bool {
	if c.allowed.Add(-1) < 0 {
		c.allowed.Add(1)
		return false
	}
	return true
}

// publish repeats the whole draft, on any node, until all of it is acknowledged at once.
func (c *campaign) publish(ctx context.Context, random *rand.Rand, d draft) bool {
	for ; ctx.Err() == nil; time.Sleep(breather) {
		results, err := c.nodes[random.IntN(len(c.nodes))].publish(ctx, d.events)
		for i, result := range results {
			if a := d.accounts[i]; result.Error != nil {
				c.complain("event %d of %s was refused: %v", d.numbers[i], a.name, result.Error)
			} else if result.Receipt != nil {
				a.mu.Lock()
				c.identify(a, d.numbers[i], result.ID)
				a.mu.Unlock()
			}
		}
		if err == nil {
			return true
		}
		c.excuse(ctx, "publishing", err)
	}
	return false
}

func (n *node) publish(ctx context.Context, events []client.NewEvent) ([]client.BatchResult, error) {
	if len(events) > 1 {
		return n.PublishBatch(ctx, events)
	}
	receipt, err := n.Publish(ctx, events[0])
	return []client.BatchResult{{Receipt: receipt}}, err
}

// excuse requires that a failed call tells its caller to try again.
func (c *campaign) excuse(ctx context.Context, what string, err error) {
	if ctx.Err() == nil && !client.Temporary(err) {
		c.complain("%s: %v", what, err)
	}
}

// follow reads an account's events after the last one read, from each node in turn.
func (c *campaign) follow(ctx context.Context, a *account) {
	query := client.EventQuery{Account: a.name, Paging: client.Paging{PageSize: 1000, OldestFirst: true}}
	for turn := 0; ctx.Err() == nil; turn++ {
		for event, err := range c.nodes[turn%len(c.nodes)].Events(ctx, query) {
			if err != nil {
				c.excuse(ctx, "catching up", err)
				break
			}
			a.mu.Lock()
			if number, ok := a.numberIn(event.Data); !ok || event.ID <= query.After {
				c.complain("catching up with %s after %s gave %s with %s", a.name, query.After, event.ID, event.Data)
			} else {
				c.identify(a, number, event.ID)
			}
			a.fed++
			a.mu.Unlock()
			c.fed.Add(1)
			query.After = event.ID
		}
		time.Sleep(5 * breather)
	}
}

// numberIn says which event has exactly this data. The account must be locked.
func (a *account) numberIn(data []byte) (int, bool) {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(data, []byte(`{"n":`)), []byte(","))
	number, err := strconv.Atoi(string(digits))
	return number, err == nil && number >= 0 && number < len(a.stamps) && bytes.Equal(data, dataOf(number))
}

func (c *campaign) caughtUp() bool {
	for _, a := range c.accounts {
		a.mu.Lock()
		behind := a.followed && a.fed < len(a.stamps)
		a.mu.Unlock()
		if behind {
			return false
		}
	}
	return true
}
