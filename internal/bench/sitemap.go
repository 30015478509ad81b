package bench

import (
	"net/url"
	"slices"
	"strings"
)

// pageFilter is a field of a page's form, and the values to try in it.
type pageFilter struct {
	name    string
	choices []choice
}

func oneOf(name string, values ...string) pageFilter {
	f := pageFilter{name: name}
	for _, value := range values {
		f.choices = append(f.choices, choice{value, value})
	}
	return f
}

func (s samples) labelled(filter string, labels ...string) []choice {
	return slices.DeleteFunc(slices.Clone(s[filter]), func(c choice) bool { return !slices.Contains(labels, c.Label) })
}

func (s samples) value(filter, label string) string {
	if found := s.labelled(filter, label); len(found) > 0 {
		return found[0].Value
	}
	return ""
}

// filtered returns a page plain, under each filter and under each pair. The first {} in path stands for id.
func filtered(path string, id choice, filters ...pageFilter) []query {
	pages := []query{{label: strings.Replace(path, "{}", "{"+id.Label+"}", 1), path: strings.Replace(path, "{}", url.PathEscape(id.Value), 1)}}
	for _, f := range filters {
		for _, page := range pages {
			for _, c := range f.choices {
				if len(page.filters) < 2 {
					pages = append(pages, page.with(f.name, c))
				}
			}
		}
	}
	return pages
}

func plain(site string, paths ...string) (pages []query) {
	for _, path := range paths {
		pages = append(pages, query{label: site + path, path: site + path})
	}
	return pages
}

func consolePages(s samples) []query {
	accounts := s.labelled("account", "big", "wide", "typical")
	return slices.Concat(
		plain("/console", "/sign-in", "/jobs", "/catalog", "/catalog.json", "/keys", "/audit", "/reference"),
		filtered("/console/overview", choice{}, oneOf("range", "hour", "day", "week")),
		filtered("/console/endpoints", choice{}, oneOf("show", "failing", "paused", "disabled"), pageFilter{"account", accounts}),
		filtered("/console/accounts", choice{}, pageFilter{"q", append(accounts, choice{"prefix", "bench"})}),
	)
}

func portalPages(s samples, account string, events []choice) []query {
	endpoints := pageFilter{"endpoint", s.labelled("endpoint", account)}
	if account == "big" {
		endpoints.choices = s.labelled("endpoint", account, "paused", "disabled")
	}
	types := pageFilter{"type", s.labelled("type", "common", "rare", "common family", "never delivered")}
	since, until := pageFilter{"since", s["created[gte]"]}, pageFilter{"until", s["created[lt]"]}
	pages := slices.Concat(
		plain("/portal", "/endpoints/new", "/catalog", "/catalog.json", "/settings"),
		filtered("/portal/endpoints", choice{}, oneOf("show", "failing", "paused", "disabled")),
		filtered("/portal/events", choice{}, types, oneOf("state", "undelivered"), pageFilter{"q", s["reference"]}, since, until),
		filtered("/portal/deliveries", choice{}, types, oneOf("state", "pending", "succeeded", "failed", "skipped"), endpoints, since, until),
		filtered("/portal/dead-letters", choice{}, oneOf("state", "skipped"), endpoints, since),
	)
	// A count is asked for with the form's time.
	for _, page := range filtered("/portal/dead-letters", choice{}, pageFilter{"endpoint", s.labelled("endpoint", account)}) {
		for _, from := range since.choices {
			pages = append(pages, page.with("since", from).with("count", choice{"1", "1"}))
		}
	}
	for _, ep := range endpoints.choices {
		pages = slices.Concat(pages, filtered("/portal/endpoints/{}", ep, oneOf("range", "day", "week")), filtered("/portal/endpoints/{}/edit", ep))
	}
	for _, e := range slices.Concat(events, s.labelled("event", "old, of "+account)) {
		pages = slices.Concat(pages, filtered("/portal/events/{}", e), filtered("/portal/events/{}/data", e))
	}
	return pages
}
