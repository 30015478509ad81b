package lane_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestLadder(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, answers(403))
	e.Publish(order)
	r.Run(6 * day)

	gaps, jittered := ladder(webhook.DefaultLadder), false
	equal(t, "attempts", len(r.log), len(gaps)+1)
	between(t, "the first attempt", r.log[0].At, 0, 10*ms)
	for i, gap := range gaps {
		got := r.log[i+1].At - r.log[i].end()
		between(t, "gap "+gap.String(), got, gap.Std(), gap.Std()*6/5+10*ms)
		jittered = jittered || got > gap.Std()*11/10
	}
	equal(t, "jitter", jittered, true)
	equal(t, "exhausted", r.reasons[webhook.ReasonExhausted], 1)
	equal(t, "status after one bad event", e.Settings().Status, webhook.Enabled)
	r.wantIdle()
}

func TestEndpointsOwnLadder(t *testing.T) {
	for gaps, attempts := range map[string]int{"": 1, "1s,2s": 3} {
		t.Run(gaps, func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, answers(403))
			r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder(gaps) })
			e.Publish(order)
			r.Run(5 * second)
			equal(t, "attempts", len(r.log), attempts)
			equal(t, "state", e.State(1), webhook.Failed)
		})
	}
}

func TestCapGrowsOnlyWhileItIsTheLimit(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, accepts)
	r.stream(e, order, 50*ms, 10*second)
	r.Run(11 * second)
	equal(t, "cap under light load", r.capOf(e), 10)

	start := r.Elapsed()
	burst(e, order, 3000)
	r.Run(simulate.Latency)
	equal(t, "first round trip", len(r.log.since(start)), 10)
	r.Run(simulate.Latency)
	equal(t, "cap after ten successes", r.capOf(e), 20)
	r.Run(5 * second)
	equal(t, "most open", r.log.peak(), webhook.DefaultMaxConcurrency)
	r.wantAllDelivered(e)
}

func TestCapHalvesOncePerRoundTrip(t *testing.T) {
	for status, want := range map[int]int{503: 5, 429: 5, 500: 10} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, answers(status))
			burst(e, order, 10)
			r.Run(second)
			equal(t, "cap after ten failures together", r.capOf(e), want)
		})
	}
}

func TestLoweringMaxConcurrencyHoldsAtOnce(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, accepts)
	burst(e, order, 2000)
	r.Run(second)
	r.change(e, func(ep *webhook.Endpoint) { ep.MaxConcurrency = 3 })
	changed := r.Elapsed()
	r.Run(minute)
	equal(t, "most open", r.log.since(changed).peak(), 3)
	r.wantAllDelivered(e)
}

func TestRateLimit(t *testing.T) {
	for _, rate := range []float64{0.01, 1, 7, 500} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, acceptsAfter(10*ms))
			r.change(e, func(ep *webhook.Endpoint) { ep.RateLimit = rate })
			burst(e, order, 1000)
			e.Test()
			ideal := time.Duration(1000 / rate * float64(second))
			r.Run(ideal*102/100 + 50*ms)
			r.wantAllDelivered(e)
			period := max(second, ideal/1000)
			equal(t, "most in a period", r.log.busiest(period), max(1, int(rate)))
		})
	}
}

func TestRetryAfterHoldsTheWholeEndpoint(t *testing.T) {
	for _, status := range []int{429, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, simulate.FailsUntil(second, retryAfter(status, 20*minute)))
			e.Publish(order)
			r.Run(second)
			e.Publish(urgent)
			e.Resend(1)
			e.Test()
			r.Run(21 * minute)
			between(t, "the hold", r.log[1].At-r.log[0].end(), 20*minute, 20*minute+10*ms)
			r.wantAllDelivered(e)
		})
	}
}

func TestOwnFaultsCostTheEndpointNothing(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(hour, ownFault))
	r.change(e, func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder("") })
	burst(e, order, 50)
	r.Run(hour - second)
	equal(t, "pending", e.Count(webhook.Pending), 50)
	equal(t, "failing since", e.Condition.FailingSince, time.Time{})
	equal(t, "cap", r.capOf(e), 10)
	equal(t, "alerts", r.notices[webhook.NoticeOwnFailure], 1)
	between(t, "tries", len(r.log), 120, 1500)

	r.Run(35 * second)
	r.wantAllDelivered(e)
	equal(t, "requests that were not first attempts", len(r.log)-len(r.log.by(webhook.TriggerFirst)), 0)
}

func TestResendsAndTestsPassOnlyTheEndpointsOwnStops(t *testing.T) {
	type stop struct {
		apply  func(*rig, *simulate.Endpoint)
		passes int
	}
	for name, s := range map[string]stop{
		"breaker":  {func(r *rig, e *simulate.Endpoint) { burst(e, order, 9); r.Run(hour) }, 2},
		"paused":   {func(r *rig, e *simulate.Endpoint) { r.setStatus(e, webhook.Paused) }, 2},
		"disabled": {func(r *rig, e *simulate.Endpoint) { r.setStatus(e, webhook.Disabled) }, 2},
		"node":     {func(r *rig, _ *simulate.Endpoint) { r.Pause(true) }, 0},
		"account":  {func(r *rig, _ *simulate.Endpoint) { r.ChangeAccount(1, func(a *webhook.Account) { a.Paused = true }) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e := r.proven(1, refuses)
			e.Publish(order)
			r.Run(second)
			s.apply(r, e)
			e.Resend(1)
			e.Test()
			r.Run(second)
			equal(t, "sent", len(r.log.by(webhook.TriggerResend))+len(r.log.by(webhook.TriggerTest)), s.passes)
		})
	}
}

func TestSuccessfulResendDropsTheRetry(t *testing.T) {
	r := newRig(t)
	e := r.proven(1, simulate.FailsUntil(second, simulate.Reply(500)))
	e.Publish(order)
	r.Run(2 * second)
	e.Resend(1)
	r.Run(hour)
	equal(t, "requests", len(r.log), 2)
	r.wantAllDelivered(e)
}
