package webhook

import (
	"cmp"
	"slices"
)

// OperatorAccount receives Doorbell's own notices as events.
const OperatorAccount = "_operator"

// Account is a customer's settings at one version. It is shared between
// goroutines, so a change makes a copy.
type Account struct {
	Key     AccountKey
	Name    string
	Version int64
	Exists  bool // it is known to have a row
	Paused  bool
	Profile Profile

	endpoints []*Endpoint // by id
	// subscribers holds the endpoints under each pattern, less its "*".
	subscribers map[string][]*Endpoint
}

// WithEndpoints returns a copy of a that has these endpoints.
func (a *Account) WithEndpoints(endpoints []*Endpoint) *Account {
	next := *a
	next.endpoints = slices.SortedFunc(slices.Values(endpoints), byID)
	next.subscribers = map[string][]*Endpoint{}
	for _, ep := range next.endpoints {
		for _, pattern := range ep.EnabledEvents {
			key, _ := Family(pattern)
			next.subscribers[key] = append(next.subscribers[key], ep)
		}
	}
	return &next
}

// With returns a copy of a in which ep is added, replaced or, if deleted, gone.
func (a *Account) With(ep *Endpoint) *Account {
	endpoints := slices.DeleteFunc(slices.Clone(a.endpoints), func(old *Endpoint) bool { return old.ID == ep.ID })
	if ep.Status != Deleted {
		endpoints = append(endpoints, ep)
	}
	return a.WithEndpoints(endpoints)
}

// Endpoints returns the endpoints, oldest first.
func (a *Account) Endpoints() []*Endpoint { return a.endpoints }

// Endpoint returns the endpoint with this stamp, or nil.
func (a *Account) Endpoint(id Stamp) *Endpoint {
	i, found := slices.BinarySearchFunc(a.endpoints, id, func(ep *Endpoint, id Stamp) int { return cmp.Compare(ep.ID.Stamp, id) })
	if !found {
		return nil
	}
	return a.endpoints[i]
}

// Match returns the endpoints that subscribe to e, oldest first. It costs by
// the matches, not by the endpoints.
func (a *Account) Match(e *Event) []*Endpoint {
	matches := slices.Concat(a.subscribers[""], a.subscribers[e.Type])
	for i := range len(e.Type) {
		if e.Type[i] == '.' {
			matches = append(matches, a.subscribers[e.Type[:i+1]]...)
		}
	}
	slices.SortFunc(matches, byID)
	return slices.Compact(matches)
}

func byID(a, b *Endpoint) int { return cmp.Compare(a.ID.Stamp, b.ID.Stamp) }
