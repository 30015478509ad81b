package chaos

import (
	"slices"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// audit compares what the API shows with what was seen, once everything has arrived.
func (c *campaign) audit() {
	hostileStates := map[string]int{}
	for _, to := range c.targets {
		if to.hostile != nil {
			c.auditHostile(to, hostileStates)
		} else {
			c.auditHealthy(to)
		}
	}
	c.t.Logf("%s: deliveries to hostile endpoints: %v", c.t.Name(), hostileStates)
}

// deliveries returns an endpoint's newest, up to a count.
func (c *campaign) deliveries(to *target, state string, most int) (found []*client.Delivery) {
	c.await("a list of deliveries", func() bool {
		found = nil
		for d, err := range c.nodes[0].Deliveries(c.t.Context(), client.DeliveryQuery{Endpoint: to.id, State: state, Paging: client.Paging{PageSize: min(most, 1000)}}) {
			if err != nil {
				c.excuse(c.t.Context(), "listing deliveries", err)
				return false
			}
			if found = append(found, d); len(found) == most {
				break
			}
		}
		return true
	})
	return found
}

// inOrder returns the account's ids as they were committed.
func (a *account) inOrder() []webhook.Stamp {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(slices.Values(a.stamps))
}

func (c *campaign) auditHealthy(to *target) {
	a, stamps := to.account, to.account.inOrder()
	c.await("nothing to be pending for "+a.name, func() bool { return len(c.deliveries(to, "pending", 1)) == 0 })
	for _, state := range []string{"failed", "skipped"} {
		for _, d := range c.deliveries(to, state, 1) {
			c.complain("a healthy endpoint has %+v", d)
		}
	}
	for _, newest := range c.deliveries(to, "", 1) {
		if newest.Sequence != int64(len(stamps)) {
			c.complain("%s has %d events, but its newest delivery is %+v", a.name, len(stamps), newest)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(to.seen) != len(stamps) || a.followed && a.fed != len(stamps) {
		c.complain("%s has %d events; %s saw %d, and catch-up %d", a.name, len(stamps), to.id, len(to.seen), a.fed)
	}
	for number, s := range to.seen {
		if rank, _ := slices.BinarySearch(stamps, a.stamps[number]); s.acceptedAt == 0 || int(s.sequence) != rank+1 {
			c.complain("event %d of %s was committed as number %d, but %s saw %+v", number, a.name, rank+1, to.id, s)
		}
	}
}

func (c *campaign) auditHostile(to *target, states map[string]int) {
	stamps := to.account.inOrder()
	if to.hostile.succeeds {
		c.await("nothing to be pending for "+to.hostile.name, func() bool { return len(c.deliveries(to, "pending", 1)) == 0 })
	}
	deliveries := c.deliveries(to, "", len(stamps)+1)
	if len(deliveries) != len(stamps) {
		c.complain("%s has %d events, and %d deliveries", to.hostile.name, len(stamps), len(deliveries))
		return
	}
	slices.Reverse(deliveries)
	for i, d := range deliveries {
		states[d.State]++
		id, _ := webhook.KindEvent.Parse(d.Event)
		if succeeded := d.State == "succeeded"; id.Stamp != stamps[i] || d.Sequence != int64(i+1) || succeeded != to.hostile.succeeds || !succeeded && d.Reason == "" {
			c.complain("delivery %d to %s is %+v", i+1, to.hostile.name, d)
		}
	}
}

// reportMissing says what the server makes of endpoints that still wait for something.
func (c *campaign) reportMissing() {
	for _, to := range c.targets {
		if health, err := c.nodes[0].EndpointHealth(c.t.Context(), to.id); err != nil {
			c.t.Log(err)
			return
		} else if to.hostile == nil && health.Backlog > 0 {
			c.t.Logf("%s of %s: %+v", to.id, to.account.name, health)
		}
	}
}
