package e2e

import (
	"html"
	"net/url"
	"regexp"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestPortalPausesResendsAndDeletes(t *testing.T) {
	n, to := onSQLite(t).start(), newReceiver(t, nil)
	id := n.subscribe("a", to, nil).ID
	v, page := n.enterPortal("a", "account"), "/portal/endpoints/"+id

	v.act(page+"/pause", nil).says("This endpoint is paused")
	event := n.publish("a", "t", "1").ID
	v.open("/portal/events/"+event, 200).says("Waits because sending is paused")
	v.act(page+"/enable", nil).hides("This endpoint is paused")
	n.awaitDeliveries("state=succeeded", 1)

	v.act("/portal/events/"+event+"/resend", url.Values{"endpoint": {id}}).says("being sent again")
	to.await(2)
	v.act(page+"/delete", nil).says("No endpoints yet")
	n.call("GET", "/v1/webhook_endpoints/"+id, nil).refused(404, webhook.CodeNotFound, "")
}

func TestPortalPagesThroughLongLists(t *testing.T) {
	n := onSQLite(t).start()
	n.subscribe("a", newReceiver(t, nil), object{"status": "paused"})
	ids := n.publishMany("a", "t", 60)
	n.publishMany("a", "other", 5)
	v, nextLink := n.enterPortal("a", "account_read"), regexp.MustCompile(`href="([^"]+)" rel="next"`)
	rowLink := regexp.MustCompile(`class="row-link" href="/portal/events/(\w+)"`)
	for _, path := range []string{"/portal/events?type=t", "/portal/deliveries?type=t"} {
		left := len(ids)
		for path != "" {
			body := string(v.open(path, 200).body)
			for _, row := range rowLink.FindAllStringSubmatch(body, -1) {
				if left--; left < 0 || row[1] != ids[left] {
					t.Fatalf("%s shows %s out of turn", path, row[1])
				}
			}
			if path = ""; nextLink.MatchString(body) {
				path = html.UnescapeString(nextLink.FindStringSubmatch(body)[1])
			}
		}
		if left != 0 {
			t.Errorf("%d events were not listed", left)
		}
	}
}

func TestConsolePausesAndImports(t *testing.T) {
	n := onSQLite(t).start()
	n.publish("a", "t", "1")
	v := n.enterConsole()
	for action, paused := range map[string]bool{"pause": true, "resume": false} {
		v.act("/console/sending/"+action, nil)
		v.act("/console/sending/"+action, url.Values{"account": {"a"}})
		if get[api.Sending](n.client, "/v1/sending").Paused != paused || get[api.Account](n.client, "/v1/accounts/a").Paused != paused {
			t.Errorf("%s did not take", action)
		}
	}
	v.submit("/console/catalog", url.Values{"document": {"openapi: 3.0.0"}}, 422).says("no such section")
	v.act("/console/catalog", url.Values{"document": {"webhooks:\r\n  order.paid:\r\n    post: {description: Paid in full}\r\n"}}).says("order.paid", "Paid in full")
}

// act submits a form that succeeds, and returns the page that it leads to.
func (v *visitor) act(path string, form url.Values) webPage {
	v.t.Helper()
	return v.open(v.submit(path, form, 303).header.Get("Location"), 200)
}
