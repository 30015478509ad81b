package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// timerSlack is how late the pacer's timer may fire through no fault of the
// server. Any delay beyond it counts as latency.
const timerSlack = 2 * time.Millisecond

// load is a stream of events.
type load struct {
	accounts []*account
	// total ends the load after so many events, shared evenly between the
	// accounts. Without it they are chosen at random until the context ends.
	total int
	// rate, in events a second, holds however the server answers. Without it
	// each of the producers publishes as soon as it has its last answer.
	rate       float64
	producers  int
	batch      int
	idempotent bool
	priority   string
	referenced bool    // each event has a reference, from its number
	through    *client // unset, the trial's server
	sink       sink    // unset, the API
	window     int     // if set, the most deliveries that a saturating load leaves outstanding
	// choose, if set, picks each event's account and its index among the payloads.
	choose func(event int) (*account, int)
}

func (l *load) batched() bool { return l.batch > 1 }

func (l *load) includes(event int) bool { return l.total == 0 || event < l.total }

// requestEnd returns the first event after the request that starts at first.
func (l *load) requestEnd(first int) int {
	if !l.includes(first + l.batch) {
		return l.total
	}
	return first + l.batch
}

func (l *load) pick(event int) (_ *account, payload int) {
	if l.choose != nil {
		return l.choose(event)
	}
	a := l.accountFor(event)
	return a, rand.IntN(len(a.fleet.payloads))
}

func (l *load) accountFor(event int) *account {
	if l.total == 0 {
		return l.accounts[rand.IntN(len(l.accounts))]
	}
	return l.accounts[int64(event)*int64(len(l.accounts))/int64(l.total)]
}

// run publishes until the load or ctx ends, and waits for open requests.
func (l *load) run(ctx context.Context, api *client) error {
	producers, ctx := errgroup.WithContext(ctx)
	if l.rate > 0 {
		l.pace(ctx, api, producers)
	} else {
		l.saturate(ctx, api, producers)
	}
	return producers.Wait()
}

func (l *load) saturate(ctx context.Context, api *client, producers *errgroup.Group) {
	var requests atomic.Int64
	for range l.producers {
		producers.Go(func() error {
			p := newProducer(l, api)
			for f := l.accounts[0].fleet; ctx.Err() == nil; {
				if l.window > 0 && int64(f.numbered.Load())-f.delivered.Load() > int64(l.window) {
					time.Sleep(5 * time.Millisecond)
					continue
				}
				first := int(requests.Add(1)-1) * l.batch
				if !l.includes(first) {
					return nil
				}
				if err := p.publish(ctx, first, clock()); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
}

// pace starts requests evenly, and adds a producer whenever all are busy.
func (l *load) pace(ctx context.Context, api *client, producers *errgroup.Group) {
	type request struct {
		first int
		sent  time.Duration
	}
	requests := make(chan request)
	defer close(requests)
	produce := func() error {
		p := newProducer(l, api)
		for r := range requests {
			if err := p.publish(ctx, r.first, r.sent); err != nil {
				return err
			}
		}
		return nil
	}

	producers.SetLimit(maxConnections)
	timer := time.NewTimer(0)
	for start, first := clock(), 0; l.includes(first) && ctx.Err() == nil; first += l.batch {
		due := start + time.Duration(float64(first)/l.rate*float64(time.Second))
		if early := due - clock(); early > 0 {
			timer.Reset(early)
			select {
			case <-timer.C:
			case <-ctx.Done():
				return
			}
		}
		next := request{first, min(clock(), due+timerSlack)}
		select {
		case requests <- next:
			continue
		default:
			producers.TryGo(produce)
		}
		select {
		case requests <- next:
		case <-ctx.Done():
		}
	}
}
