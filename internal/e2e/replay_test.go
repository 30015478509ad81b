package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	replayPath = "/v1/deliveries/replay"
	cancelPath = "/v1/deliveries/cancel"
)

func replayPathOf(endpoint api.Endpoint) string {
	return "/v1/webhook_endpoints/" + endpoint.ID + "/replay"
}

// runJob requires that a dry run, and then the job itself, count so many deliveries.
func (c *client) runJob(path string, fields object, count int64) {
	c.t.Helper()
	dry := object{"dry_run": true}
	maps.Copy(dry, fields)
	if job := as[api.Job](c.call("POST", path, dry), http.StatusAccepted); !job.DryRun || job.ID != nil || job.Total != count {
		c.t.Fatalf("dry run of %v: %+v; want a total of %d", fields, job, count)
	}
	delete(dry, "dry_run")
	c.awaitJob(as[api.Job](c.call("POST", path, dry), http.StatusAccepted), count)
}

func (c *client) awaitJob(job api.Job, count int64) {
	c.t.Helper()
	await(c.t, "a job to end", func() bool {
		job = get[api.Job](c, "/v1/jobs/"+*job.ID)
		return job.State == "done"
	})
	if job.Done != count || job.Total != count || time.Time(job.FinishedAt).IsZero() {
		c.t.Fatalf("job: %+v; want %d done", job, count)
	}
}

// awaitReason waits until a query finds exactly count deliveries, all with one reason.
func (c *client) awaitReason(query string, count int, reason webhook.Reason) (found []api.Delivery) {
	c.t.Helper()
	reasons := map[webhook.Reason]int{}
	if !poll(func() bool {
		clear(reasons)
		found = c.deliveries(query)
		for _, d := range found {
			if d.Reason != nil {
				reasons[webhook.Reason(*d.Reason)]++
			}
		}
		return len(found) == count && reasons[reason] == count
	}) {
		c.t.Fatalf("gave up waiting for %d deliveries with %s to say %s: %d say %v", count, query, reason, len(found), reasons)
	}
	return found
}

// wantArrivals compares requests with events, in order.
func wantArrivals(t *testing.T, hooks []hook, events ...string) {
	t.Helper()
	var got []string
	for _, h := range hooks {
		got = append(got, h.id)
	}
	if !slices.Equal(got, events) {
		t.Fatalf("%d requests, want %d:\n%.500v, want\n%.500v", len(got), len(events), got[:min(len(got), 12)], events[:min(len(events), 12)])
	}
}

// wantArrivalsInAnyOrder takes events as they were published.
func wantArrivalsInAnyOrder(t *testing.T, hooks []hook, events ...string) {
	t.Helper()
	wantArrivals(t, slices.SortedFunc(slices.Values(hooks), func(a, b hook) int { return strings.Compare(a.id, b.id) }), events...)
}

func TestDeadLettersAreListedAndReplayedUnderTheirNumbers(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", r, object{"retry_schedule": []string{"10ms"}})
		n.publish("acme", "order.paid", "0")
		n.awaitDeliveries("state=succeeded", 1)
		r.play(answer(http.StatusInternalServerError))
		dead := n.publishMany("acme", "order.paid", 3)
		for i, d := range n.awaitReason("state=failed&account=acme", 3, webhook.ReasonExhausted) {
			if d.Event != dead[i] || d.Attempts != 2 || *d.LastStatus != 500 {
				t.Errorf("dead letter: %+v", d)
			}
		}

		// A replay gets a whole ladder again.
		n.runJob(replayPathOf(endpoint), nil, 3)
		n.awaitAttempts("endpoint="+endpoint.ID, 13)
		n.awaitDeliveries("state=failed", 3)
		r.play(nil)
		n.runJob(replayPathOf(endpoint), object{"which": "undelivered"}, 3)
		n.awaitDeliveries("state=succeeded", 4)
		wantArrivalsInAnyOrder(t, r.got()[13:], dead...)
		for _, h := range r.got()[1:] {
			if h.sequence != 2+slices.Index(dead, h.id) {
				t.Errorf("%s came with number %d", h.id, h.sequence)
			}
		}
		if last := n.attempts("event=" + dead[0])[4]; last.Trigger != string(webhook.TriggerReplay) {
			t.Errorf("attempt: %+v", last)
		}
		n.runJob(replayPathOf(endpoint), nil, 0)
		n.awaitDeliveries("endpoint="+endpoint.ID, 4)
	})
}

func TestReplayingAllReachesBackBeforeTheEndpoint(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		earlier := n.publishMany("acme", "order.paid", 2)
		n.publish("acme", "user.created", "0")
		n.publish("other", "order.paid", "0")
		endpoint := n.subscribe("acme", r, object{"enabled_events": []string{"order.*"}})
		later := n.publish("acme", "order.paid", "0").ID
		n.awaitDeliveries("state=succeeded", 1)

		n.runJob(replayPathOf(endpoint), nil, 0)
		n.runJob(replayPathOf(endpoint), object{"which": "all"}, 3)
		n.awaitDeliveries("state=succeeded", 3)
		wantArrivalsInAnyOrder(t, r.got(), earlier[0], earlier[1], later, later)
		next := n.publish("acme", "order.paid", "0").ID
		numbers := map[string]int{later: 1, earlier[0]: 2, earlier[1]: 3, next: 4}
		for _, h := range r.await(5) {
			if h.sequence != numbers[h.id] {
				t.Errorf("%s came with number %d, want %d", h.id, h.sequence, numbers[h.id])
			}
		}
	})
}

func TestReplayAcrossAccountsPicksByTimeAndType(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, answer(http.StatusBadRequest)), in.start()
		accounts := []string{"a", "b"}
		for _, account := range accounts {
			n.subscribe(account, r, object{"retry_schedule": []string{}})
		}
		// round publishes to both accounts, in a millisecond that no other round shares.
		round := func(eventType string) (ids []string, start time.Time) {
			start = time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
			time.Sleep(time.Until(start))
			for _, account := range accounts {
				ids = append(ids, n.publish(account, eventType, "0").ID)
			}
			return ids, start
		}
		early, _ := round("order.paid")
		middle, since := round("order.paid")
		users, _ := round("user.created")
		late, until := round("order.paid")
		n.awaitDeliveries("state=failed", 8)
		r.play(nil)

		for _, step := range []struct {
			fields object
			events []string
		}{
			{object{"since": since, "until": until, "type": "order.*"}, middle},
			{object{"account": "b", "type": "user.created"}, users[1:]},
			{object{"until": since}, early},
			{object{"account": "nobody"}, nil},
			{nil, append(users[:1:1], late...)},
		} {
			before := len(r.got())
			n.runJob(replayPath, step.fields, int64(len(step.events)))
			n.awaitDeliveries("state=pending", 0)
			wantArrivalsInAnyOrder(t, r.got()[before:], step.events...)
		}
		n.call("POST", replayPath, object{"since": until, "until": since}).refused(http.StatusUnprocessableEntity, webhook.CodeInvalid, "until")
	})
}

func TestWhatADisabledEndpointMissedCanBeReplayed(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", r, object{"status": "paused", "ordering": "endpoint"})
		waiting := n.publishMany("acme", "order.paid", 2)
		if got := n.changeEndpoint(endpoint.ID, object{"status": "disabled"}); *got.DisabledReason != string(webhook.DisabledByHand) {
			t.Errorf("endpoint: %+v", got)
		}
		missed := n.publishMany("acme", "order.paid", 5)
		n.awaitReason("state=failed", 2, webhook.ReasonDisabled)
		n.awaitReason("state=skipped", 5, webhook.ReasonDisabled)
		n.call("POST", replayPathOf(endpoint), nil).refused(http.StatusConflict, webhook.CodeConflict, "endpoint")
		n.runJob(replayPath, nil, 0)

		if got := n.changeEndpoint(endpoint.ID, object{"status": "enabled"}); got.DisabledReason != nil {
			t.Errorf("endpoint: %+v", got)
		}
		n.runJob(replayPathOf(endpoint), nil, 7)
		n.awaitDeliveries("state=succeeded", 7)
		wantArrivals(t, r.got(), append(waiting, missed...)...)
	})
}
