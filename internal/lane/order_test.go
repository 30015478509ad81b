package lane_test

import (
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestPriorityLeavesAShareForTheLowerClasses(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, accepts)
	r.change(e, func(ep *webhook.Endpoint) { ep.Status, ep.MaxConcurrency = webhook.Paused, 1 })
	for _, event := range []*simulate.Event{bulk, order, urgent} {
		burst(e, event, 1000)
	}
	r.Run(second)
	r.setStatus(e, webhook.Enabled)
	r.Run(6 * minute)
	r.wantAllDelivered(e)

	var sent [3]int
	for _, s := range r.log[:800] {
		sent[s.Delivery.Priority]++
	}
	between(t, "high of the first 800", sent[webhook.High], 695, 705)
	between(t, "normal", sent[webhook.Normal], 45, 55)
	between(t, "low", sent[webhook.Low], 45, 55)
}

func TestFirstAttemptsGoBeforeRetries(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(3*second, simulate.Reply(503)))
	burst(e, order, 20)
	r.Run(3 * second)
	r.change(e, func(ep *webhook.Endpoint) { ep.Status, ep.MaxConcurrency = webhook.Paused, 1 })
	burst(e, order, 200)
	r.Run(minute)
	r.setStatus(e, webhook.Enabled)
	r.Run(minute)
	first := r.log.since(minute)[:80]
	between(t, "first attempts of 80", len(first.by(webhook.TriggerFirst)), 69, 71)
	r.wantAllDelivered(e)
}

func TestUrgentEventPassesABacklogWhileATypeIsRejected(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, rejectsIf(func(d *webhook.Delivery) bool { return d.Type == "poison" }))
	r.change(e, func(ep *webhook.Endpoint) { ep.MaxConcurrency = 5 })
	burst(e, &simulate.Event{Type: "poison", Priority: webhook.Normal}, 10)
	r.Run(second)
	burst(e, bulk, 400)
	r.Run(second)
	e.Publish(urgent)
	r.Run(300 * ms)
	equal(t, "the urgent event", e.State(411), webhook.Succeeded)
}

func TestOrderingBeatsPriority(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(second, simulate.Reply(500)))
	r.change(e, func(ep *webhook.Endpoint) { ep.Ordering = webhook.OrderedByEndpoint })
	for range 20 {
		e.Publish(bulk)
		e.Publish(urgent)
	}
	r.Run(minute)
	r.wantAllDelivered(e)
	equal(t, "most open", r.log.peak(), 1)
	equal(t, "in order", slices.IsSortedFunc(r.log, func(a, b sent) int { return int(a.Delivery.Event - b.Delivery.Event) }), true)
}

func TestStuckKeyHoldsBackOnlyItself(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, rejectsIf(func(d *webhook.Delivery) bool { return d.Event == 1 }))
	r.change(e, func(ep *webhook.Endpoint) { ep.Ordering, ep.RetrySchedule = webhook.OrderedByKey, ladder("5s,10m") })
	burst(e, &simulate.Event{Type: "order", Key: "stuck"}, 2000)
	r.stream(e, &simulate.Event{Type: "order", Key: "free"}, second, minute)
	r.Run(minute)
	equal(t, "delivered", e.Count(webhook.Succeeded), 60)
	between(t, "the other key's longest wait", r.log.by(webhook.TriggerFirst).longestWait(), 0, 10*ms)

	e.Resend(1000)
	r.Run(second)
	equal(t, "a resend behind the stuck event", e.State(1000), webhook.Succeeded)
	r.Run(20 * minute)
	equal(t, "the stuck event", e.State(1), webhook.Failed)
	equal(t, "delivered once it has failed", e.Count(webhook.Succeeded), 2059)
}
