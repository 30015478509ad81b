package e2e

import (
	"cmp"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

func TestRoutingGoesByTheSettingsOfTheTime(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		want := map[string]string{}
		for outcome, fields := range map[string]object{
			"succeeded":    {"channels": []string{"eu", "us"}, "filter": "data.id == 9007199254740993"},
			"deleted":      nil,
			"type":         {"enabled_events": []string{"user.*"}},
			"channel":      {"channels": []string{"us"}},
			"filter":       {"filter": "data.id == 9007199254740992"},
			"filter_error": {"filter": "data.absent > 1"},
		} {
			want[n.subscribe("a", r, fields).ID] = outcome
		}
		event := n.publishJSON(`{"account":"a","type":"order.paid","reference":"order 1234","channels":["eu","eu"],"data":{"id":9007199254740993}}`)
		n.awaitDeliveries("state=succeeded", 2)
		for id, outcome := range want {
			if n.changeEndpoint(id, object{"enabled_events": nil, "channels": nil, "filter": nil}); outcome == "deleted" {
				as[api.Deletion](n.call("DELETE", "/v1/webhook_endpoints/"+id, nil), http.StatusOK)
			}
		}
		want[n.subscribe("a", r, nil).ID] = "created_later"
		if next := n.publish("a", "order.paid", "{}"); next.Deliveries != 6 {
			t.Errorf("after the change: %+v", next)
		}
		n.publishJSON(`{"account":"b","type":"order.paid","reference":"order 1234","data":1}`)
		if found := eventIDs(n.asCustomer("a"), "reference=order+1234"); !slices.Equal(found, []string{event.ID}) {
			t.Errorf("by reference: %v", found)
		}
		routed := get[api.List[api.Routing]](n.client, "/v1/events/"+event.ID+"/routing").Data
		if len(routed) != len(want) {
			t.Errorf("routing has %d endpoints, want %d", len(routed), len(want))
		}
		for _, route := range routed {
			got := *cmp.Or(route.Reason, new("deleted"))
			if route.Matched && route.URL != nil {
				got = route.Delivery.State
			}
			if got != want[route.Endpoint] || route.Matched != (route.Detail == "") {
				t.Errorf("%+v says %s, want %s", route, got, want[route.Endpoint])
			}
		}
	})
}

func TestReplayingAllHeedsChannelsAndFilters(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		const wanted = `{"account":"a","type":"order.paid","channels":["eu"],"data":{"n":2}}`
		first := n.publishJSON(wanted).ID
		n.publishMany("a", "order.paid", 510) // a whole step without a match
		n.publishJSON(`{"account":"a","type":"order.paid","channels":["eu"],"data":{"n":1}}`)
		n.publishJSON(`{"account":"a","type":"order.paid","channels":["eu"],"data":{}}`)
		n.publishJSON(`{"account":"a","type":"user.made","channels":["eu"],"data":{"n":2}}`)
		second := n.publishJSON(wanted).ID
		endpoint := n.subscribe("a", r, object{"enabled_events": []string{"order.*"}, "channels": []string{"eu"}, "filter": "data.n > 1", "status": "paused"})
		waiting := n.publishJSON(wanted).ID
		n.runJob(replayPathOf(endpoint), object{"which": "all"}, 2)
		n.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		n.awaitDeliveries("state=succeeded", 3)
		wantArrivalsInAnyOrder(t, r.got(), first, second, waiting)
	})
}

func TestANewRetryScheduleMovesWaitingRetries(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		endpoint := n.subscribe("a", r, object{"retry_schedule": []string{"1h"}})
		n.publish("a", "t", "1")
		n.awaitAttempts("account=a", 1)
		n.changeEndpoint(endpoint.ID, object{"retry_schedule": []string{"10h"}})
		await(t, "the retry to move later", func() bool { return time.Until(time.Time(n.deliveries("account=a")[0].NextAttemptAt)) > 9*time.Hour })
		n.changeEndpoint(endpoint.ID, object{"retry_schedule": []string{"10ms"}})
		if d := n.awaitDeliveries("state=succeeded", 1)[0]; d.Attempts != 2 {
			t.Errorf("delivery: %+v", d)
		}
	})
}
