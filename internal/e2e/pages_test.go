package e2e

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const markup = `"></textarea><xmp onclick=x>&lt;`

func (p webPage) isGuarded() {
	p.t.Helper()
	policy := p.header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'; script-src 'self';") || !strings.HasSuffix(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
		p.header.Get("X-Content-Type-Options") != "nosniff" || p.header.Get("Cache-Control") != "no-store" || p.header.Get("Referrer-Policy") != "same-origin" {
		p.t.Errorf("%s has the headers %v", p.call, p.header)
	}
	p.hides("<xmp", "ZgotmplZ", "hidden-header", "hidden-token", "whsec_", adminKey)
}

func TestPortalPagesRenderAndKeepMarkupAsText(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		operator := n.enterConsole()
		tour := func(v *visitor, paths []string) {
			for _, path := range paths {
				v.open(path, 200).isGuarded()
			}
		}
		tour(operator, consolePages)
		customer := n.enterPortal(markup, "account")
		tour(customer, portalLists)

		parsePage(n.call("PATCH", "/v1/event_types/order.paid", object{"description": markup, "fires_when": markup, "schema": object{"title": markup}, "examples": []string{markup}}), 200)
		f := furnish(t, n, markup, markup)
		tour(customer, slices.Concat(portalLists, f.pages(), []string{"/portal/catalog/order.paid", "/portal/events?q=" + url.QueryEscape(markup)}))
		tour(operator, slices.Concat(consolePages, []string{"/console/catalog/order.paid", "/console/accounts?q=" + url.QueryEscape(markup)}))
		customer.open("/portal/events/"+f.event, 200).says("location: " + markup + "\n\n" + markup)
		customer.submit("/portal/endpoints/"+f.endpoint+"/test", nil, 200).isGuarded()
		customer.open("/portal/nowhere", 404).isGuarded()

		form := customer.open("/portal/endpoints/new", 200).fields()
		for name := range form {
			form.Set(name, markup)
		}
		form.Del("csrf")
		customer.submit("/portal/endpoints/new", form, 422).isGuarded()
		customer.submit("/portal/settings/emails", url.Values{"emails": {markup}}, 422).isGuarded()
		for _, query := range []string{"type=%00%ff", "state=%00", "since=x", "endpoint=%ff", "q=%00", "cursor=-1_-1", "account=%00"} {
			for v, paths := range map[*visitor][]string{customer: {"/portal/events", "/portal/deliveries"}, operator: {"/console/endpoints", "/console/accounts"}} {
				for _, path := range paths {
					if r := v.call("GET", path+"?"+query, nil); r.status >= 500 {
						t.Errorf("%s: %d", r.call, r.status)
					}
				}
			}
		}
	})
}

func TestPortalKeepsPayloads(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		const data = `{"z":1, "a":[9007199254740993,1.10,1e308,"<b>&\u0000\/é"],"z":4}`
		v, path := n.enterPortal("a", "account_read"), "/portal/events/"+n.publish("a", "t", data).ID
		v.open(path, 200).says(`"z": 1,`, "9007199254740993,", "1.10,", "1e308,", `"<b>&\u0000\/é"`, `"z": 4`)
		if r := v.open(path+"/data", 200); string(r.body) != data || !strings.HasPrefix(r.header.Get("Content-Type"), "text/plain") {
			t.Errorf("%v as %s", r, r.header.Get("Content-Type"))
		}
	})
}

func TestPortalEditsOnlyWhatWasChanged(t *testing.T) {
	n := onSQLite(t).start()
	to, updatedAt := newGateway(t, nil, nil), regexp.MustCompile(`"updated_at":"[^"]+"`)
	v := n.enterPortal("a", "account")
	for _, fields := range []object{{}, {
		"headers": object{"X-Key": "hidden-header"}, "auth": object{"type": "basic", "username": "u", "password": " p "}, "retry_schedule": []string{},
		"signature":  object{"hash": "SHA-256", "encoding": "hex", "signed": "{body}", "headers": object{"X-Signature": "{signature}"}},
		"rate_limit": 99.5, "timeout": "7s", "enabled_events": []string{"order.*", "t"}, "channels": []string{"Paris, Texas"},
	}, {
		"url": strings.Replace(to.URL, "//", "//u:p%40ss@", 1), "signature": "ed25519", "format": "thin", "thin_fields": []string{"id"},
	}, {
		"auth": object{"type": "basic", "username": "a-token"}, "ordering": "key", "filter": "type != 'a' &&\n type != 'b'",
	}} {
		if fields["account"], fields["description"] = "a", "before"; fields["url"] == nil {
			fields["url"] = to.URL + "/in?token=x"
		}
		id := n.createEndpoint(fields).ID
		read := func() string {
			return updatedAt.ReplaceAllString(string(n.call("GET", "/v1/webhook_endpoints/"+id, nil).body), "")
		}
		want, before := strings.Replace(read(), `"before"`, `"after"`, 1), to.sample(n.client, id)
		form := v.open("/portal/endpoints/"+id+"/edit", 200).fields()
		form.Set("description", "after")
		v.submit("/portal/endpoints/"+id+"/edit", form, 303)
		if got := read(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		after := to.sample(n.client, id)
		for _, name := range []string{"X-Key", "Authorization"} {
			if got, want := after.Header.Get(name), before.Header.Get(name); got != want {
				t.Errorf("%s is %q, and was %q", name, got, want)
			}
		}
	}
}

func TestPortalFormStartsFromTheDefaults(t *testing.T) {
	n := onSQLite(t).start(func(c *server.Config) {
		c.EndpointDefaults = `{"signature": "github", "timeout": "7s", "retry_schedule": [], "headers": {"X-Key": "hidden-header"}}`
	})
	to, v := newGateway(t, nil, nil), n.enterPortal("a", "account")
	page := v.open("/portal/endpoints/new", 200)
	page.hides("hidden-header")
	form := page.fields()
	if form.Get("signature") != "github" || form.Get("timeout") != "7s" || form.Get("retry_schedule") != "none" {
		t.Errorf("the form holds %v", form)
	}
	form.Set("url", to.URL)
	v.submit("/portal/endpoints/new", form, 200).secret()
	sent := to.sample(n.client, list[api.Endpoint](n.client, "/v1/webhook_endpoints?")[0].ID)
	if sent.Header.Get("X-Key") != "hidden-header" || sent.Header.Get("X-Hub-Signature-256") == "" {
		t.Errorf("sent %v", sent.Header)
	}
}

func TestPortalMakesACustomersKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		v, own := n.enterPortal("a", "account"), n.publish("a", "t", "1")
		n.publish("b", "t", "2")
		for _, role := range []string{"admin", "publish"} {
			v.submit("/portal/settings", url.Values{"role": {role}}, 422)
		}
		program := n.withKey(v.submit("/portal/settings", url.Values{"role": {"account"}}, 200).secret())
		if ids := eventIDs(program, ""); !slices.Equal(ids, []string{own.ID}) {
			t.Errorf("the key reads %v", ids)
		}
		program.call("POST", "/v1/api_keys", object{"role": "account"}).refused(403, webhook.CodeForbidden, "")
		v.open("/portal/settings", 200).hides(program.key)
		v.submit("/portal/revoke/"+list[api.Key](n.client, "/v1/api_keys?account=a")[0].ID, nil, 303)
		program.call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
	})
}

func TestPortalBrandAndPublicCatalog(t *testing.T) {
	n := onSQLite(t).start()
	n.putType("order.paid", `{"description": "Money arrived"}`)
	public := []string{"/public/catalog", "/public/catalog/order.paid", "/public/catalog.json"}
	for _, path := range public {
		n.visitor().open(path, 404).hides("Money arrived")
	}
	c := &n.config
	c.PublicCatalog, c.BrandName, c.BrandColor, c.BrandLogo = true, "Shop <b>", "635bff", filepath.Join(t.TempDir(), "logo.svg")
	c.EgressIPs, c.PortalFrameAncestors = []string{"192.0.2.7"}, []string{"https://app.example.com/"}
	check(t, os.WriteFile(c.BrandLogo, []byte("<svg>the logo</svg>"), 0o600))
	n.restart()
	for _, path := range public {
		n.visitor().open(path, 200).says("Money arrived")
	}
	n.visitor().open("/assets/brand.css", 200).says("#635bff")
	n.visitor().open("/assets/logo", 200).says("the logo")
	settings := n.enterPortal("a", "account").open("/portal/settings", 200)
	settings.says("Shop <b>", "192.0.2.7")
	if policy := settings.header.Get("Content-Security-Policy"); !strings.HasSuffix(policy, "frame-ancestors https://app.example.com") {
		t.Errorf("the policy is %s", policy)
	}
	n.enterConsole().open("/console/jobs", 200).isGuarded()
}

func TestPortalRedirectsKeepThePrefix(t *testing.T) {
	n := onSQLite(t).start(func(c *server.Config) { c.PublicURL = publicURL + "/hooks" })
	for _, path := range []string{"/", "/console", "/console/", "/portal", "/hooks/", "/hooks/console", "/hooks/portal/"} {
		if to := n.visitor().open(path, 302).header.Get("Location"); !strings.HasPrefix(to, "/hooks/") {
			t.Errorf("%s leads to %s", path, to)
		}
	}
}

func TestDemoLinksWork(t *testing.T) {
	t.Parallel()
	p := launch(t, command(t, "demo", "--listen", "127.0.0.1:0"))
	await(t, "the links", func() bool { return p.hasEnded() || strings.Contains(p.output(), "Ctrl-C") })
	links := regexp.MustCompile(`(http://[^/]+)/\w+/enter\S+`).FindAllStringSubmatch(p.output(), -1)
	if len(links) != 2 {
		t.Fatalf("the links are %v", links)
	}
	p.url = links[0][1]
	v := p.visitor()
	for _, link := range links {
		v.open(v.open(link[0], 303).header.Get("Location"), 200)
	}
	v.open("/console/accounts", 200).says("Tea Shop")
	await(t, "sample traffic", func() bool {
		return strings.Contains(string(v.call("GET", "/portal/deliveries?state=succeeded", nil).body), "evt_")
	})
	if p.signal(syscall.SIGINT); p.exitCode() != 0 {
		t.Errorf("exit code %d", p.exitCode())
	}
}
