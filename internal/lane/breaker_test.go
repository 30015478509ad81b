package lane_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestBreakerNeedsFiveEventsAndFiveSeconds(t *testing.T) {
	for _, c := range []struct {
		events int
		outage time.Duration
		opens  int
	}{{4, 4 * minute, 0}, {5, 4 * minute, 1}, {500, 2 * second, 0}} {
		t.Run(fmt.Sprint(c.events, " in ", c.outage), func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, simulate.FailsUntil(c.outage, simulate.Refusal()))
			burst(e, order, c.events)
			r.Run(c.outage)
			equal(t, "open", e.Condition.BreakerOpen, c.opens == 1)
			r.Run(10 * minute)
			r.wantAllDelivered(e)
			equal(t, "failing notices", r.notices[webhook.NoticeFailing], c.opens)
			equal(t, "recovered notices", r.notices[webhook.NoticeRecovered], c.opens)
		})
	}
}

func TestProbesFollowATenthOfTheOutageAndTakeTurns(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, refuses)
	burst(e, order, 8)
	r.Run(3 * hour)

	probes := r.log.since(10 * second)
	equal(t, "requests that were not probes", len(probes)-len(probes.by(webhook.TriggerProbe)), 0)
	equal(t, "most open", probes.peak(), 1)
	for i, p := range probes[:len(probes)-1] {
		want := min(p.At/10, 5*minute)
		between(t, "gap after "+p.At.String(), probes[i+1].At-p.At, want-min(want/100, second), want+10*ms)
	}
	for event := 1; event <= 8; event++ {
		between(t, "probes with one delivery", len(probes.of(event)), len(probes)/8, len(probes)/8+1)
	}
}

func TestProbesSpendNoStep(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(20*hour, simulate.Refusal()))
	r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder("5s,5s,1d") })
	burst(e, order, 6)
	r.Run(20*hour + 5*minute)
	r.wantAllDelivered(e)
	between(t, "probes with the first event", len(r.log.of(1).by(webhook.TriggerProbe)), 40, 60)
	for _, s := range r.log {
		between(t, "steps spent", s.Delivery.Step, 0, 2)
	}
}

func TestQuietEndpointIsProbedOnlyWhenDown(t *testing.T) {
	r := newRig(t)
	down, rejecting := r.proven(1, refuses), r.proven(2, answers(500))
	down.Publish(order)
	rejecting.Publish(order)
	r.Run(day)
	equal(t, "breaker", down.Condition.BreakerOpen, false)
	log := r.log.to(down)
	between(t, "requests", len(log), 288, 299)
	for i := range log[1:] {
		between(t, "gap", log[i+1].At-log[i].At, 0, 5*minute)
	}
	equal(t, "probes of the one that rejects", len(r.log.to(rejecting).by(webhook.TriggerProbe)), 0)
}

func TestRecoveryRampsFromOne(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(hour, simulate.Refusal()))
	r.stream(e, order, second, hour)
	r.Run(hour + 6*minute)
	r.wantAllDelivered(e)

	after := r.log.since(hour)
	for trip, most := range []int{1, 1, 2, 4, 8, 16} {
		end := after[0].At + time.Duration(trip+1)*simulate.Latency
		between(t, fmt.Sprint("open in round trip ", trip), after.where(func(s sent) bool { return s.At < end }).peak(), 1, most)
	}
	equal(t, "most open in the end", after.peak(), webhook.DefaultMaxConcurrency)
}

func TestRecoveryPullsARetryOncePerStep(t *testing.T) {
	r := newRig(t)
	working := rejectsIf(func(d *webhook.Delivery) bool { return d.Event == 1 })
	e := r.proven(1, working)
	r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder("10h,10h") })
	r.stream(e, order, second, 10*second)
	r.Run(minute)
	equal(t, "attempts after ordinary successes", len(r.log.of(1)), 1)

	outages := func() {
		for range 3 {
			e.Receiver = refuses
			r.stream(e, order, second, 30*second)
			r.Run(20 * second)
			e.Receiver = working
			r.Run(10 * minute)
		}
	}
	outages()
	equal(t, "pulled by three recoveries", len(r.log.of(1).by(webhook.TriggerRecovery)), 1)
	r.Run(12 * hour)
	equal(t, "steps spent before its first retry", r.log.of(1).by(webhook.TriggerRetry)[0].Delivery.Step, 1)
	outages()
	equal(t, "pulled after another step", len(r.log.of(1).by(webhook.TriggerRecovery)), 2)
	equal(t, "pending", e.Count(webhook.Pending), 1)
}

func TestRecoveryPullsARequestThatWasStillHanging(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(25*second, simulate.Hang()))
	r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder("10h") })
	for _, at := range []time.Duration{0, 20 * second, 26 * second} {
		r.After(at, func() { e.Publish(order) })
	}
	r.Run(minute)
	r.wantAllDelivered(e)
}

func TestPoisonEventsDoNotHoldBackTheRest(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, rejectsIf(func(d *webhook.Delivery) bool { return d.Event <= 8 }))
	burst(e, order, 8)
	r.Run(second)
	r.stream(e, order, 7*minute, day)
	r.Run(day)
	good := r.log.where(func(s sent) bool { return s.Delivery.Event > 8 })
	equal(t, "attempts of the others", len(good), e.Published()-8)
	between(t, "their longest wait", good.longestWait(), 0, second)
}

func TestManyPoisonEventsDoNotUseUpTheProbes(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, rejectsIf(func(d *webhook.Delivery) bool { return d.Event <= 2000 }))
	burst(e, order, 2000)
	r.Run(10 * second)
	equal(t, "breaker", e.Condition.BreakerOpen, true)
	r.stream(e, order, second, 5*minute)
	r.Run(6 * minute)
	equal(t, "delivered", e.Count(webhook.Succeeded), 300)
}

func TestOtherTypesPassTheBreakerThatAPoisonTypeOpened(t *testing.T) {
	r := newRig(t, func(c *simulate.Config) { c.Read = 200 * ms }) // so the backlog is slow to search
	e := r.proven(1, rejectsIf(func(d *webhook.Delivery) bool { return d.Type == "poison" }))
	burst(e, &simulate.Event{Type: "poison", Priority: webhook.Normal}, 20_000)
	for _, wait := range []time.Duration{5500 * ms, 5 * second, 3 * hour} {
		r.Run(wait)
		equal(t, "breaker", e.Condition.BreakerOpen, true)
		e.Publish(order)
		r.Run(second)
		equal(t, "state after a second", e.State(webhook.Stamp(e.Published())), webhook.Succeeded)
	}
}

func TestConditionSurvivesARestart(t *testing.T) {
	r := newRig(t)
	dead, held := r.proven(1, refuses), r.proven(2, simulate.FailsUntil(second, retryAfter(429, hour)))
	fresh := r.untried(3, accepts)
	burst(dead, order, 500)
	held.Publish(order)
	fresh.Publish(order)
	r.Run(50 * minute)
	since := dead.Condition.FailingSince

	r.Restart()
	held.Publish(order)
	burst(fresh, order, 1000)
	r.Run(9 * minute)
	after := r.log.since(50 * minute)
	between(t, "requests through the breaker", len(after.to(dead)), 1, 3)
	equal(t, "failing since", dead.Condition.FailingSince, since)
	equal(t, "failing notices", r.notices[webhook.NoticeFailing], 1)
	equal(t, "requests during the hold", len(after.to(held)), 0)
	equal(t, "most open at the proven URL", after.to(fresh).peak(), webhook.DefaultMaxConcurrency)
	r.Run(2 * minute)
	r.wantAllDelivered(held)
}

func TestRecoveryGoesOnAfterARestart(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(4*second, simulate.Refusal()))
	r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule, ep.RateLimit = ladder("10h"), 50 })
	burst(e, order, 100)
	for e.Count(webhook.Succeeded) < 20 && r.Elapsed() < hour {
		r.Run(10 * ms)
	}
	between(t, "pending at the crash", e.Count(webhook.Pending), 70, 80)
	r.Restart()
	r.Run(10 * second)
	r.wantAllDelivered(e)
}
