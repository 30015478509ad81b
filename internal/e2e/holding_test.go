package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestACancelledRequestHoldsItsKeyUntilItCloses(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		endpoint := n.subscribe("acme", r, object{"ordering": "key"})
		publish := func(key string) string {
			return as[api.Receipt](n.call("POST", "/v1/events", object{"account": "acme", "type": "t", "data": 0, "ordering_key": key}), http.StatusAccepted).ID
		}
		first := publish("a")
		r.await(1)
		n.runJob(cancelPath, object{"endpoint": endpoint.ID}, 1)
		next, other := publish("a"), publish("b")
		n.awaitReason("event="+other, 1, webhook.WaitSending)
		if d := n.deliveries("event=" + next)[0]; *d.Reason == "sending" {
			t.Error("two requests of one key are open")
		}
		r.await(2)
		close(release)
		wantArrivals(t, r.await(3), first, other, next)
	})
}

func TestAFailedReplayUndoesNoSuccess(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.publish("acme", "t", "0")
		endpoint := n.subscribe("acme", r, object{"retry_schedule": []string{}})
		arrived := n.publish("acme", "t", "1").ID
		n.awaitDeliveries("state=succeeded", 1)
		r.play(answer(http.StatusForbidden))
		n.runJob(replayPathOf(endpoint), object{"which": "all"}, 2)
		n.awaitDeliveries("state=pending", 0)
		if got := n.deliveries("state=succeeded"); len(got) != 1 || got[0].Event != arrived || got[0].Attempts != 2 {
			t.Fatalf("succeeded: %+v", got)
		}
		n.runJob(replayPathOf(endpoint), nil, 1)
	})
}

func TestHandshakesWaitOutAPause(t *testing.T) {
	for name, scope := range map[string]object{"all": {}, "account": {"account": "a"}} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, in *installation) {
				n, to := in.start(), newGateway(t, nil, consenting)
				n.publish("a", "t", "0")
				n.sending("pause", scope)
				path := "/v1/webhook_endpoints/" + to.endpoint(n.client, object{"handshake": true}).ID
				n.call("POST", path+"/handshake", nil).refused(http.StatusConflict, webhook.CodeConflict, "")
				if asked := len(to.got("OPTIONS")); asked > 0 {
					t.Errorf("asked %d times", asked)
				}
				n.sending("resume", scope)
				await(t, "consent", func() bool { return get[api.Endpoint](n.client, path).Consent.State == "granted" })
			})
		})
	}
}

func TestADeadProxyIsTheReasonGiven(t *testing.T) {
	n := onSQLite(t).start(func(c *server.Config) { c.EgressProxy = "http://127.0.0.1:1" })
	n.subscribe("acme", newReceiver(t, nil), nil)
	n.publishMany("acme", "t", 3)
	n.awaitReason("state=pending", 3, webhook.WaitOwnFault)
}

func TestThePortalRevokesOnlyTheKeysMadeThere(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		operators, v := n.makeKey("account", "a"), n.enterPortal("a", "account")
		v.submit("/portal/settings", url.Values{"role": {"account"}}, http.StatusOK)
		settings := v.open("/portal/settings", http.StatusOK)
		for _, key := range list[api.Key](n.client, "/v1/api_keys?account=a") {
			if offered := strings.Contains(string(settings.body), "/revoke/"+key.ID); offered == (key.ID == operators.ID) {
				t.Errorf("a button for %+v: %t", key, offered)
			}
			if key.ID == operators.ID {
				v.submit("/portal/revoke/"+key.ID, nil, http.StatusForbidden).says("only the operator")
			} else {
				v.submit("/portal/revoke/"+key.ID, nil, http.StatusSeeOther)
			}
		}
		if left := list[api.Key](n.client, "/v1/api_keys?account=a"); len(left) != 1 || left[0].ID != operators.ID {
			t.Errorf("left: %+v", left)
		}
	})
}

func TestARefusedOutcomeIsStoredLaterAndNotSentAgain(t *testing.T) {
	in := onPostgres(t)
	r, n, db := newReceiver(t, nil), in.start(), in.db()
	n.subscribe("acme", r, nil)
	// A sequence counts the refusals, since it is not rolled back.
	_, err := db.Exec("CREATE SEQUENCE doorbell.tries; ALTER TABLE doorbell.deliveries ADD CHECK (nextval('doorbell.tries') > 4)")
	check(t, err)
	event := n.publish("acme", "t", "0").ID
	n.awaitDeliveries("state=succeeded", 1)
	wantArrivals(t, r.got(), event)
}
