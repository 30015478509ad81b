package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

const trafficAccounts = 24

// traffic is producers that publish to whichever nodes are up, as behind a load
// balancer, and repeat each event with its key until it is acknowledged.
type traffic struct {
	t        *testing.T
	receiver *receiver
	nodes    atomic.Pointer[[]*client]
	stop     func()

	mu           sync.Mutex
	acknowledged map[string][]string // by account, in order
}

// startTraffic gives each account an endpoint, every other one ordered.
func startTraffic(t *testing.T, nodes ...*client) *traffic {
	load := &traffic{t: t, receiver: newReceiver(t, nil), acknowledged: map[string][]string{}}
	load.through(nodes...)
	var stopped atomic.Bool
	var producers sync.WaitGroup
	load.stop = func() {
		stopped.Store(true)
		producers.Wait()
	}
	t.Cleanup(load.stop)
	for i := range trafficAccounts {
		account := fmt.Sprint("account ", i)
		nodes[i%len(nodes)].subscribe(account, load.receiver, object{"ordering": []string{"none", "endpoint"}[i%2]})
		producers.Go(func() {
			for n := 0; !stopped.Load(); n++ {
				load.publish(account, n)
				time.Sleep(100 * time.Millisecond) // the pace of the load
			}
		})
	}
	load.flows()
	return load
}

func (load *traffic) through(nodes ...*client) { load.nodes.Store(&nodes) }

func (load *traffic) publish(account string, n int) {
	for turn := n; load.t.Context().Err() == nil; turn++ {
		nodes := *load.nodes.Load()
		var receipt api.Receipt
		reply, err := nodes[turn%len(nodes)].try("POST", "/v1/events", eventJSON(account, "load", fmt.Sprint(n)), "Idempotency-Key", fmt.Sprint(n))
		switch {
		case err != nil, reply.status == http.StatusServiceUnavailable:
			time.Sleep(50 * time.Millisecond)
		case reply.status/100 != 2, json.Unmarshal(reply.body, &receipt) != nil:
			load.t.Error(reply)
			return
		default:
			load.mu.Lock()
			load.acknowledged[account] = append(load.acknowledged[account], receipt.ID)
			load.mu.Unlock()
			return
		}
	}
}

// flows waits until every account has had an event both published and delivered since the call.
func (load *traffic) flows() {
	load.t.Helper()
	counts := map[string]int{}
	load.mu.Lock()
	for account, ids := range load.acknowledged {
		counts[account] = len(ids)
	}
	load.mu.Unlock()
	await(load.t, "every account to flow", func() bool {
		flowing := map[string]bool{}
		for _, h := range load.receiver.got() {
			if h.sequence > counts[h.Account]+1 {
				flowing[h.Account] = true
			}
		}
		return len(flowing) == trafficAccounts
	})
}

// settle stops the producers, requires that exactly what was acknowledged was stored
// and has arrived, numbered and where asked in order, and returns how many requests were repeats.
func (load *traffic) settle() (repeats int) {
	t, c := load.t, (*load.nodes.Load())[0]
	t.Helper()
	load.stop()
	c.awaitDeliveries("state=pending", 0)
	arrived := map[string][]hook{}
	for _, h := range load.receiver.got() {
		if h.try > 1 {
			repeats++
		} else {
			arrived[h.Account] = append(arrived[h.Account], h)
		}
	}
	total := 0
	for i := range trafficAccounts {
		account := fmt.Sprint("account ", i)
		ids, hooks := load.acknowledged[account], arrived[account]
		if numberedInOrder(t, hooks, ids); len(hooks) != len(ids) {
			t.Errorf("%s: %d events were acknowledged, and %d arrived", account, len(ids), len(hooks))
		}
		if i%2 == 1 && !slices.IsSortedFunc(hooks, func(a, b hook) int { return a.sequence - b.sequence }) {
			t.Errorf("%s is ordered, and its events arrived out of order", account)
		}
		total += len(ids)
	}
	if stored, succeeded := len(eventIDs(c, "type=load")), len(c.deliveries("state=succeeded")); stored != total || succeeded != total {
		t.Errorf("%d events were acknowledged, %d are stored and %d delivered", total, stored, succeeded)
	}
	return repeats
}

// awaitShares waits until this many senders share the shards evenly.
func awaitShares(c *client, senders int) (status api.Status) {
	c.t.Helper()
	await(c.t, fmt.Sprint(senders, " senders to share the shards"), func() bool {
		reply := c.call("GET", "/v1/status", nil)
		if reply.status != http.StatusOK {
			return false
		}
		status = as[api.Status](reply, http.StatusOK)
		even := 0
		for _, n := range status.Nodes {
			if n.State == "active" && (n.Shards == 256/senders || n.Shards == 256/senders+1) {
				even++
			}
		}
		return even == senders && status.UnownedShards == 0
	})
	return status
}
