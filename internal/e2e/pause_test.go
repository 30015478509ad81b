package e2e

import (
	"net/http"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// sending pauses or resumes.
func (c *client) sending(verb string, scope object) {
	c.t.Helper()
	if got := as[api.Sending](c.call("POST", "/v1/sending/"+verb, scope), http.StatusOK); got.Paused != (verb == "pause") {
		c.t.Fatalf("%s: %+v", verb, got)
	}
}

func TestEachPauseHoldsOverARestartUntilItIsLifted(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("free", r, nil)
		n.subscribe("held", r, nil)
		endpoint := n.subscribe("own", r, nil)
		n.sending("pause", object{})
		n.sending("pause", object{"account": "held"})
		n.changeEndpoint(endpoint.ID, object{"status": "paused"})
		own, held, free := n.publishMany("own", "a", 3), n.publishMany("held", "a", 3), n.publishMany("free", "a", 3)

		n.restart()
		n.awaitReason("state=pending", 9, webhook.WaitPaused)
		if !get[api.Sending](n.client, "/v1/sending").Paused || !get[api.Account](n.client, "/v1/accounts/held").Paused {
			t.Error("a pause is not shown")
		}
		wantArrivals(t, r.got())

		n.sending("resume", object{})
		n.awaitReason("state=pending", 6, webhook.WaitPaused)
		n.restart()
		free = append(free, n.publish("free", "a", "0").ID)
		n.awaitReason("state=pending", 6, webhook.WaitPaused)
		wantArrivalsInAnyOrder(t, r.got(), free...)

		n.sending("resume", object{"account": "held"})
		n.awaitReason("state=pending", 3, webhook.WaitPaused)
		wantArrivalsInAnyOrder(t, r.got()[4:], held...)
		n.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		n.awaitDeliveries("state=succeeded", 10)
		wantArrivalsInAnyOrder(t, r.got()[7:], own...)
	})
}

func TestAPauseLetsOpenRequestsEndAndStartsNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		n.subscribe("acme", r, object{"max_concurrency": 1})
		events := n.publishMany("acme", "a", 5)
		r.await(1)
		n.awaitReason("event="+events[0], 1, webhook.WaitSending)
		n.awaitReason("event="+events[1], 1, webhook.WaitBacklog)
		n.sending("pause", object{"account": "acme"})
		close(release)
		n.awaitReason("state=pending", 4, webhook.WaitPaused)
		wantArrivals(t, r.got(), events[0])
		n.sending("resume", object{"account": "acme"})
		n.awaitDeliveries("state=succeeded", 5)
		wantArrivals(t, r.got(), events...)
	})
}

func TestAServerStartedPausedSendsOnceResumed(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start(func(c *server.Config) { c.Paused = true })
	n.subscribe("acme", r, nil)
	event := n.publish("acme", "a", "0").ID
	n.awaitReason("state=pending", 1, webhook.WaitPaused)
	n.sending("resume", object{})
	wantArrivals(t, r.await(1), event)
}
