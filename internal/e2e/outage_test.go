package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (c *client) healthOf(endpoint api.Endpoint) api.Health {
	c.t.Helper()
	return get[api.Health](c, "/v1/webhook_endpoints/"+endpoint.ID+"/health")
}

func (c *client) awaitDisabled(endpoint api.Endpoint, why webhook.Reason) {
	c.t.Helper()
	await(c.t, "the endpoint to be disabled", func() bool {
		endpoint = get[api.Endpoint](c, "/v1/webhook_endpoints/"+endpoint.ID)
		return endpoint.Status == webhook.Disabled
	})
	if *endpoint.DisabledReason != string(why) {
		c.t.Errorf("disabled as %s, want %s", *endpoint.DisabledReason, why)
	}
}

func TestGoneDisablesTheEndpoint(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, answer(http.StatusGone)), in.start()
		endpoint := n.subscribe("acme", r, object{"max_concurrency": 1})
		events := n.publishMany("acme", "a", 4)
		n.awaitDisabled(endpoint, webhook.DisabledGone)
		n.awaitReason("state=failed", 4, webhook.ReasonDisabled)
		n.publish("acme", "a", "0")
		n.awaitReason("state=skipped", 1, webhook.ReasonDisabled)
		wantArrivals(t, r.got(), events[0])
	})
}

func TestAnEndpointIsDisabledAfterBeingDownButNotForOneBadEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		down, picky := newReceiver(t, answer(http.StatusBadGateway)), newReceiver(t, answer(http.StatusBadRequest))
		n := in.start(func(c *server.Config) { c.DisableAfter = webhook.Duration(time.Second) })
		ladder := object{"retry_schedule": []string{"1h"}}
		spared := n.subscribe("picky", picky, ladder)
		endpoint := n.subscribe("acme", down, ladder)
		n.publish("picky", "a", "0")
		n.awaitAttempts("account=picky", 1)
		for round := range 2 { // enabling starts the count afresh
			began := time.Now()
			n.publish("acme", "a", "0")
			n.awaitDisabled(endpoint, webhook.DisabledFailing)
			n.awaitReason("state=failed", round+1, webhook.ReasonDisabled)
			if lasted := time.Since(began); lasted < time.Second {
				t.Errorf("disabled after %s", lasted)
			}
			n.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		}
		n.awaitReason("endpoint="+spared.ID, 1, webhook.WaitRetry)
	})
}

func TestRetryAfterHoldsTheEndpointOverARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, func(w http.ResponseWriter, _ hook) {
			w.Header().Set("Retry-After", "6")
			w.WriteHeader(http.StatusTooManyRequests)
		}), in.start()
		endpoint := n.subscribe("acme", r, nil)
		n.publish("acme", "a", "0")
		n.awaitAttempts("account=acme", 1)
		r.play(nil)
		until := r.got()[0].at.Add(6 * time.Second).Truncate(time.Millisecond)

		n.restart()
		n.publish("acme", "a", "1")
		for _, d := range n.awaitReason("state=pending", 2, webhook.WaitRetryAfter) {
			if time.Time(d.NextAttemptAt).Before(until) {
				t.Errorf("delivery: %+v; want it to wait until %s", d, until)
			}
		}
		if h := n.healthOf(endpoint); time.Time(h.HeldUntil).Before(until) {
			t.Errorf("health: %+v", h)
		}
		for _, h := range r.await(3)[1:] {
			if h.at.Before(until) {
				t.Errorf("%s came %s early", h.id, until.Sub(h.at))
			}
		}
	})
}

func TestAnOutageIsProbedOverARestartAndToldInTwoNotices(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, operator, n := newReceiver(t, answer(http.StatusServiceUnavailable)), newReceiver(t, nil), in.start()
		n.subscribe(webhook.OperatorAccount, operator, nil)
		endpoint := n.subscribe("acme", r, object{"retry_schedule": []string{"5500ms", "1h"}})
		n.publishMany("acme", "a", 8)
		n.awaitReason("account=acme", 8, webhook.WaitBreaker)
		since := n.healthOf(endpoint).FailingSince
		operator.await(1)

		n.restart()
		restarted := len(n.attempts("account=acme"))
		n.publishMany("acme", "a", 4)
		if h := n.healthOf(endpoint); h.Breaker != "open" || h.Score != 0 || h.FailingSince != since || h.Backlog != 12 {
			t.Errorf("health: %+v; want it failing since %v", h, time.Time(since))
		}
		var probes []api.Attempt
		await(t, "two probes", func() bool { probes = n.attempts("account=acme")[restarted:]; return len(probes) >= 2 })
		if slices.ContainsFunc(probes, func(a api.Attempt) bool { return a.Trigger != string(webhook.TriggerProbe) }) {
			t.Errorf("not only probes were sent: %+v", probes)
		}

		// Retries that are an hour away come with the recovery.
		r.play(nil)
		n.awaitDeliveries("account=acme&state=succeeded", 12)
		if h := n.healthOf(endpoint); h.Breaker != "closed" || !time.Time(h.FailingSince).IsZero() || h.Backlog != 0 {
			t.Errorf("health: %+v", h)
		}
		wantNotices(t, operator.await(2), endpoint, webhook.NoticeFailing, webhook.NoticeRecovered)
	})
}

func TestAMendedURLGetsWaitingRetriesAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		wrong, right, n := newReceiver(t, answer(http.StatusNotFound)), newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", wrong, object{"retry_schedule": []string{"1h"}})
		right.trust(endpoint.Secret)
		events := n.publishMany("acme", "a", 3)
		for _, d := range n.awaitReason("state=pending", 3, webhook.WaitRetry) {
			if wait := time.Time(d.NextAttemptAt).Sub(time.Time(d.LastAttemptAt)); wait < time.Hour || wait > 73*time.Minute {
				t.Errorf("a retry waits %s", wait)
			}
		}
		n.restart()
		if mended := n.changeEndpoint(endpoint.ID, object{"url": right.url}); !time.Time(mended.FailingSince).IsZero() {
			t.Errorf("endpoint: %+v", mended)
		}
		n.awaitDeliveries("state=succeeded", 3)
		wantArrivalsInAnyOrder(t, wrong.got(), events...)
		wantArrivalsInAnyOrder(t, right.got(), events...)
	})
}
