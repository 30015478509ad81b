package webhook

import (
	"slices"
	"testing"
	"time"
)

func TestTypesAndPatterns(t *testing.T) {
	for text, want := range map[string][2]bool{
		"order": {true, true}, "Order.line_item-2.paid": {true, true}, "repo/push:v1": {true, true},
		"*": {false, true}, "order.*": {false, true}, "order.item.*": {false, true},
		"": {}, ".": {}, ".*": {}, "order.": {}, "a..b": {}, "order*": {}, "*.paid": {}, "a.*.b": {}, "a.**": {}, "*.*": {}, "a b": {}, "a,b": {}, "é": {}, `a"`: {},
	} {
		if got := [2]bool{CheckType("type", text) == nil, CheckPattern("type", text) == nil}; got != want {
			t.Errorf("%q is a type and a pattern: %v, want %v", text, got, want)
		}
	}
}

func TestAFamilyMatchesWhatIsBelowIt(t *testing.T) {
	for eventType, want := range map[string]bool{"order.paid": true, "order.item.added": true, "order": false, "orders.paid": false, "Order.paid": false, "x.order.paid": false} {
		if TypeMatches("order.*", eventType) != want {
			t.Errorf("%s: want %v", eventType, want)
		}
	}
}

func TestTheIndexMatchesAsEachEndpointWould(t *testing.T) {
	r := seeded()
	prefix := func() string { return randomText(r, 2, "a.", "b.", "ab.") }
	account := &Account{}
	for range 3000 {
		ep := &Endpoint{ID: ID{Stamp: Stamp(1 + r.IntN(12))}}
		for range 1 + r.IntN(3) {
			ep.EnabledEvents = append(ep.EnabledEvents, prefix()+[]string{"a", "ab", "*"}[r.IntN(3)])
		}
		if r.IntN(4) == 0 {
			ep.Status = Deleted
		}
		account = account.With(ep)
		if found := account.Endpoint(ep.ID.Stamp); (found == ep) == (ep.Status == Deleted) {
			t.Fatalf("found %v after storing %v", found, ep)
		}
		e := &Event{Type: prefix() + []string{"a", "ab"}[r.IntN(2)]}
		want := slices.DeleteFunc(slices.Clone(account.Endpoints()), func(ep *Endpoint) bool { return !ep.Subscribes(e.Type) })
		if got := account.Match(&Subject{Event: e}); !slices.Equal(got, want) {
			t.Fatalf("%s matches %d endpoints, want %d", e.Type, len(got), len(want))
		}
	}
}

func TestEveryFieldChangesTheFingerprint(t *testing.T) {
	seen := map[string]Event{}
	for _, e := range []Event{
		{}, {Type: "1"}, {Priority: 1}, {OrderingKey: "1"}, {Reference: "1"}, {APIVersion: "1"}, {OccurredAt: time.UnixMilli(1)}, {Data: []byte("1")},
	} {
		if other, same := seen[string(e.Fingerprint())]; same {
			t.Errorf("%+v and %+v have one fingerprint", e, other)
		}
		seen[string(e.Fingerprint())] = e
	}
}
