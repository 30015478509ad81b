package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestEachFormatKeepsThePinnedBytesOnRetryAndReplay(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const old = "{\"id\": 9007199254740993,\r\n \"z\":1.10,\"z\":\"<b>&\\u0000\",\"who\":{\"mail\":\"\\u00e9\",\"age\":1e308}}"
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		var endpoints []api.Endpoint
		for _, format := range []string{"snapshot", "thin", "raw", "cloudevents"} {
			endpoints = append(endpoints, n.subscribe("a b/ü", r, object{"url": r.url + "/" + format, "format": format, "api_version": "2026-06-01", "thin_fields": []string{"id", "who.mail", "absent"}}))
		}
		endpoints = append(endpoints, n.subscribe("a b/ü", r, object{"url": r.url + "/unpinned", "format": "raw"}))
		event := n.publishJSON(`{"account":"a b/ü","type":"t","reference":"o7","occurred_at":"2020-01-01T00:00:00Z","api_version":"2027-01-01","data":{"new": 1},"versions":{"2025-01-01":{},"2026-01-01":` + old + `}}`)
		n.awaitDeliveries("state=succeeded", 5)
		n.restart()
		for _, endpoint := range endpoints {
			n.runJob(replayPathOf(endpoint), object{"which": "all"}, 1)
		}
		head := fmt.Sprintf(`{"id":%q,"type":"t","account":"a b/ü","created_at":%s,"api_version":"2026-01-01","occurred_at":"2020-01-01T00:00:00.000Z","data":`, event.ID, event.CreatedAt.Append(nil))
		want := map[string]string{"/snapshot": head + old + "}", "/thin": head + `{"id":9007199254740993,"who":{"mail":"\u00e9"}}}`, "/raw": old, "/unpinned": `{"new": 1}`}
		for _, h := range r.await(15) {
			if h.target != "/cloudevents" {
				if string(h.body) != want[h.target] {
					t.Errorf("%s, try %d:\n got %s\nwant %s", h.target, h.try, h.body, want[h.target])
				}
				continue
			}
			request := httptest.NewRequestWithContext(t.Context(), "POST", "/", bytes.NewReader(h.body))
			request.Header = h.header
			e, err := cloudevents.NewEventFromHTTPRequest(request)
			check(t, err)
			check(t, e.Validate())
			if e.ID() != event.ID || e.Type() != "t" || e.Subject() != "o7" || e.Time().Year() != 2020 || e.Extensions()["apiversion"] != "2026-01-01" || string(e.Data()) != old {
				t.Errorf("the SDK reads %s", e)
			}
		}
	})
}

func TestBadVersionsAndRoutingSettingsAreRefused(t *testing.T) {
	n := onSQLite(t).start()
	for fields, field := range map[string]string{
		`"api_version":"v2","versions":[]`: "versions", `"api_version":"v2","versions":{"v10":1}`: "versions.v10",
		`"api_version":"v2","versions":{"v1":1,"v1":2}`: "versions.v1", `"channels":["a\nb"]`: "channels", `"channels":[""]`: "channels",
	} {
		n.call("POST", "/v1/events", `{"account":"a","type":"t","data":1,`+fields+`}`).refused(422, webhook.CodeInvalid, field)
	}
	for _, field := range []string{"filter", "format", "channels"} {
		n.call("POST", "/v1/webhook_endpoints", object{"account": "a", "url": newReceiver(t, nil).url, field: "data >"}).refused(422, webhook.CodeInvalid, field)
	}
}

func TestATestEventIsMarkedAndLeavesNoTrace(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, answer(http.StatusGone)), in.start()
		n.putType("order.paid", `{"versions":{"v1":{"examples":[{"v":1}]},"v2":{"examples":[{"v":2}]}}}`)
		endpoint := n.subscribe("a", r, object{"api_version": "v1", "enabled_events": []string{"order.*"}})
		path := "/v1/webhook_endpoints/" + endpoint.ID
		attempt := as[api.Attempt](n.call("POST", path+"/test", nil), http.StatusOK)
		h := r.await(1)[0]
		if attempt.Trigger != "test" || *attempt.Status != http.StatusGone || h.Type != "order.paid" || h.header.Get("webhook-sequence") != "" || !strings.HasSuffix(string(h.body), `"test":true,"data":{"v":1}}`) {
			t.Errorf("%+v sent %s with %v", attempt, h.body, h.header)
		}
		if now := get[api.Endpoint](n.client, path); now.Status != endpoint.Status || !time.Time(now.FailingSince).IsZero() {
			t.Errorf("the test counted: %+v", now)
		}
		if events, deliveries := eventIDs(n.client, "account=a"), n.deliveries("account=a"); len(events)+len(deliveries) > 0 {
			t.Errorf("listed: %v, %v", events, deliveries)
		}
		n.runJob(replayPathOf(endpoint), nil, 0)
		n.runJob(replayPathOf(endpoint), object{"which": "all"}, 0)
		n.call("POST", "/v1/events/"+attempt.Event+"/resend?endpoint="+endpoint.ID, nil).refused(404, webhook.CodeNotFound, "")
		r.play(nil)
		event := n.publish("a", "order.paid", "1")
		numberedInOrder(t, r.await(2)[1:], []string{event.ID})
	})
}
