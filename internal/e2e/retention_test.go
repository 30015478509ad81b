package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func withRetention(d time.Duration) func(*server.Config) {
	return func(c *server.Config) { c.Retention = new(webhook.Duration(d)) }
}

func awaitGone(n *node, event string) {
	await(n.t, "retention to take "+event, func() bool { return n.call("GET", "/v1/events/"+event, nil).status == http.StatusNotFound })
}

func TestRetentionSparesAnEventThatStillWaits(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, to, failing := in.start(withRetention(time.Second)), newReceiver(t, nil), newReceiver(t, answer(http.StatusForbidden))
		n.subscribe("a", to, object{"enabled_events": []string{"done"}})
		n.subscribe("a", failing, object{"enabled_events": []string{"done"}})
		later := newReceiver(t, nil)
		paused := n.subscribe("a", later, object{"enabled_events": []string{"held"}, "status": "paused"})
		waiting, done := n.publish("a", "held", `{"n": 1.10}`), n.publish("a", "done", "1")

		awaitGone(n, done.ID)
		if got := len(to.got()) + len(failing.got()); got != 5 {
			t.Errorf("%d requests before the event went, want one success and four failures", got)
		}
		for table, want := range map[string]int{"events": 1, "queue": 1, "deliveries": 0, "attempts": 0} {
			var rows int
			if check(t, in.db().QueryRow("SELECT count(*) FROM "+table).Scan(&rows)); rows != want {
				t.Errorf("%s has %d rows, want %d", table, rows, want)
			}
		}
		if kept := get[api.Event](n.client, "/v1/events/"+waiting.ID); string(kept.Data) != `{"n": 1.10}` {
			t.Errorf("the waiting event holds %s", kept.Data)
		}
		n.changeEndpoint(paused.ID, object{"status": "enabled"})
		later.await(1)
		awaitGone(n, waiting.ID)
	})
}

func TestAForgottenRetentionFlagRemovesNothingSooner(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		unset := func(c *server.Config) { c.Retention = nil }
		wantDays := func(days float64) {
			t.Helper()
			n := in.start(unset)
			defer n.stop()
			if got := n.scrape()["doorbell_retention_seconds"] / webhook.Day.Seconds(); got != days {
				t.Errorf("it keeps %v days, want %v", got, days)
			}
		}
		wantDays(30)
		for _, step := range []struct{ given, then float64 }{{90, 90}, {0, 0}, {7, 30}, {30, 30}} {
			in.start(withRetention(time.Duration(step.given) * webhook.Day)).stop()
			wantDays(step.then)
			wantDays(step.then)
		}
	})
}

func TestASenderWithoutTheFlagLeadsByTheRecordedRetention(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start(withRetention(90 * webhook.Day))
		n.publish("a", "t", "0")
		n.stop()
		var ids []string
		for _, age := range []time.Duration{100 * webhook.Day, 60 * webhook.Day} {
			var id webhook.ID
			check(t, in.db().QueryRow("SELECT id FROM accounts").Scan(&id.Account))
			id.Stamp = webhook.StampAt(time.Now().Add(-age))
			_, err := in.db().Exec(fmt.Sprintf(`INSERT INTO events SELECT %d, account, type, priority, ordering_key, reference, api_version,
				occurred_at, test, channels, size, versions, data, trace FROM events LIMIT 1`, id.Stamp))
			check(t, err)
			ids = append(ids, webhook.KindEvent.Format(id))
		}
		n = in.start(func(c *server.Config) { c.Retention = nil })
		awaitGone(n, ids[0])
		get[api.Event](n.client, "/v1/events/"+ids[1])
	})
}

func TestCatchingUpPastTheRetentionIsGone(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start(withRetention(100 * time.Millisecond))
		old, other := n.publishMany("a", "t", 1200), n.publish("b", "t", "1")
		awaitGone(n, other.ID)
		n.stop()

		n = in.start()
		fresh := n.publish("a", "t", "1")
		for _, path := range []string{"/v1/events?after=", "/v1/events?wait=1s&after=", "/v1/events/stream?after="} {
			n.call("GET", path+old[len(old)-2], nil).refused(http.StatusGone, webhook.CodeGone, "after")
		}
		// Nothing after the last one that went is missing.
		if got := list[api.Event](n.client, "/v1/events?after="+old[len(old)-1]); !slices.EqualFunc(got, []string{fresh.ID}, func(e api.Event, id string) bool { return e.ID == id }) {
			t.Errorf("got %v, want only %s", got, fresh.ID)
		}
	})
}

func TestPublishersAndReadersGoOnDuringAPurge(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, to := in.start(withRetention(50*time.Millisecond)), newReceiver(t, nil)
		endpoint := n.subscribe("a", to, nil)
		var ids []string
		for range 30 {
			ids = append(ids, n.publishMany("a", "t", 20)...)
			for _, path := range []string{"events?account=a", "deliveries", "attempts?limit=200", "webhook_endpoints/" + endpoint.ID + "/health"} {
				as[object](n.call("GET", "/v1/"+path, nil), http.StatusOK)
			}
		}
		awaitGone(n, ids[len(ids)-1])
		if got := len(to.await(len(ids))); got != len(ids) {
			t.Errorf("%d requests for %d events", got, len(ids))
		}
	})
}
