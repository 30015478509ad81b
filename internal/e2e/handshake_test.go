package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const publicURL = "https://doorbell.test"

func withPublicURL(c *server.Config) { c.PublicURL = publicURL }

func TestAHandshakeGrantsARate(t *testing.T) {
	n := onSQLite(t).start(withPublicURL)
	to := newGateway(t, nil, func(w http.ResponseWriter, _ visit) {
		w.Header().Set("WebHook-Allowed-Origin", "doorbell.test")
		w.Header().Set("WebHook-Allowed-Rate", "120")
	})
	endpoint := to.endpoint(n.client, object{"url": to.URL + "/in?a=1", "handshake": true, "rate_limit": 100, "auth": object{"type": "bearer", "token": "t"}})
	ask := to.await("OPTIONS", 1)[0]
	if ask.RequestURI != "/in?a=1" || ask.Header.Get("WebHook-Request-Origin") != "doorbell.test" || ask.Header.Get("WebHook-Request-Rate") != "6000" || ask.Header.Get("Authorization") != "Bearer t" {
		t.Errorf("asked %s with %v", ask.RequestURI, ask.Header)
	}
	if c := endpoint.Consent; c.State != "granted" || c.PerMinute != 120 {
		t.Errorf("consent: %+v", c)
	}
	start := time.Now()
	n.publishMany("a", "t", 5)
	if v := to.await("POST", 5)[0]; v.Header.Get("WebHook-Request-Origin") != "doorbell.test" || time.Since(start) < time.Second {
		t.Errorf("five deliveries at two a second took %v, with %v", time.Since(start), v.Header)
	}
}

func TestDeliveriesWaitForConsent(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		var origin atomic.Value
		origin.Store("another.test")
		n := in.start(withPublicURL)
		to := newGateway(t, nil, func(w http.ResponseWriter, _ visit) { w.Header().Set("WebHook-Allowed-Origin", origin.Load().(string)) })
		id := to.endpoint(n.client, object{"handshake": true}).ID
		path := "/v1/webhook_endpoints/" + id
		callback := func(ask int) string {
			return strings.TrimPrefix(to.got("OPTIONS")[ask].Header.Get("WebHook-Request-Callback"), publicURL)
		}
		as[object](n.call("POST", "/v1/events/"+n.publish("a", "t", "1").ID+"/resend", nil), 202)
		n.call("POST", path+"/test", nil).refused(409, webhook.CodeConflict, "")
		waiting, consent := n.awaitDeliveries("state=pending", 1)[0], get[api.Endpoint](n.client, path).Consent
		if *waiting.Reason != "handshake" || consent.State != "pending" || !strings.Contains(consent.Detail, "answered 200") || len(to.got("POST")) > 0 {
			t.Fatalf("waits for %s, with %+v, after %d requests", *waiting.Reason, consent, len(to.got("POST")))
		}
		n.restart()
		receiver := n.withKey("")
		for _, wrong := range []string{callback(0) + "x", "/v1/handshakes/" + id, "/v1/handshakes/none?token=x"} {
			receiver.call("GET", wrong, nil).refused(404, webhook.CodeNotFound, "")
		}
		receiver.call("POST", callback(0), nil, "WebHook-Allowed-Rate", "0").refused(422, webhook.CodeInvalid, "WebHook-Allowed-Rate")
		as[object](receiver.call("POST", callback(0), nil, "WebHook-Allowed-Rate", "6000"), 200)
		if n.awaitDeliveries("state=succeeded", 1); get[api.Endpoint](n.client, path).Consent.PerMinute != 6000 {
			t.Error("the callback's rate was not taken")
		}

		n.changeEndpoint(id, object{"url": to.URL + "/new"})
		receiver.call("GET", callback(0), nil).refused(404, webhook.CodeNotFound, "")
		n.publish("a", "t", "2")
		if waiting := n.awaitDeliveries("state=pending", 1)[0]; *waiting.Reason != "handshake" {
			t.Errorf("for a new URL it waits for %s", *waiting.Reason)
		}
		origin.Store("*")
		as[object](n.call("POST", path+"/handshake", nil), 200)
		n.awaitDeliveries("state=succeeded", 2)
	})
}

func TestARequiredHandshakeReachesExistingEndpoints(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, willing, silent := in.start(), newGateway(t, nil, consenting), newGateway(t, nil, nil)
		willing.endpoint(n.client, nil)
		id := silent.endpoint(n.client, nil).ID
		n.config.RequireHandshake = true
		n.restart()
		n.publish("a", "t", "1")
		n.awaitDeliveries("state=succeeded", 1)
		await(t, "the other to be asked", func() bool { return len(silent.got("OPTIONS")) > 0 })
		n.call("PATCH", "/v1/webhook_endpoints/"+id, object{"handshake": false}).refused(422, webhook.CodeInvalid, "handshake")
		if !n.changeEndpoint(id, object{"handshake": nil}).Handshake || !silent.endpoint(n.client, nil).Handshake || len(silent.got("POST")) > 0 {
			t.Error("an endpoint got round the handshake")
		}
	})
}
