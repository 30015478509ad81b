package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
)

const (
	ratePastPages     = 1000 // events a second
	accountsPastPages = 100
)

// visitor is someone signed in to the portal or the console, and the pages to open.
type visitor struct {
	name, cookie string
	pages        []query
}

// timePages times the portal and the console while other accounts publish.
func (t *trial) timePages(ctx context.Context, s samples) error {
	console, err := t.api.consoleVisitor(s)
	if err != nil {
		return err
	}
	visitors := []visitor{console}
	for _, account := range []string{"big", "wide", "typical"} {
		portal, err := t.api.portalVisitor(s, account)
		if err != nil {
			return err
		}
		visitors = append(visitors, portal)
	}
	// The receivers of a kept fill are gone, so the load has its own.
	live, err := t.addProvenFleet(ctx, fleetPlan{name: "live", accounts: min(t.Accounts, accountsPastPages), size: smallEvents})
	if err != nil {
		return err
	}
	visit := func(ctx context.Context, t *trial) error { return t.timeVisits(ctx, visitors) }
	return t.measureLoads(ctx, live, visit, t.loadOn(live.accounts, cmp.Or(t.Rate, ratePastPages)))
}

func (t *trial) timeVisits(ctx context.Context, visitors []visitor) error {
	var total int64
	for _, v := range visitors {
		total += int64(len(v.pages))
	}
	var done atomic.Int64
	defer t.showProgress("timing pages", total, done.Load)()
	for _, v := range visitors {
		for _, page := range v.pages {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			call := t.api.newExchange(http.MethodGet, page.path)
			call.request.Header.Del("Authorization")
			call.request.Header.Set("Cookie", v.cookie)
			timing, html, err := t.timeCall(call, v.name+": "+page.label, page.path)
			if err != nil {
				timing.Error = err.Error()
			}
			timing.Rows = bytes.Count(html, []byte("</tr>")) - bytes.Count(html, []byte("</thead>"))
			t.pages = append(t.pages, timing)
			done.Add(1)
		}
	}
	slices.SortStableFunc(t.pages, slowestFirst)
	t.figures[pagesTimed], t.figures[slowestPage] = float64(len(t.pages)), t.pages[0].Median
	return nil
}

// signIn returns the cookie that an exchange is answered with.
func signIn(x *exchange, body []byte) (string, error) {
	_, answer := x.send(body) // a redirect, if all is well
	cookie, err := http.ParseSetCookie(string(x.response.Header.Peek("Set-Cookie")))
	if err != nil {
		return "", fmt.Errorf("signing in at %s: %w", x.request.URI().Path(), cmp.Or(answer, err))
	}
	return cookie.Name + "=" + cookie.Value, nil
}

func (c *client) consoleVisitor(s samples) (visitor, error) {
	form := c.newExchange(http.MethodPost, "/console/sign-in")
	form.request.Header.SetContentType("application/x-www-form-urlencoded")
	cookie, err := signIn(form, []byte("key="+url.QueryEscape(c.authorization[len("Bearer "):])))
	return visitor{"console", cookie, consolePages(s)}, err
}

func (c *client) portalVisitor(s samples, label string) (visitor, error) {
	account := s.value("account", label)
	reply, err := c.sendFields(http.MethodPost, "/v1/portal_links", Fields{}.with("account", account))
	if err != nil {
		return visitor{}, err
	}
	var link struct{ URL string }
	if err := json.Unmarshal(reply, &link); err != nil {
		return visitor{}, err
	}
	address, err := url.Parse(link.URL)
	if err != nil {
		return visitor{}, err
	}
	// The link's host is the server's public one, which need not be this machine.
	cookie, err := signIn(c.newExchange(http.MethodGet, "/portal/enter?"+address.RawQuery), nil)
	if err != nil {
		return visitor{}, err
	}
	oldest, err := getJSON[struct{ Data []struct{ ID string } }](c, "/v1/events?order=asc&limit=1&account="+account)
	var events []choice
	for _, e := range oldest.Data {
		events = append(events, choice{"oldest", e.ID})
	}
	return visitor{label, cookie, portalPages(s, label, events)}, err
}
