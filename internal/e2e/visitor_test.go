package e2e

import (
	"bytes"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/doorbellhq/doorbell/internal/api"
)

// visitor uses the pages over plain HTTP. It keeps cookies and follows no redirect.
type visitor struct {
	*client
	token string // that its forms carry
}

func (c *client) visitor() *visitor {
	jar, err := cookiejar.New(nil)
	check(c.t, err)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &visitor{client: &client{c.t, c.url, "", &http.Client{Timeout: patience, Transport: c.http.Transport, Jar: jar, CheckRedirect: stay}}}
}

func (c *client) portalLink(account, role string) string {
	c.t.Helper()
	return as[api.PortalLink](c.call("POST", "/v1/portal_links", object{"account": account, "role": role}), http.StatusCreated).URL
}

func (c *client) enterPortal(account, role string) *visitor {
	c.t.Helper()
	v := c.visitor()
	v.open(c.portalLink(account, role), http.StatusSeeOther)
	v.token = v.open("/portal/endpoints", http.StatusOK).fields().Get("csrf")
	return v
}

func (c *client) enterConsole() *visitor {
	c.t.Helper()
	v := c.visitor()
	v.submit("/console/sign-in", url.Values{"key": {c.key}}, http.StatusSeeOther)
	v.token = v.open("/console/jobs", http.StatusOK).fields().Get("csrf")
	return v
}

func (v *visitor) open(address string, status int) webPage {
	v.t.Helper()
	return parsePage(v.call("GET", strings.TrimPrefix(address, v.url), nil), status)
}

// submit adds the visitor's token, unless the form has one.
func (v *visitor) submit(path string, form url.Values, status int, headers ...string) webPage {
	v.t.Helper()
	body := form.Encode()
	if !form.Has("csrf") && v.token != "" {
		body += "&csrf=" + v.token
	}
	return parsePage(v.call("POST", path, body, append(headers, "Content-Type", "application/x-www-form-urlencoded")...), status)
}

// cookie returns the value of the one cookie for a site.
func (v *visitor) cookie(site string) string {
	address, err := url.Parse(v.url + "/" + site + "/")
	check(v.t, err)
	return v.http.Jar.Cookies(address)[0].Value
}

type webPage struct {
	response
	root *html.Node
}

func parsePage(r response, status int) webPage {
	r.t.Helper()
	root, err := html.Parse(bytes.NewReader(r.body))
	check(r.t, err)
	if r.status != status {
		r.t.Errorf("%s: %d, want %d: %.600s", r.call, r.status, status, textOf(root))
	}
	return webPage{r, root}
}

func textOf(node *html.Node) string {
	var text strings.Builder
	for n := range node.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		}
	}
	return text.String()
}

func attribute(node *html.Node, name string) (value string, has bool) {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func (p webPage) says(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if all := textOf(p.root); !strings.Contains(all, text) {
			p.t.Errorf("%s does not say %q: %.1500s", p.call, text, strings.Join(strings.Fields(all), " "))
		}
	}
}

func (p webPage) hides(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if bytes.Contains(p.body, []byte(text)) {
			p.t.Errorf("%s holds %q", p.call, text)
		}
	}
}

// secret returns what the page offers to copy.
func (p webPage) secret() string {
	p.t.Helper()
	for n := range p.root.Descendants() {
		if id, _ := attribute(n, "id"); id == "secret" {
			return textOf(n)
		}
	}
	p.t.Fatalf("%s shows no secret", p.call)
	return ""
}

// fields returns what a browser would send of the page's controls, left as they are.
func (p webPage) fields() url.Values {
	form := url.Values{}
	for n := range p.root.Descendants() {
		name, named := attribute(n, "name")
		value, _ := attribute(n, "value")
		kind, _ := attribute(n, "type")
		_, checked := attribute(n, "checked")
		switch {
		case !named:
		case n.Data == "textarea":
			form.Add(name, strings.ReplaceAll(textOf(n), "\n", "\r\n"))
		case n.Data == "select":
			form.Add(name, chosenOption(n))
		case n.Data == "input" && (checked || kind != "checkbox" && kind != "radio"):
			form.Add(name, value)
		}
	}
	return form
}

func chosenOption(menu *html.Node) (value string) {
	first := true
	for n := range menu.ChildNodes() {
		if _, selected := attribute(n, "selected"); n.Data == "option" && (first || selected) {
			given, has := attribute(n, "value")
			if value, first = given, false; !has {
				value = textOf(n)
			}
		}
	}
	return value
}

// furnishing is one of each thing that an account's pages show.
type furnishing struct{ endpoint, event, job, key string }

// furnish puts text wherever an account can hold some.
func furnish(t *testing.T, n *node, account, text string) furnishing {
	t.Helper()
	r := newReceiver(t, func(w http.ResponseWriter, _ hook) {
		w.Header().Set("Location", text)
		w.WriteHeader(http.StatusFound)
		_, _ = w.Write([]byte(text))
	})
	endpoint := n.subscribe(account, r, object{
		"description": text, "retry_schedule": []string{}, "channels": []string{text}, "filter": "type != '" + text + "'",
		"headers": object{"X-Key": "hidden-header"}, "auth": object{"type": "bearer", "token": "hidden-token"},
	})
	event := as[api.Receipt](n.call("POST", "/v1/events", object{
		"account": account, "type": "order.paid", "data": object{text: text}, "reference": text, "ordering_key": text, "channels": []string{text},
	}), http.StatusAccepted)
	n.awaitDeliveries("state=failed&event="+event.ID, 1)
	job := as[api.Job](n.call("POST", replayPathOf(endpoint), object{"since": 1}), http.StatusAccepted)
	await(t, "the replay to fail too", func() bool {
		return len(n.attempts("event="+event.ID)) == 2 && len(n.deliveries("state=failed&event="+event.ID)) == 1
	})
	key := as[api.Key](n.call("POST", "/v1/api_keys", object{"role": "account", "account": account, "description": text}), http.StatusCreated)
	parsePage(n.call("PATCH", "/v1/accounts/"+url.PathEscape(account), object{"name": text}), http.StatusOK)
	return furnishing{endpoint.ID, event.ID, *job.ID, key.ID}
}

var (
	portalLists = []string{
		"/portal/endpoints", "/portal/endpoints/new", "/portal/events", "/portal/deliveries", "/portal/dead-letters",
		"/portal/dead-letters?count=1", "/portal/dead-letters?state=skipped", "/portal/catalog", "/portal/settings",
	}
	consolePages = []string{
		"/console/overview", "/console/overview?range=week", "/console/endpoints", "/console/endpoints?show=failing", "/console/accounts",
		"/console/jobs", "/console/nodes", "/console/catalog", "/console/keys", "/console/audit", "/console/reference", "/console/sign-in",
	}
	portalForms  = []string{"/portal/endpoints/new", "/portal/dead-letters/replay", "/portal/settings", "/portal/settings/emails"}
	consoleForms = []string{"/console/accounts/open", "/console/sending/pause", "/console/sending/resume", "/console/keys", "/console/catalog", "/console/sign-out"}
)

// pages are those whose address holds an id.
func (f furnishing) pages() []string {
	return []string{
		"/portal/endpoints/" + f.endpoint, "/portal/endpoints/" + f.endpoint + "/edit", "/portal/events/" + f.event,
		"/portal/deliveries?endpoint=" + f.endpoint, "/portal/dead-letters?count=1&endpoint=" + f.endpoint, "/portal/dead-letters/replays/" + f.job,
	}
}

// forms are those that act on an id.
func (f furnishing) forms() []string {
	paths := []string{"/portal/events/" + f.event + "/resend", "/portal/revoke/" + f.key, "/portal/dead-letters/replay"}
	for _, action := range []string{"edit", "test", "pause", "enable", "handshake", "rotate", "delete"} {
		paths = append(paths, "/portal/endpoints/"+f.endpoint+"/"+action)
	}
	return paths
}

// filledIn is a good answer to any of the portal's forms.
func (f furnishing) filledIn() url.Values {
	return url.Values{"endpoint": {f.endpoint}, "url": {"https://receiver.test/"}, "events": {"all"}, "grace": {"1h"}, "role": {"account"}, "emails": {"ops@example.com"}}
}
