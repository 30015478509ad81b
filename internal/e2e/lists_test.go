package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

// pagesAgree requires count items of a list, and the same ones whatever the page's size and the order.
func pagesAgree(c *client, path string, count int) {
	c.t.Helper()
	whole := get[api.List[object]](c, path+"&limit=1000")
	if len(whole.Data) != count || whole.HasMore || whole.NextCursor != nil {
		c.t.Errorf("%s has %d items, want %d; has_more is %v", path, len(whole.Data), count, whole.HasMore)
	}
	for _, limit := range []int{1, 5} {
		newest, oldest := list[object](c, fmt.Sprint(path, "&limit=", limit)), list[object](c, fmt.Sprint(path, "&order=asc&limit=", limit))
		if slices.Reverse(oldest); count > 0 && (!reflect.DeepEqual(newest, whole.Data) || !reflect.DeepEqual(oldest, whole.Data)) {
			c.t.Errorf("%s by %d: %d items newest first and %d oldest first differ from the %d on one page", path, limit, len(newest), len(oldest), len(whole.Data))
		}
	}
}

func TestFiltersAndCursors(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		good, bad, n := newReceiver(t, nil), newReceiver(t, answer(http.StatusBadRequest)), in.start()
		succeeding := n.subscribe("a", good, nil).ID
		failing := n.subscribe("a", bad, object{"retry_schedule": []string{"1ms"}}).ID
		paused := n.subscribe("a", good, object{"status": "paused"}).ID
		n.subscribe("a", good, object{"status": "disabled"})
		n.subscribe("b", good, nil)
		var events []string
		for _, eventType := range []string{"order.paid", "order.item.added", "order_x", "Order.paid"} {
			for _, account := range []string{"a", "b"} {
				events = append(events, n.publish(account, eventType, `1,"reference":"ref `+eventType+`"`).ID)
			}
		}
		n.awaitDeliveries("state=pending", 4)

		for path, count := range map[string]int{
			"events?": 8, "events?account=a": 4, "events?account=nobody": 0, "events?type=order.paid": 2, "events?type=order.*": 4, "events?type=*": 8,
			"events?account=b&type=order.*": 2, "events?reference=ref+order_x": 2, "events?reference=ref+order_x&account=b": 1, "events?reference=ref": 0,

			"deliveries?": 20, "deliveries?account=a": 16, "deliveries?account=nobody": 0, "deliveries?event=" + events[0]: 4, "deliveries?endpoint=" + paused: 4,
			"deliveries?state=succeeded": 8, "deliveries?state=failed": 4, "deliveries?state=skipped": 4, "deliveries?state=pending": 4,
			"deliveries?account=b&state=succeeded": 4, "deliveries?account=b&state=failed": 0, "deliveries?state=failed&event=" + events[0]: 1,
			"deliveries?state=failed&endpoint=" + succeeding: 0, "deliveries?event=" + events[0] + "&endpoint=" + failing: 1,

			"attempts?": 16, "attempts?account=a": 12, "attempts?event=" + events[0]: 3, "attempts?endpoint=" + failing: 8,
			"attempts?event=" + events[0] + "&endpoint=" + failing: 2,

			"webhook_endpoints?": 5, "webhook_endpoints?account=a": 4, "webhook_endpoints?status=enabled": 3, "webhook_endpoints?status=disabled&account=b": 0,
			"webhook_endpoints?failing=true": 1, "webhook_endpoints?failing=false": 4, "webhook_endpoints?sort=backlog": 5,
		} {
			pagesAgree(n.client, "/v1/"+path, count)
		}
		if slices.Reverse(events); !slices.Equal(eventIDs(n.client, ""), events) {
			t.Error("events are not listed newest first")
		}
		if largest := list[api.Endpoint](n.client, "/v1/webhook_endpoints?sort=backlog")[0]; largest.ID != paused || largest.Backlog != 4 {
			t.Errorf("the largest backlog: %+v", largest)
		}
		if empty := n.call("GET", "/v1/events?account=nobody", nil); string(empty.body) != `{"data":[],"has_more":false,"next_cursor":null}`+"\n" {
			t.Error(empty)
		}
	})
}

func TestPagingBackWhileEventsArePublished(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		want := n.publishMany("a", "t", 120)
		var got []string
		for cursor := new(""); cursor != nil; n.publishMany("a", "t", 3) {
			page := get[api.List[api.Event]](n.client, "/v1/events?cursor="+*cursor)
			if cursor = page.NextCursor; page.HasMore && len(page.Data) != 50 {
				t.Errorf("a page of %d", len(page.Data))
			}
			for _, event := range page.Data {
				got = append(got, event.ID)
			}
		}
		if slices.Reverse(got); !slices.Equal(got, want) {
			t.Errorf("read %d events of %d, or in another order", len(got), len(want))
		}
	})
}

// The test's PostgreSQL is at +05:45.
func TestTimesAgreeAcrossZones(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, cmd := newReceiver(t, refuseFirst(1)), in.serveCommand("--retry-schedule", "2s")
		cmd.Env = append(cmd.Env, "TZ=America/Los_Angeles")
		p := launch(t, cmd).listening()
		p.subscribe("a", r, nil)
		before := time.Now().Truncate(time.Millisecond)
		reply := p.call("POST", "/v1/events", eventJSON("a", "t", "1"))
		at := time.Time(as[api.Receipt](reply, http.StatusAccepted).CreatedAt)
		if at.Before(before) || at.After(time.Now()) || !strings.Contains(string(reply.body), `Z"`) {
			t.Errorf("%v, published at %v", reply, before)
		}
		if hooks := r.await(2); hooks[1].at.Sub(hooks[0].at) < 2*time.Second {
			t.Errorf("the retry came after %v", hooks[1].at.Sub(hooks[0].at))
		}

		east := time.FixedZone("", 9*60*60)
		for _, spell := range []func(time.Time) string{
			func(at time.Time) string { return at.Format(time.RFC3339Nano) },
			func(at time.Time) string { return url.QueryEscape(at.In(east).Format(time.RFC3339Nano)) },
			func(at time.Time) string { return at.In(east).Format(time.RFC3339Nano) }, // its "+" arrives as a space
			func(at time.Time) string { return fmt.Sprintf("%d.%03d", at.Unix(), at.UnixMilli()%1000) },
		} {
			exact, later := spell(at), spell(at.Add(time.Millisecond))
			for query, want := range map[string]int{"created[gte]=" + exact: 1, "created[gte]=" + later: 0, "created[lt]=" + exact: 0, "created[lt]=" + later: 1} {
				if got := len(eventIDs(p.client, query)); got != want {
					t.Errorf("%s finds %d, want %d", query, got, want)
				}
			}
		}
	})
}
