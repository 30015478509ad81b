package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestARateLimitSpacesRequestsAndAChangeOfItHoldsAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", r, object{"rate_limit": 0.001})
		n.publishMany("acme", "a", 7)
		for _, d := range n.awaitReason("state=pending", 6, webhook.WaitRateLimit) {
			if time.Until(time.Time(d.NextAttemptAt)) < 15*time.Minute {
				t.Errorf("delivery: %+v", d)
			}
		}
		changed := time.Now()
		n.changeEndpoint(endpoint.ID, object{"rate_limit": 5})
		if took := r.await(7)[6].at.Sub(changed); took < time.Second {
			t.Errorf("six requests at five a second took %s", took)
		}
	})
}

func TestOpenRequestsAreCappedByEndpointAndByAccount(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		endpoint := n.subscribe("acme", r, object{"max_concurrency": 2})
		n.publishMany("acme", "a", 10)
		r.await(2)
		if h := n.healthOf(endpoint); h.InFlight != 2 || h.CurrentCap != 2 || h.Backlog != 10 {
			t.Errorf("health: %+v", h)
		}

		as[api.Account](n.call("PATCH", "/v1/accounts/small", object{"limits": object{"concurrency": 3}}), http.StatusOK)
		other := newReceiver(t, holdUntil(release))
		first, second := n.subscribe("small", other, nil), n.subscribe("small", other, nil)
		n.publishMany("small", "a", 5)
		other.await(3)
		if open := n.healthOf(first).InFlight + n.healthOf(second).InFlight; open != 3 {
			t.Errorf("the account has %d requests open", open)
		}
		close(release)
		n.awaitDeliveries("state=succeeded", 20)
	})
}

func TestAnEndpointHasItsOwnTimeoutAndLadder(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, holdUntil(nil)), in.start()
		n.subscribe("acme", r, object{"timeout": "1s", "retry_schedule": []string{"400ms"}})
		n.publish("acme", "a", "0")
		n.awaitReason("state=failed", 1, webhook.ReasonExhausted)
		attempts := n.awaitAttempts("account=acme", 2)
		for _, a := range attempts {
			if a.Error == nil || !strings.Contains(*a.Error, "timeout") || a.DurationMS < 1000 || a.DurationMS >= 15_000 {
				t.Errorf("attempt: %+v", a)
			}
		}
		if gap := time.Time(attempts[1].CreatedAt).Sub(time.Time(attempts[0].CreatedAt)); gap < 1400*time.Millisecond {
			t.Errorf("the retry began %s after the first attempt", gap)
		}
	})
}

func TestHigherPrioritiesPassABacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		n.subscribe("acme", r, object{"max_concurrency": 1})
		publish := func(priority string) string {
			return as[api.Receipt](n.call("POST", "/v1/events", object{"account": "acme", "type": "a", "data": 0, "priority": priority}), http.StatusAccepted).ID
		}
		open := publish("normal")
		r.await(1)
		low, normal, high := publish("low"), []string{publish("normal"), publish("normal")}, []string{publish("high"), publish("high")}
		close(release)
		wantArrivals(t, r.await(6), slices.Concat([]string{open}, high, normal, []string{low})...)
	})
}

func TestPrioritiesHoldForABacklogThatIsReadFromTheQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("acme", r, object{"max_concurrency": 1, "rate_limit": 5})
		n.sending("pause", object{})
		n.publishMany("acme", "a", 600)
		high := as[api.Receipt](n.call("POST", "/v1/events", object{"account": "acme", "type": "a", "data": 0, "priority": "high"}), http.StatusAccepted).ID
		n.restart()
		n.sending("resume", object{})
		if !slices.ContainsFunc(r.await(20)[:20], func(h hook) bool { return h.id == high }) {
			t.Error("the high event is not among the first twenty")
		}
	})
}
