package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

var fullSize = flag.Bool("full-size", false, "run the tests of big stores and long outages at the size that their names give")

func TestAReplayKeepsTheBytes(t *testing.T) {
	const data = `{"z":1, "a":[9007199254740993,1.10,1e308,"<b>&\u0000"],"z":4}`
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		endpoint := n.subscribe("a", r, object{"retry_schedule": []string{}})
		n.publish("a", "t", data)
		n.awaitDeliveries("state=failed", 1)
		n.runJob(replayPathOf(endpoint), nil, 1)
		if hooks := r.await(2); string(hooks[1].Data) != data || string(hooks[1].body) != string(hooks[0].body) {
			t.Errorf("first %s, and then %s", hooks[0].body, hooks[1].body)
		}
	})
}

func TestFiveHundredFailuresInAShortOutageDisableNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const failures = 500
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("a", r, nil)
		n.publish("a", "t", "1")
		n.awaitDeliveries("state=succeeded", 1) // a proven URL may fail faster

		// The outage ends early if the machine is slow, since the breaker would hold back the rest.
		var began time.Time
		var once sync.Once
		r.play(func(w http.ResponseWriter, h hook) {
			if once.Do(func() { began = h.at }); h.try == 1 && h.at.Sub(began) < 4*time.Second {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		n.publishMany("a", "t", failures)
		n.awaitDeliveries("state=succeeded", failures+1)
		if got := get[api.Endpoint](n.client, "/v1/webhook_endpoints/"+endpoint.ID); got.Status != "enabled" {
			t.Errorf("%+v", got)
		}
	})
}

func TestSixtyFourPublishersPortalReadsAndAPurgeAtOnce(t *testing.T) {
	const publishers, each = 64, 10
	r, n := newReceiver(t, nil), onSQLite(t).start(withRetention(50*time.Millisecond))
	n.subscribe("a", r, nil)
	visitor, first := n.enterPortal("a", "account_read"), n.publish("a", "t", "1").ID
	var callers sync.WaitGroup
	defer callers.Wait()
	purged := make(chan struct{})
	purge := sync.OnceFunc(func() { close(purged) })
	defer purge()
	for range publishers {
		callers.Go(func() {
			for i := range each {
				if i == each/2 {
					<-purged // so that the second half surely meets a purge
				}
				if reply, err := n.try("POST", "/v1/events", eventJSON("a", "t", "1")); err != nil || reply.status != http.StatusAccepted {
					t.Errorf("%v: %v", reply, err)
				}
			}
		})
	}
	awaitGone(n, first)
	purge()
	await(t, "every event to arrive", func() bool {
		visitor.open("/portal/events", http.StatusOK)
		return len(r.got()) > publishers*each
	})
	n.awaitDeliveries("state=pending", 0)
	for _, h := range r.got() {
		if h.try > 1 {
			t.Errorf("%s came again", h.id)
		}
	}
}

func TestNothingOfAFailingEndpointsSecretsIsInAMetric(t *testing.T) {
	const marker = "marker4711"
	r, n := newReceiver(t, answer(http.StatusForbidden)), onSQLite(t).start()
	n.subscribe("a", r, object{"url": strings.Replace(r.url, "//", "//ann:"+marker+"@", 1) + "/" + marker + "?token=" + marker, "headers": object{"X-Key": marker}})
	n.publish("a", "t", "1")
	if all := fmt.Sprint(n.awaitSeries(map[string]float64{"doorbell_failing_endpoints": 1})); strings.Contains(all, marker) {
		t.Error(all)
	}
}
