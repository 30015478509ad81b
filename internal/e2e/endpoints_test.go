package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestAnEndpointsLife(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		created := n.subscribe("a", r, object{
			"description": "orders\nand refunds", "metadata": object{"team": "büro"}, "enabled_events": []string{" order.* "},
			"timeout": "5s", "retry_schedule": []string{"1m", "1d"}, "max_concurrency": 7, "rate_limit": 2.5,
		})
		path := "/v1/webhook_endpoints/" + created.ID
		if !strings.HasPrefix(created.ID, "ep_") || !strings.HasPrefix(created.Secret, "whsec_") || created.EnabledEvents[0] != "order.*" || created.MaxConcurrency != 7 {
			t.Errorf("created: %+v", created)
		}
		same := func(step string, got, want api.Endpoint) {
			t.Helper()
			if want.UpdatedAt = got.UpdatedAt; !reflect.DeepEqual(got, want) {
				t.Errorf("%s:\n got %+v\nwant %+v", step, got, want)
			}
		}
		want := created
		want.Secret = ""
		n.restart()
		same("read", get[api.Endpoint](n.client, path), want)
		same("listed", list[api.Endpoint](n.client, "/v1/webhook_endpoints?account=a")[0], want)

		want.Description = "changed"
		same("one field", n.changeEndpoint(created.ID, object{"description": "changed"}), want)

		want.Settings = webhook.DefaultSettings()
		want.URL, want.Metadata = created.URL, map[string]string{}
		same("nulls", n.changeEndpoint(created.ID, object{
			"description": nil, "metadata": nil, "enabled_events": nil, "timeout": nil, "retry_schedule": nil, "max_concurrency": nil, "rate_limit": nil,
		}), want)

		event := n.publish("a", "t", "1")
		n.awaitDeliveries("state=succeeded", 1)
		if deletion := as[api.Deletion](n.call("DELETE", path, nil), http.StatusOK); !deletion.Deleted {
			t.Errorf("deletion: %+v", deletion)
		}
		for _, method := range []string{"GET", "PATCH", "DELETE"} {
			n.call(method, path, "{}").refused(404, webhook.CodeNotFound, "")
		}
		if left := list[api.Endpoint](n.client, "/v1/webhook_endpoints?"); len(left) != 0 || n.publish("a", "t", "2").Deliveries != 0 {
			t.Errorf("it is still there: %+v", left)
		}
		if history := n.attempts("endpoint=" + created.ID); len(history) != 1 || history[0].Event != event.ID {
			t.Errorf("history: %+v", history)
		}
	})
}

func TestNullResetsToTheOperatorsDefaults(t *testing.T) {
	n := onSQLite(t).start(func(c *server.Config) { c.EndpointDefaults = `{"max_concurrency": 5, "timeout": "3s"}` })
	created := n.subscribe("a", newReceiver(t, nil), object{"max_concurrency": 9})
	reset := n.changeEndpoint(created.ID, object{"max_concurrency": nil})
	if created.MaxConcurrency != 9 || created.Timeout.String() != "3s" || reset.MaxConcurrency != 5 {
		t.Errorf("created %+v, reset %+v", created, reset)
	}
}

func TestAMaskedURLCanBeSentBack(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, elsewhere := in.start(), newReceiver(t, nil)
		for userinfo, credentials := range map[string]string{"ann:hunter%402": "ann:hunter@2", "hunter2": "hunter2:", ":hunter2": ":hunter2"} {
			r := newReceiver(t, nil)
			created := n.subscribe(r.url, r, object{"url": " " + strings.Replace(r.url, "http://", "HTTP://"+userinfo+"@", 1) + "/a%2Fb//c?z=1&a=%2B+x&flag#part\n"})
			read := get[object](n.client, "/v1/webhook_endpoints/"+created.ID)
			read["description"] = "edited"
			changed := n.changeEndpoint(created.ID, read)
			n.publish(r.url, "t", "1")

			h, attempt := r.await(1)[0], n.awaitAttempts("endpoint="+created.ID, 1)[0]
			if h.header.Get("Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)) || h.target != "/a%2Fb//c?z=1&a=%2B+x&flag" {
				t.Errorf("%s: got %s with %v", userinfo, h.target, h.header)
			}
			if shown := fmt.Sprint(created.URL, read, changed.URL, attempt.Request.URL); strings.Contains(shown, "hunter") {
				t.Errorf("the password shows: %s", shown)
			}
			if attempt.Request.URL != created.URL || attempt.Request.Headers["authorization"] != "Basic "+webhook.Mask {
				t.Errorf("the attempt shows %+v for %s", attempt.Request, created.URL)
			}
			moved := strings.Replace(created.URL, strings.TrimPrefix(r.url, "http://"), strings.TrimPrefix(elsewhere.url, "http://"), 1)
			n.call("PATCH", "/v1/webhook_endpoints/"+created.ID, object{"url": moved}).refused(422, webhook.CodeInvalid, "url")
		}
	})
}

func TestEnabledEventsPickTheEndpoints(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start()
	for path, patterns := range map[string][]string{
		"/all": {"*"}, "/exact": {"order.paid"}, "/family": {"order.*"}, "/overlap": {"order.*", "order.item.*", "order.paid", "order.paid"},
	} {
		n.subscribe("a", r, object{"url": r.url + path, "enabled_events": patterns})
	}
	n.subscribe("A", r, object{"url": r.url + "/another-account"})
	for eventType, want := range map[string][]string{
		"order.paid": {"/all", "/exact", "/family", "/overlap"}, "order.item.added": {"/all", "/family", "/overlap"},
		"order": {"/all"}, "orders.paid": {"/all"}, "Order.paid": {"/all"},
	} {
		before := len(r.got())
		var got []string
		for _, h := range r.await(before + n.publish("a", eventType, "1").Deliveries)[before:] {
			got = append(got, h.target)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s went to %v, want %v", eventType, got, want)
		}
	}
}

func TestAnImportedSecretSigns(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start()
	key := base64.StdEncoding.EncodeToString([]byte("a key of twenty-four bytes or more"))
	for _, pasted := range []string{"whsec_" + key, " " + key + "\n"} {
		if shown := n.subscribe("a", r, object{"secret": pasted}).Secret; shown != "whsec_"+key {
			t.Errorf("%q is shown as %q", pasted, shown)
		}
	}
	n.publish("a", "t", "1")
	r.await(2)
}

func TestTheLimitOnEndpointsHoldsUnderConcurrentCalls(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		fields := object{"account": "a", "url": r.url}
		var created []api.Endpoint
		for _, reply := range atOnce(n.client, 104, "POST", "/v1/webhook_endpoints", fields) {
			if reply.status == http.StatusCreated {
				created = append(created, as[api.Endpoint](reply, http.StatusCreated))
			} else {
				reply.refused(422, webhook.CodeLimit, "account")
			}
		}
		if len(created) != 100 {
			t.Fatalf("%d were created", len(created))
		}
		as[api.Deletion](n.call("DELETE", "/v1/webhook_endpoints/"+created[0].ID, nil), http.StatusOK)
		n.createEndpoint(fields)
		as[api.Account](n.call("PATCH", "/v1/accounts/a", object{"limits": object{"endpoints": 101}}), http.StatusOK)
		n.createEndpoint(fields)
		n.call("POST", "/v1/webhook_endpoints", fields).refused(422, webhook.CodeLimit, "account")
	})
}

// The account has no events, so even a URL that got past the guard would not be dialled.
func TestInternalAddressesAreRefusedAtRegistration(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start()
	existing := n.subscribe("a", r, nil)
	n.config.Dev = false
	n.restart()
	for url, flag := range map[string]string{
		r.url: "--dev", "https://localhost": "--dev", "https://[::1]": "--dev", "https://[::ffff:127.0.0.1]": "--dev",
		"https://10.1.2.3": "--allow-cidr", "https://192.168.0.1": "--allow-cidr", "https://[fd00::1]": "--allow-cidr",
	} {
		created := n.call("POST", "/v1/webhook_endpoints", object{"account": "a", "url": url})
		created.refused(422, webhook.CodeURLRefused, "url")
		if !strings.Contains(string(created.body), flag) {
			t.Errorf("%v does not name %s", created, flag)
		}
		n.call("PATCH", "/v1/webhook_endpoints/"+existing.ID, object{"url": url + "/new"}).refused(422, webhook.CodeURLRefused, "url")
	}
}

func TestTheAddressIsCheckedAgainWhenSending(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start()
	n.subscribe("a", r, nil)
	n.config.Dev = false
	n.restart()
	n.publish("a", "t", "1")
	if d := n.awaitDeliveries("state=failed", 1)[0]; !strings.Contains(*d.LastError, "--dev") || len(r.got()) != 0 {
		t.Errorf("%d requests, and the error %q", len(r.got()), *d.LastError)
	}
}

func TestAChangeHoldsAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		moving, switching, n := newReceiver(t, nil), newReceiver(t, nil), in.start()
		moved := n.subscribe("a", moving, object{"url": moving.url + "/0"})
		switched := n.subscribe("a", switching, object{"enabled_events": []string{"none"}})

		// Each event's data is the last change that was acknowledged before it was published.
		var acknowledged atomic.Int64
		var finished atomic.Bool
		var publishers sync.WaitGroup
		for range 4 {
			publishers.Go(func() {
				for !finished.Load() {
					if reply, err := n.try("POST", "/v1/events", eventJSON("a", "noise", fmt.Sprint(acknowledged.Load()))); err != nil || reply.status != http.StatusAccepted {
						t.Errorf("%v: %v", reply, err)
						return
					}
				}
			})
		}
		finish := func() { finished.Store(true); publishers.Wait() }
		defer finish()
		var matched []string
		for change := 1; change <= 20; change++ {
			n.changeEndpoint(moved.ID, object{"url": fmt.Sprint(moving.url, "/", change)})
			acknowledged.Store(int64(change))
			n.changeEndpoint(switched.ID, object{"enabled_events": []string{fmt.Sprint("v", change)}})
			stale, current := n.publish("a", fmt.Sprint("v", change-1), fmt.Sprint(change)), n.publish("a", fmt.Sprint("v", change), fmt.Sprint(change))
			if matched = append(matched, current.ID); stale.Deliveries != 1 || current.Deliveries != 2 {
				t.Errorf("after change %d, the old type has %d deliveries and the new one %d", change, stale.Deliveries, current.Deliveries)
			}
		}
		finish()

		n.awaitDeliveries("state=pending", 0)
		for _, h := range moving.got() {
			sentUnder, _ := strconv.Atoi(h.target[1:])
			if after, _ := strconv.Atoi(string(h.Data)); sentUnder < after {
				t.Errorf("%s was published after change %d, and sent under change %d", h.id, after, sentUnder)
			}
		}
		numberedInOrder(t, moving.got(), eventIDs(n.client, "account=a&limit=1000"))
		numberedInOrder(t, switching.got(), matched)
	})
}

func TestWaitingDeliveriesFollowANewURL(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		wrong, right, n := newReceiver(t, answer(http.StatusNotFound)), newReceiver(t, nil), in.start()
		endpoint := n.subscribe("a", wrong, object{"retry_schedule": []string{"1h"}})
		right.trust(endpoint.Secret)
		ids := n.publishMany("a", "t", 3)
		n.awaitAttempts("", 3)
		n.changeEndpoint(endpoint.ID, object{"url": right.url})
		numberedInOrder(t, right.await(3), ids)
		if attempts := n.awaitAttempts("event="+ids[0], 2); attempts[0].Request.URL != wrong.url || attempts[1].Request.URL != right.url {
			t.Errorf("attempts: %+v", attempts)
		}
	})
}
