package webhook

import (
	"cmp"
	"slices"
	"strconv"
)

// OperatorAccount receives Doorbell's own notices as events.
const OperatorAccount = "_operator"

// ActionErased is the audit log's one entry that outlives its account.
const ActionErased = "account.deleted"

// Account is a customer's settings at one version. It is shared between
// goroutines, so a change makes a copy.
type Account struct {
	Key     AccountKey
	Name    string
	Version int64
	Exists  bool  // it is known to have a row with its name
	Erased  Stamp // when it was last deleted
	Paused  bool
	Profile Profile

	endpoints     []*Endpoint // by id
	subscriptions []subscription
}

// StoredKey returns an idempotency key as it is stored, which keeps those from
// before a deletion from being seen again. No key that is given holds a newline.
func (a *Account) StoredKey(key string) string {
	if key == "" || a.Erased == 0 {
		return key
	}
	return strconv.FormatInt(int64(a.Erased), 36) + "\n" + key
}

// WithEndpoints returns a copy of a that has these endpoints.
func (a *Account) WithEndpoints(endpoints []*Endpoint) *Account {
	next := *a
	next.endpoints = slices.SortedFunc(slices.Values(endpoints), byID)
	next.subscriptions = indexSubscriptions(next.endpoints)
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

// ByExternalID returns the endpoint with this external id, or nil.
func (a *Account) ByExternalID(id string) *Endpoint {
	i := slices.IndexFunc(a.endpoints, func(ep *Endpoint) bool { return id != "" && ep.ExternalID == id })
	if i < 0 {
		return nil
	}
	return a.endpoints[i]
}

func byID(a, b *Endpoint) int { return cmp.Compare(a.ID.Stamp, b.ID.Stamp) }
