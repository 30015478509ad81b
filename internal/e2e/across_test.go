package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func withRoles(roles ...string) func(*server.Config) {
	return func(c *server.Config) { c.Roles = roles }
}

// acrossNodes runs a test on two API nodes beside two senders, so that all that it does crosses nodes.
func acrossNodes(t *testing.T, test func(t *testing.T, a, b *client)) {
	t.Parallel()
	for _, way := range []string{"direct", "pgbouncer"} {
		t.Run(way, func(t *testing.T) {
			in := onPostgres(t)
			if way == "pgbouncer" {
				in.Database = pgtest.Bouncer(t, in.Database)
			}
			a, b := in.start(withRoles("api")), in.start(withRoles("api"))
			in.start(withRoles("sender"))
			in.start(withRoles("sender"))
			awaitShares(a.client, 2)
			test(t, a.client, b.client)
		})
	}
}

func TestOneAccountPublishingOnTwoNodesKeepsItsOrder(t *testing.T) {
	acrossNodes(t, func(t *testing.T, a, b *client) {
		r := newReceiver(t, nil)
		a.subscribe("a", r, object{"ordering": "endpoint"})
		followed := []string{b.publish("a", "t", "0").ID}
		const each = 40
		var callers sync.WaitGroup
		for _, c := range []*client{a, b, a, b} {
			callers.Go(func() {
				for i := range 2 * each {
					// Every node is given every key, and as many events without one.
					key := []string{"", fmt.Sprint(i)}[i%2]
					if reply, err := c.try("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", key); err != nil || reply.status/100 != 2 {
						t.Error(reply, err)
					}
				}
			})
		}
		const total = 1 + 5*each
		for len(followed) < total && !t.Failed() {
			for _, e := range get[api.List[api.Event]](a, "/v1/events?wait=1m&after="+followed[len(followed)-1]).Data {
				followed = append(followed, e.ID)
			}
		}
		callers.Wait()
		a.awaitDeliveries("state=succeeded", total)
		if stored := eventIDs(b, "order=asc&account=a"); !slices.Equal(followed, stored) {
			t.Errorf("%d events were followed, and %d are stored", len(followed), len(stored))
		}
		numberedInOrder(t, r.got(), followed)
		wantArrivals(t, r.got(), followed...)
	})
}

func TestCapsAndRatesHoldAcrossNodes(t *testing.T) {
	acrossNodes(t, func(t *testing.T, a, b *client) {
		release := make(chan struct{})
		capped, paced := newReceiver(t, holdUntil(release)), newReceiver(t, nil)
		endpoint := a.subscribe("a", capped, object{"max_concurrency": 3})
		a.subscribe("a", paced, object{"rate_limit": 10})
		start := time.Now()
		a.publishMany("a", "t", 6)
		b.publishMany("a", "t", 6)
		if took := paced.await(12)[11].at.Sub(start); took < time.Second {
			t.Errorf("twelve requests at ten a second took %v", took)
		}
		await(t, "the sender's report", func() bool { return b.healthOf(endpoint).InFlight == 3 })
		if len(capped.got()) != 3 {
			t.Errorf("%d requests are open", len(capped.got()))
		}
		close(release)
		b.awaitDeliveries("state=succeeded", 24)
	})
}

func TestChangesHoldAtOnceAcrossNodes(t *testing.T) {
	acrossNodes(t, func(t *testing.T, a, b *client) {
		r := newReceiver(t, nil)
		endpoint := a.subscribe("a", r, nil)
		for i := range 10 {
			a.changeEndpoint(endpoint.ID, object{"url": fmt.Sprint(r.url, "/", i), "enabled_events": []string{fmt.Sprint("t", i)}})
			b.publish("a", fmt.Sprint("t", i), "1")
			if h := r.await(i + 1)[i]; h.target != fmt.Sprint("/", i) {
				t.Errorf("event %d went to %s", i, h.target)
			}
		}

		key := a.makeKey("publish", "")
		b.withKey(key.Key).publish("b", "t", "1")
		if reply := a.call("DELETE", "/v1/api_keys/"+key.ID, nil); reply.status/100 != 2 {
			t.Fatal(reply)
		}
		b.withKey(key.Key).call("POST", "/v1/events", eventJSON("b", "t", "1")).refused(401, webhook.CodeUnauthorized, "")

		a.putType("checked", `{"schema": {"type": "string"}, "validation": "enforce"}`)
		await(t, "the schema", func() bool { return b.call("POST", "/v1/events", eventJSON("b", "checked", "1")).status == 422 })

		as[api.Sending](a.call("POST", "/v1/sending/pause", nil), http.StatusOK)
		a.publish("a", "t9", "1")
		b.awaitReason("state=pending", 1, webhook.WaitPaused)
		as[api.Sending](b.call("POST", "/v1/sending/resume", nil), http.StatusOK)
		r.await(11)
	})
}

func TestJobsNoticesTestsAndHandshakesCrossNodes(t *testing.T) {
	acrossNodes(t, func(t *testing.T, a, b *client) {
		operator, r := newReceiver(t, nil), newReceiver(t, answer(http.StatusInternalServerError))
		a.subscribe(webhook.OperatorAccount, operator, object{"enabled_events": []string{string(webhook.NoticeFailed)}})
		endpoint := a.subscribe("a", r, object{"retry_schedule": []string{}})
		ids := b.publishMany("a", "t", 3)
		a.awaitDeliveries("account=a&state=failed", 3)
		operator.await(1)
		r.play(nil)
		b.runJob(replayPathOf(endpoint), nil, 3)
		a.awaitDeliveries("account=a&state=succeeded", 3)
		as[api.Resent](b.call("POST", "/v1/events/"+ids[0]+"/resend", nil), http.StatusAccepted)
		r.await(7)
		if attempt := a.ring(endpoint.ID); *attempt.Status != 200 {
			t.Errorf("%+v", attempt)
		}

		a.changeEndpoint(endpoint.ID, object{"status": "paused"})
		b.publishMany("a", "t", 20)
		a.runJob("/v1/deliveries/cancel", object{"account": "a"}, 20)
		b.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		last := a.publish("a", "t", "1")
		if got := r.await(9); got[8].id != last.ID {
			t.Errorf("%s was sent", got[8].id)
		}
		wantNotices(t, operator.got(), endpoint, webhook.NoticeFailed)

		to := newGateway(t, nil, consenting)
		if asked := to.endpoint(b, object{"handshake": true}); asked.Consent.State != "granted" || len(to.got("OPTIONS")) != 1 {
			t.Errorf("%+v", asked.Consent)
		}
	})
}

func TestRolesAndStatus(t *testing.T) {
	in := onPostgres(t)
	refusesToStart(t, in.serveCommand("--roles", "api,worker"), "--roles takes api, sender or both")
	r, front := newReceiver(t, nil), in.start(withRoles("api"))
	front.subscribe("a", r, nil)
	front.publish("a", "t", "1")
	status := func(code int, args ...string) string {
		cmd := command(t, append([]string{"status"}, args...)...)
		cmd.Env = append(cmd.Env, "DOORBELL_API_KEY="+adminKey, "DOORBELL_ENCRYPTION_KEY="+encryptionKey)
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code {
			t.Errorf("status ended with %v", cmd.ProcessState)
		}
		return string(output)
	}
	if said := status(1, "--database", in.Database); len(r.got()) > 0 || !strings.Contains(said, "Waiting deliveries: 1.") || !strings.Contains(said, "256 of 256 shards have no node") {
		t.Errorf("%d requests without a sender; status says:\n%s", len(r.got()), said)
	}

	sender := in.spawn("--roles", " sender ")
	r.await(1)
	awaitReady(sender.client)
	sender.call("GET", "/v1/events", nil).refused(404, webhook.CodeNotFound, "")
	if said := status(0, "--url", front.url); !strings.Contains(said, "sender  active, leader  256") {
		t.Errorf("status says:\n%s", said)
	}
	front.enterConsole().open("/console/nodes", 200).says("runs jobs", "256")

	newKey := base64.StdEncoding.EncodeToString(make([]byte, 32))
	refusesToStart(t, in.serveCommand("--encryption-key", newKey, "--previous-encryption-key", encryptionKey), "stop them all")
}
