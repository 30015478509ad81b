package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func awaitReady(c *client) {
	c.t.Helper()
	await(c.t, "/readyz", func() bool { return c.call("GET", "/readyz", nil).status == http.StatusOK })
}

func TestTheDatabaseGoesSilent(t *testing.T) {
	n, proxy := onPostgres(t).startBehindProxy()
	release := make(chan struct{})
	r := newReceiver(t, holdUntil(release))
	n.subscribe("a", r, nil)
	ids := n.publishMany("a", "t", 250) // more than a lane holds
	r.await(10)

	proxy.silence.Lock()
	speak := sync.OnceFunc(proxy.silence.Unlock)
	defer speak()
	close(release)
	reply := n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", "k")
	if reply.refused(503, webhook.CodeUnavailable, ""); reply.header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	n.call("GET", "/readyz", nil).refused(503, webhook.CodeUnavailable, "")
	get[api.Probe](n.client, "/healthz")
	if *fullSize {
		time.Sleep(30 * time.Second)
	}
	speak()

	// No call is made meanwhile, so nothing but the server itself gets this going.
	r.await(len(ids))
	awaitReady(n.client)
	ids = append(ids, as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", "k"), http.StatusAccepted).ID)
	n.awaitDeliveries("state=succeeded", len(ids))
	if numberedInOrder(t, r.got(), ids); len(r.got()) != len(ids) || len(n.attempts("")) != len(ids) {
		t.Errorf("%d requests and %d attempts for %d events", len(r.got()), len(n.attempts("")), len(ids))
	}
}

func TestTheAnswerToAPublishIsLost(t *testing.T) {
	n, proxy := onPostgres(t).startBehindProxy()
	r := newReceiver(t, nil)
	n.subscribe("a", r, nil)
	proxy.doomed.Store(new("doomed.type"))
	n.call("POST", "/v1/events", eventJSON("a", "doomed.type", "1"), "Idempotency-Key", "k").refused(503, webhook.CodeUnavailable, "")

	unheardOf := r.await(1)[0]
	repeated := as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "doomed.type", "1"), "Idempotency-Key", "k"), http.StatusOK)
	next := n.publish("a", "t", "2")
	n.awaitDeliveries("state=succeeded", 2)
	if numberedInOrder(t, r.got(), []string{repeated.ID, next.ID}); repeated.ID != unheardOf.id || len(r.got()) != 2 {
		t.Errorf("%s arrived, %s was acknowledged; %d requests", unheardOf.id, repeated.ID, len(r.got()))
	}
}

func TestTheAnswerToEachOutcomeIsLost(t *testing.T) {
	n, proxy := onPostgres(t).startBehindProxy()
	r := newReceiver(t, func(w http.ResponseWriter, h hook) {
		reply := fmt.Sprint("doomed reply ", h.id, h.try)
		proxy.doomed.Store(&reply)
		if h.sequence == 2 || h.try < 3 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, reply)
	})
	n.subscribe("a", r, object{"retry_schedule": []string{"10ms", "10ms"}})
	for i, state := range []string{"succeeded", "failed"} {
		awaitReady(n.client)
		n.publish("a", "t", "1")
		if d := n.awaitDeliveries("state="+state, 1)[0]; d.Attempts != 3 || len(r.got()) != 3*(i+1) || proxy.doomed.Load() != nil {
			t.Errorf("%+v after %d requests", d, len(r.got()))
		}
	}
}

func TestTheAnswerToAChangeIsLost(t *testing.T) {
	n, proxy := onPostgres(t).startBehindProxy()
	r := newReceiver(t, nil)
	endpoint := n.subscribe("a", r, object{"status": "paused"})
	waiting := n.publish("a", "t", "1")
	proxy.doomed.Store(new("enabled"))
	n.call("PATCH", "/v1/webhook_endpoints/"+endpoint.ID, object{"status": "enabled", "url": r.url + "/new"}).refused(503, webhook.CodeUnavailable, "")

	r.await(1)
	next := n.publish("a", "t", "2")
	numberedInOrder(t, r.await(2), []string{waiting.ID, next.ID})
	for _, h := range r.got() {
		if h.target != "/new" {
			t.Errorf("%s went to %s", h.id, h.target)
		}
	}
}

func TestTheAnswerToAPauseIsLost(t *testing.T) {
	n, proxy := onPostgres(t).startBehindProxy()
	r := newReceiver(t, nil)
	n.subscribe("a", r, nil)
	as[api.Sending](n.call("POST", "/v1/sending/pause", nil), http.StatusOK)
	event := n.publish("a", "t", "1")
	proxy.doomed.Store(new("false"))
	n.call("POST", "/v1/sending/resume", nil).refused(503, webhook.CodeUnavailable, "")
	if get[api.Sending](n.client, "/v1/sending").Paused {
		t.Fatal("the commit did not land")
	}
	numberedInOrder(t, r.await(1), []string{event.ID})
}
