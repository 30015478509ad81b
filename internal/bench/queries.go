package bench

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// choice is a value of a filter.
type choice struct {
	Label string `json:"label"`
	Value string `json:"value"`
}

// samples has values for the filters whose schema names none.
type samples map[string][]choice

// notFilters page, or hold the call on purpose.
var notFilters = []string{"limit", "cursor", "wait"}

// awkwardTrios are tried besides every filter alone and every pair.
var awkwardTrios = [][]string{
	{"account", "type", "delivery_success"}, {"account", "type", "order"},
	{"account", "created[gte]", "created[lt]"}, {"type", "created[gte]", "created[lt]"},
	{"account", "state", "order"}, {"endpoint", "state", "order"},
}

// openAPI is as much of the document as tells the lists and their filters.
type openAPI struct {
	Paths map[string]struct {
		Get struct {
			Parameters []parameter
			Responses  map[string]struct {
				Content map[string]struct {
					Schema struct {
						Ref string `json:"$ref"`
					}
				}
			}
		}
	}
}

type parameter struct {
	Name, In string
	Schema   struct {
		Type string
		Enum []string
	}
}

func (p parameter) choices(s samples) (choices []choice) {
	values := p.Schema.Enum
	if p.Schema.Type == "boolean" {
		values = []string{"true", "false"}
	}
	for _, value := range values {
		if p.Name != "order" || value != "desc" { // the default
			choices = append(choices, choice{value, value})
		}
	}
	return append(choices, s[p.Name]...)
}

// query is a list's first page under some filters.
type query struct {
	list        string
	label, path string
	filters     []string
}

func (q query) with(filter string, c choice) query {
	separator := "&"
	if len(q.filters) == 0 {
		separator = "?"
	}
	q.label += " " + filter + "=" + c.Label
	q.path += separator + url.QueryEscape(filter) + "=" + url.QueryEscape(c.Value)
	q.filters = append(slices.Clone(q.filters), filter)
	return q
}

func (q query) takes(filter string) bool {
	return len(q.filters) < 2 || slices.ContainsFunc(awkwardTrios, func(trio []string) bool {
		return len(q.filters) == 2 && slices.Contains(trio, filter) && slices.Contains(trio, q.filters[0]) && slices.Contains(trio, q.filters[1])
	})
}

// queries come from the document, so that a new list or filter cannot go untimed.
func (document openAPI) queries(s samples) (all []query, _ error) {
	for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
		get := document.Paths[path].Get
		if !strings.Contains(get.Responses["200"].Content["application/json"].Schema.Ref, "/List") {
			continue
		}
		queries := unfiltered(path, s)
		for _, p := range get.Parameters {
			if p.In != "query" || slices.Contains(notFilters, p.Name) {
				continue
			}
			choices := p.choices(s)
			if len(choices) == 0 {
				return nil, fmt.Errorf("the bench has no value for the filter %s of %s", p.Name, path)
			}
			for _, q := range queries { // only those from before this filter
				if q.takes(p.Name) {
					for _, c := range choices {
						queries = append(queries, q.with(p.Name, c))
					}
				}
			}
		}
		all = append(all, queries...)
	}
	return all, nil
}

func unfiltered(path string, s samples) (queries []query) {
	if !strings.HasPrefix(path, "/v1/events/{id}") {
		return []query{{list: path, label: path, path: path}}
	}
	for _, event := range s["event"] {
		queries = append(queries, query{list: path, label: path + " id=" + event.Label, path: strings.Replace(path, "{id}", event.Value, 1)})
	}
	return queries
}
