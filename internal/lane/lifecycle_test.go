package lane_test

import (
	"net/url"
	"testing"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestGoneDisables(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, answers(410))
	burst(e, order, 1000)
	r.Run(second)
	burst(e, order, 5)
	r.Run(2 * minute)
	equal(t, "reason", e.Settings().DisabledReason, webhook.DisabledGone)
	equal(t, "requests", len(r.log), 10)
	equal(t, "failed", e.Count(webhook.Failed), 1000)
	equal(t, "skipped", e.Count(webhook.Skipped), 5)
	r.wantIdle()

	e.Receiver = accepts
	r.setStatus(e, webhook.Enabled)
	e.Replay()
	r.Run(minute)
	r.wantAllDelivered(e)
}

func TestDisablingAfterFiveDays(t *testing.T) {
	type failure struct {
		receiver simulate.Receiver
		events   int
		want     webhook.Status
	}
	for name, c := range map[string]failure{
		"down":            {refuses, 1, webhook.Disabled},
		"five rejections": {answers(500), 5, webhook.Disabled},
		"four rejections": {answers(500), 4, webhook.Enabled},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, c.receiver)
			burst(e, order, c.events)
			r.Run(5*day - minute)
			equal(t, "status before", e.Settings().Status, webhook.Enabled)
			r.Run(3 * minute)
			equal(t, "status", e.Settings().Status, c.want)
			equal(t, "failed", e.Count(webhook.Failed), c.events)
			r.wantIdle()
		})
	}
}

func TestEnablingStartsTheCountAfresh(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, refuses)
	r.stream(e, order, hour, 12*day)
	r.Run(6 * day)
	equal(t, "reason", e.Settings().DisabledReason, webhook.DisabledFailing)
	equal(t, "pending", e.Count(webhook.Pending), 0)
	r.setStatus(e, webhook.Enabled)
	r.Run(5*day - hour)
	equal(t, "status before another five days", e.Settings().Status, webhook.Enabled)
	r.Run(3 * hour)
	equal(t, "status after them", e.Settings().Status, webhook.Disabled)
}

func TestTestsNeverCount(t *testing.T) {
	r := newRig(t)
	down, gone := r.proven(1, refuses), r.proven(1, answers(410))
	r.Spread(24, 6*day, func(int) { down.Test(); gone.Test() })
	r.Run(6 * day)
	equal(t, "requests", len(r.log), 48)
	equal(t, "failing", !down.Condition.FailingSince.IsZero(), false)
	equal(t, "status after 410", gone.Settings().Status, webhook.Enabled)
}

func TestBreakerHoldsADeliveryForTheLaddersSpan(t *testing.T) {
	const span = 75*hour + 35*minute + 5*second
	r := newRig(t)
	e := r.proven(1, refuses)
	burst(e, order, 700)
	r.After(10*hour, func() { e.Publish(order) })
	r.Run(span)
	equal(t, "failed within the span", e.Count(webhook.Failed), 0)
	r.Run(6 * minute)
	equal(t, "failed after it", r.reasons[webhook.ReasonOutage], 700)
	equal(t, "the later event", e.State(701), webhook.Pending)
}

func TestExpiryAfterSevenDays(t *testing.T) {
	for name, hold := range map[string]func(*webhook.Endpoint){
		"paused":       func(ep *webhook.Endpoint) { ep.Status = webhook.Paused },
		"rate-limited": func(ep *webhook.Endpoint) { ep.RateLimit = 0.001 },
		"ordered":      func(ep *webhook.Endpoint) { ep.Status, ep.Ordering = webhook.Paused, webhook.OrderedByEndpoint },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, accepts)
			r.change(e, hold)
			burst(e, order, 1200)
			r.Run(7 * day)
			equal(t, "failed within seven days", e.Count(webhook.Failed), 0)
			r.Run(hour)
			equal(t, "pending", e.Count(webhook.Pending), 0)
			equal(t, "expired", r.reasons[webhook.ReasonExpired], 1200-len(r.log))
		})
	}
}

func TestNewURLGetsTheBacklogAtOnce(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, refuses)
	r.stream(e, order, minute, 3*hour)
	r.Run(3 * hour)
	e.Receiver = accepts
	r.change(e, func(ep *webhook.Endpoint) { ep.Target = &url.URL{Scheme: "https", Host: "new.test"} })
	r.Run(2 * second)
	r.wantAllDelivered(e)
}

func TestIdleLanesAreDropped(t *testing.T) {
	r := newRig(t)
	for account := 1; account <= 100; account++ {
		burst(r.untried(account, simulate.FailsUntil(second, simulate.Reply(503))), order, 3)
	}
	r.Run(30 * second)
	equal(t, "lanes", r.Scheduler().Counters().Lanes, 100)
	r.Run(minute)
	r.wantIdle()
	equal(t, "a tick is due", !r.Scheduler().NextTick().IsZero(), false)
}

func TestAmongManyOnlyLanesThatLearntSomethingStay(t *testing.T) {
	r := newRig(t)
	const many = lane.ManyLanes + 500
	endpoints := make([]*simulate.Endpoint, many)
	for i := range endpoints {
		endpoints[i] = r.proven(i+1, accepts)
	}
	r.Spread(many, 10*second, func(i int) { endpoints[i].Publish(order) })
	r.Run(15 * second)
	equal(t, "lanes", r.Scheduler().Counters().Lanes, lane.ManyLanes)

	dropped, slow, shaky := endpoints[many-200], r.proven(many+1, acceptsAfter(2*second)), r.proven(many+2, simulate.FailsUntil(16*second, simulate.Reply(500)))
	for _, e := range []*simulate.Endpoint{dropped, slow, shaky} {
		e.Publish(order)
	}
	r.Run(15 * second)
	equal(t, "lanes, with a slow one and one that has failed", r.Scheduler().Counters().Lanes, lane.ManyLanes+2)
	r.wantAllDelivered(dropped)
	r.wantAllDelivered(shaky)
}

func TestAmongManyALaneKeepsItsRateLimit(t *testing.T) {
	r := newRig(t)
	r.Spread(lane.ManyLanes, 10*second, func(i int) { r.proven(i+2, accepts).Publish(order) })
	r.Run(15 * second)

	e := r.proven(1, acceptsAfter(ms))
	r.change(e, func(ep *webhook.Endpoint) { ep.RateLimit = 100 })
	r.log = nil
	// Each pair comes just after the last one's gap has ended.
	r.Spread(125, 2*second, func(int) { burst(e, order, 2) })
	r.Run(5 * second)
	r.wantAllDelivered(e)
	equal(t, "most in a second", r.log.busiest(second), 100)
}

func TestLaneEmptiedBehindItsBreakerIsDropped(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, refuses)
	burst(e, order, 20)
	r.Run(hour)
	r.setStatus(e, webhook.Paused)
	e.Cancel("")
	r.setStatus(e, webhook.Enabled)
	r.Run(10 * minute)
	r.wantIdle()
}

func TestSweepWithOldSettingsDoesNotUndoAResume(t *testing.T) {
	r := newRig(t, func(c *simulate.Config) { c.Read = second })
	e := r.proven(1, accepts)
	for wait := 50 * ms; wait < second; wait += 50 * ms { // some fall between the sweep's read and its answer
		r.setStatus(e, webhook.Paused)
		e.Publish(order)
		r.Run(second)
		r.Restart()
		r.Run(wait)
		r.setStatus(e, webhook.Enabled)
		r.Run(5 * second)
		r.wantAllDelivered(e)
	}
}

func TestLaneDeletedWhileBeingDisabledIsDropped(t *testing.T) {
	r := newRig(t, func(c *simulate.Config) { c.Commit = second })
	e := r.proven(1, nil)
	e.Receiver = func(simulate.Request) webhook.Result {
		e.Change(func(ep *webhook.Endpoint) { ep.Status = webhook.Deleted })
		return webhook.Result{Verdict: webhook.Gone, Status: 410}
	}
	e.Publish(order)
	r.Run(2 * minute)
	equal(t, "requests", len(r.log), 1)
	r.wantIdle()
}

func TestWindowsStayBounded(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, accepts)
	r.OnRequest = nil
	burst(e, &simulate.Event{Type: "order", Priority: webhook.Low, Size: 10 << 10}, 100_000)
	watch := func() {
		for range 200 {
			r.Run(10 * ms)
			c := r.Scheduler().Counters()
			between(t, "deliveries in memory", c.Waiting, 0, 1024)
			between(t, "bytes in memory", c.WaitingBytes, 0, 10<<20)
		}
	}
	watch()
	r.Restart()
	watch()
	e.Publish(urgent)
	r.Run(300 * ms)
	equal(t, "the urgent event", e.State(100_001), webhook.Succeeded)
	between(t, "pending", e.Count(webhook.Pending), 90_000, 99_000)
}

func TestWindowsShrinkWhenThereAreMany(t *testing.T) {
	r := newRig(t)
	r.OnRequest = nil
	for account := 1; account <= 200; account++ {
		burst(r.proven(account, hangs), &simulate.Event{Type: "order", Size: 100 << 10}, 500)
	}
	r.Run(second)
	c := r.Scheduler().Counters()
	between(t, "deliveries in memory", c.Waiting, 200, 50_000+200*32)
	between(t, "bytes in memory", c.WaitingBytes, 0, 33<<20)
}
