package simulate

import (
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// node is one life of the process. It does for the lanes what package dispatch does.
type node struct {
	world     *World
	scheduler *lane.Scheduler
	open      map[*Endpoint]int
}

// Restart kills the node and starts another, which knows only what was committed.
func (w *World) Restart() {
	c := w.config
	n := &node{world: w, open: map[*Endpoint]int{}}
	n.scheduler = lane.New(lane.Config{Ladder: c.Ladder, DisableAfter: c.DisableAfter, Connections: c.Connections, Bytes: c.Bytes, Rand: w.rand}, n)
	n.scheduler.Pause(w.Now(), w.paused)
	w.node, w.writer.outcomes, w.writer.saves = n, nil, nil
	n.sweep()
}

// after calls fn later, unless the node has died by then.
func (n *node) after(wait time.Duration, fn func()) {
	n.world.After(wait, func() {
		if n.world.node == n {
			fn()
		}
	})
}

// read calls query at some moment of a read, and answer at its end.
func (n *node) read(query, answer func()) {
	w := n.world
	n.after(w.halfOf(w.config.Read), func() {
		query()
		n.after(w.halfOf(w.config.Read), answer)
	})
}

func (n *node) sweep() {
	w := n.world
	type head struct {
		route webhook.Route
		at    webhook.Position
	}
	var heads []head
	n.read(func() {
		for _, e := range w.endpoints {
			for class := range webhook.ClassBlocked {
				for _, at := range e.index.scan(webhook.Position{Class: class}, class, 1) {
					heads = append(heads, head{e.route(), at})
				}
			}
		}
	}, func() {
		for _, h := range heads {
			if h.route.Endpoint != nil {
				n.scheduler.Note(w.Now(), h.route, h.at)
			}
		}
		if w.config.SweepEvery > 0 {
			n.after(w.config.SweepEvery, n.sweep)
		}
	})
}

func (n *node) apply(c *changes) {
	w, now := n.world, n.world.Now()
	if c.pause {
		n.scheduler.Pause(now, w.paused)
	}
	for _, endpoint := range c.reread {
		n.scheduler.Reread(now, endpoint)
	}
	for _, account := range c.accounts {
		n.scheduler.Configure(now, account)
	}
	for _, outcome := range c.settled {
		n.scheduler.Settle(now, outcome)
	}
	for _, q := range c.queued {
		n.scheduler.Offer(now, q.route, q.delivery)
	}
}

// Send implements [lane.Effects].
func (n *node) Send(f *lane.Flight) {
	w := n.world
	e := w.endpoint(f.Endpoint.ID)
	n.open[e]++
	request := Request{Flight: f, To: e, At: w.elapsed, Open: n.open[e]}
	attempt := &webhook.Attempt{Event: f.Delivery.Event, Trigger: f.Trigger, Result: e.Receiver(request)}
	if w.OnRequest != nil {
		w.OnRequest(request, attempt.Result)
	}
	n.after(attempt.Duration, func() {
		n.open[e]--
		n.scheduler.Finish(w.Now(), f, attempt)
	})
}

// Read implements [lane.Effects].
func (n *node) Read(scan webhook.Scan) {
	w := n.world
	var rows []*webhook.Delivery
	n.read(func() { rows = w.endpoint(scan.Endpoint).scan(scan) }, func() {
		n.scheduler.Configure(w.Now(), w.accounts[scan.Endpoint.Account])
		n.scheduler.Page(w.Now(), scan, rows)
	})
}

// Record implements [lane.Effects].
func (n *node) Record(outcome *webhook.Outcome) {
	w := &n.world.writer
	w.outcomes = append(w.outcomes, outcome)
	w.wake()
}

// Save implements [lane.Effects].
func (n *node) Save(endpoint webhook.ID, condition webhook.Condition, notice *webhook.Notice) {
	w := &n.world.writer
	w.saves = append(w.saves, save{n.world.endpoint(endpoint), condition, notice})
	w.wake()
}

// Expire implements [lane.Effects].
func (n *node) Expire(endpoint webhook.ID, queuedBefore time.Time, why webhook.Reason) {
	n.expireFrom(n.world.endpoint(endpoint), 0, queuedBefore, why)
}

func (n *node) expireFrom(e *Endpoint, after webhook.Stamp, queuedBefore time.Time, why webhook.Reason) {
	w := n.world
	var old []stay
	n.read(func() { old = e.queuedBefore(queuedBefore.UnixMilli(), after) }, func() {
		if len(old) == 0 {
			n.scheduler.Expired(w.Now(), e.ID, why)
			return
		}
		n.write(func() {
			for _, s := range old {
				if e.holds(s) {
					e.remove(s.event, webhook.Failed, why)
				}
			}
		}, func() { n.expireFrom(e, old[len(old)-1].event, queuedBefore, why) })
	})
}

// Disable implements [lane.Effects].
func (n *node) Disable(seen *webhook.Endpoint, why webhook.Reason) {
	w := n.world
	e := w.endpoint(seen.ID)
	n.write(func() {
		if ep := e.Settings(); ep != nil && ep.Epoch == seen.Epoch && ep.Status != webhook.Disabled {
			e.change(func(ep *webhook.Endpoint) { ep.Status, ep.DisabledReason = webhook.Disabled, why })
		}
	}, func() { n.scheduler.Configure(w.Now(), w.accounts[e.ID.Account]) })
}

// write commits a task, and calls then once the lanes have heard of it.
func (n *node) write(task, then func()) {
	w := n.world
	w.writer.task(func() {
		if w.node == n {
			task()
			w.writer.changes.then = then
		}
	})
}
