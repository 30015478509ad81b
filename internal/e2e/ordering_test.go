package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// publishKeyed publishes count events of the account "acme" under a key, which is also their type.
func (c *client) publishKeyed(key string, count int) (ids []string) {
	c.t.Helper()
	events := make([]object, count)
	for i := range events {
		// Order beats priority.
		events[i] = object{"account": "acme", "type": key, "ordering_key": key, "data": i, "priority": []string{"low", "normal", "high"}[i%3]}
	}
	for _, result := range as[api.BatchReceipt](c.call("POST", "/v1/events/batch", object{"events": events}), http.StatusOK).Data {
		if result.Error != nil {
			c.t.Fatalf("publishing: %+v", result.Error)
		}
		ids = append(ids, result.ID)
	}
	return ids
}

func underKey(key string, hooks []hook) []hook {
	return slices.DeleteFunc(slices.Clone(hooks), func(h hook) bool { return h.Type != key })
}

// refuseEveryThirdOnce gives later events the time to overtake.
func refuseEveryThirdOnce(w http.ResponseWriter, h hook) {
	if h.sequence%3 == 0 && h.try == 1 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// withoutRetries keeps one of each run of requests for the same event.
func withoutRetries(hooks []hook) []hook {
	return slices.CompactFunc(slices.Clone(hooks), func(a, b hook) bool { return a.id == b.id })
}

func TestEachKeyKeepsItsOrderThroughFailuresAndARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseEveryThirdOnce), in.start()
		n.subscribe("acme", r, object{"ordering": "key"})
		events := map[string][]string{}
		for range 2 {
			for _, key := range []string{"a", "b", "c"} {
				events[key] = append(events[key], n.publishKeyed(key, 8)...)
			}
			n.restart()
		}
		n.awaitDeliveries("state=succeeded", 48)
		for key, want := range events {
			wantArrivals(t, withoutRetries(underKey(key, r.got())), want...)
		}
		if got := len(r.got()); got != 48+16 {
			t.Errorf("%d requests for 48 events and 16 refusals", got)
		}
	})
}

func TestOrderingByEndpointSpansKeysAndAFailedDeliveryReleasesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if h.sequence == 2 {
				w.WriteHeader(http.StatusBadRequest)
			}
		}), in.start()
		n.subscribe("acme", r, object{"ordering": "endpoint", "retry_schedule": []string{"200ms"}})
		e := slices.Concat(n.publishKeyed("a", 2), n.publishKeyed("b", 2), n.publishMany("acme", "keyless", 1))
		n.awaitDeliveries("state=succeeded", 4)
		n.awaitReason("state=failed", 1, webhook.ReasonExhausted)
		wantArrivals(t, r.got(), e[0], e[1], e[1], e[2], e[3], e[4])
	})
}

func TestAStuckKeyHoldsBackOnlyItselfAndAResendGoesPastIt(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if h.sequence == 1 && h.try == 1 {
				w.WriteHeader(http.StatusBadRequest)
			}
		}), in.start()
		endpoint := n.subscribe("acme", r, object{"ordering": "key", "retry_schedule": []string{"1h"}})
		resend := func(event string) {
			as[api.Resent](n.call("POST", "/v1/events/"+event+"/resend?endpoint="+endpoint.ID, nil), http.StatusAccepted)
		}
		stuck := n.publishKeyed("stuck", 700) // more than a lane's window
		n.awaitReason("event="+stuck[0], 1, webhook.WaitRetry)
		n.restart()
		free := append(n.publishKeyed("free", 5), n.publishMany("acme", "free", 1)...)
		n.awaitDeliveries("state=succeeded", 6)
		wantArrivalsInAnyOrder(t, r.got()[1:], free...)
		n.awaitReason("event="+stuck[699], 1, webhook.WaitOrdering)

		resend(stuck[2])
		n.awaitDeliveries("state=succeeded", 7)
		wantArrivals(t, underKey("stuck", r.got()), stuck[0], stuck[2])
		resend(stuck[0]) // its success frees the key
		wantArrivals(t, underKey("stuck", r.await(12)[:12]), stuck[0], stuck[2], stuck[0], stuck[1], stuck[3], stuck[4])
	})
}

func TestTurningOrderingOnAppliesToTheBacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseEveryThirdOnce), in.start()
		endpoint := n.subscribe("acme", r, object{"status": "paused"})
		a, b := n.publishKeyed("a", 10), n.publishKeyed("b", 10)
		n.changeEndpoint(endpoint.ID, object{"status": "enabled", "ordering": "key"})
		a = append(a, n.publishKeyed("a", 3)...)
		n.awaitDeliveries("state=succeeded", 23)
		wantArrivals(t, withoutRetries(underKey("a", r.got())), a...)
		wantArrivals(t, withoutRetries(underKey("b", r.got())), b...)
	})
}

func TestTurningOrderingOffFreesWhatWaitsBehindAnOpenRequest(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if h.sequence == 1 && h.try == 1 {
				holdUntil(release)(w, h)
				w.WriteHeader(http.StatusInternalServerError)
			}
		}), in.start()
		endpoint := n.subscribe("acme", r, object{"ordering": "endpoint"})
		events := n.publishKeyed("a", 10)
		r.await(1)
		n.changeEndpoint(endpoint.ID, object{"ordering": "none"})
		n.awaitDeliveries("state=succeeded", 9)
		close(release)
		n.awaitDeliveries("state=succeeded", 10)
		wantArrivalsInAnyOrder(t, r.got()[1:], events...)
	})
}
