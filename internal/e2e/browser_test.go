package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/doorbellhq/doorbell/internal/server"
)

// mendAnEndpoint is a customer's day, from the empty list of endpoints in account "a".
func mendAnEndpoint(b *browser, n *node) {
	n.putType("order.paid", `{"description": "Money arrived"}`)
	n.putType("stock.low", `{"description": "Few are left"}`)
	r := newReceiver(b.t, func(w http.ResponseWriter, h hook) {
		if h.target != "/new" {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	copySecret := func() {
		b.awaitText("Signing secret")
		r.trust(b.read(`document.getElementById("secret").textContent`))
		b.press("[data-copy=secret]", "Copy")
		b.await(`getSelection().toString().startsWith("whsec_")`)
		b.press("a", "Go to the endpoint")
	}

	b.press("a", "Add endpoint")
	b.fill("#url", "ftp://x")
	b.tick("[name=events][value=some]", "[name=events]:checked", kb.ArrowDown)
	b.fill("[data-search]", "money")
	b.await("!" + control("[data-item]", "stock.low"))
	b.tick(`[value="order.paid"]`, `[value="order.paid"]`, " ")
	b.press("button", "Add endpoint")
	b.await(control("#url[aria-invalid] + .fault", "http"))
	b.fill("#url", r.url+"/old")
	b.press("button", "Add endpoint")
	copySecret()

	b.press("button", "Send a test")
	b.press("#test button", "Send")
	b.await(control("#test-result", "404"))

	if unwanted := n.publish("a", "stock.low", "1"); unwanted.Deliveries != 0 {
		b.t.Errorf("a type that was not ticked matched: %+v", unwanted)
	}
	for _, id := range n.publishMany("a", "order.paid", 2) {
		n.awaitDeliveries("state=failed&event="+id, 1)
	}
	b.press("nav a", "Dead letters")
	b.await(control("h1", "Dead letters"))
	b.press("a.row-link", "order.paid")
	b.await(control(".journey", "404"))
	b.press(".journey a", "/old")
	b.press("a", "Edit")
	b.fill("#url", r.url+"/new")
	b.press("button", "Save")
	b.awaitText("Saved.")

	b.press("nav a", "Dead letters")
	b.press("button", "Count")
	b.await(`document.getElementById("count").textContent === "2"`)
	b.press("#replay", "Replay")
	b.await(control("#job", "2 of 2") + ` && document.querySelector("progress").position === 1`)
	n.awaitDeliveries("state=succeeded", 2)

	b.press("nav a", "Endpoints")
	b.press("a.row-link", "")
	b.press("button", "Rotate the secret")
	b.press("#rotate button", "Rotate")
	copySecret()
	sent := len(r.got())
	n.publish("a", "order.paid", "3")
	if signatures := r.await(sent + 1)[sent].header.Get("webhook-signature"); len(strings.Fields(signatures)) != 2 {
		b.t.Errorf("signed %q during a rotation", signatures)
	}
}

func TestBrowserByKeyboard(t *testing.T) {
	n, b := onSQLite(t).start(), newBrowser(t)
	b.keyboardOnly = true
	b.open(n.portalLink("a", "account"))
	mendAnEndpoint(b, n)
}

func TestBrowserInAnotherSitesFrame(t *testing.T) {
	in, platform := onSQLite(t), httptest.NewUnstartedServer(nil)
	t.Cleanup(platform.Close)
	origin := "http://" + strings.Replace(platform.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	n := in.start(func(c *server.Config) { c.PortalFrameAncestors = []string{origin} })
	link := n.portalLink("a", "account")
	platform.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src="%s" style="position:fixed;inset:0;width:100%%;height:100%%;border:0"></iframe>`, link)
	})
	platform.Start()
	b := newBrowser(t)
	b.open(origin)
	b.enterFrame()
	mendAnEndpoint(b, n)
	if kept := b.read(`document.cookie = "third=party; SameSite=None; Secure"; document.cookie`); kept != "" {
		t.Errorf("third-party cookies were not blocked: %q", kept)
	}

}

func TestBrowserUnderAPrefix(t *testing.T) {
	in, front := onSQLite(t), httptest.NewUnstartedServer(nil)
	t.Cleanup(front.Close)
	n := in.start(func(c *server.Config) { c.PublicURL = "http://" + front.Listener.Addr().String() + "/hooks" })
	behind, err := url.Parse(n.url)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	proxy.Transport = n.http.Transport
	front.Config.Handler = http.StripPrefix("/hooks", proxy)
	front.Start()
	b := newBrowser(t)
	b.open(n.portalLink("a", "account"))
	mendAnEndpoint(b, n)
}

func TestBrowserShowsEveryPageLiveAndInLocalTime(t *testing.T) {
	n, b := onSQLite(t).start(), newBrowser(t)
	n.putType("order.paid", `{"description": "Money arrived", "examples": [{"id": 7}]}`)
	f := furnish(t, n, "a", markup)
	b.open(n.url)
	b.fill("#key", adminKey+kb.Enter)
	b.press("nav a", "Accounts")
	b.press("button", "Open portal")
	b.awaitText("Dead letters")
	for _, path := range slices.Concat(consolePages, portalLists, f.pages(), []string{"/portal/catalog/order.paid"}) {
		b.open(n.url + path)
		b.await(`document.querySelector("h1") && !document.querySelector("xmp")`)
	}

	b.open(n.url + "/portal/events")
	b.awaitText(n.publish("a", "just.now", "1").ID)
	at, err := time.Parse(time.RFC3339, b.read(`document.querySelector("#list time").dateTime`))
	check(t, err)
	at = at.In(time.FixedZone("Kathmandu", (5*60+45)*60))
	b.await(control("#list time", at.Format(":04:05")))

	b.open(n.url + "/portal/events?since=2020-01-01T00:00:00Z")
	b.await(`document.querySelector("[name=since]").value === "2020-01-01T05:45"`)
	b.press("button", "Filter")
	b.await(`new URLSearchParams(location.search).get("since") === "2020-01-01T00:00:00.000Z"`)
}
