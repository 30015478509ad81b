package webhook_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestTheIndexAgreesWithEachEndpoint(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	some := func(least int, from ...string) (picked []string) {
		for range least + random.IntN(3) {
			picked = append(picked, from[random.IntN(len(from))])
		}
		return picked
	}
	seen := map[webhook.Miss]int{}
	for range 200 {
		var endpoints []*webhook.Endpoint
		for _, i := range random.Perm(12) {
			ep := &webhook.Endpoint{ID: webhook.ID{Stamp: webhook.Stamp(i + 1)}}
			ep.EnabledEvents = some(1, "*", "a", "a.*", "a.b", "a.b.*", "a.b.c", "ab", "ab.*", "b.*")
			ep.Channels, ep.Filter = some(0, "x", "y", "z"), some(1, "", "", "data.n > 1", `"x" in channels`)[0]
			endpoints = append(endpoints, ep)
		}
		account := new(webhook.Account).WithEndpoints(endpoints)
		for _, eventType := range []string{"a", "a.b", "a.bc", "a.b.c", "a.b.c.d", "ab", "ab.c", "b", "c"} {
			e := &webhook.Event{Type: eventType, Channels: some(0, "x", "y", "w"), Data: []byte(some(1, `{"n":1}`, `{"n":2}`, `[]`)[0])}
			var want []*webhook.Endpoint
			for _, ep := range account.Endpoints() {
				miss, _ := ep.Misses(&webhook.Subject{Event: e})
				if seen[miss]++; miss == "" {
					want = append(want, ep)
				}
			}
			if got := account.Match(&webhook.Subject{Event: e}); !slices.Equal(got, want) {
				t.Fatalf("%s on %v: the index finds %d endpoints, want %d", e.Type, e.Channels, len(got), len(want))
			}
		}
	}
	if len(seen) != 5 {
		t.Errorf("not every outcome came up: %v", seen)
	}
}

func TestAPinGetsTheNewestShapeNotAfterIt(t *testing.T) {
	for _, versions := range []string{`{"v2":2,"v4":4,"v9":9}`, `{"v9":9,"v4":4,"v2":2}`, `{"v4":4,"v9":9,"v2":2}`, `{"v2":2,"v9":9,"v4":4}`} {
		e := webhook.Event{APIVersion: "v10", Data: []byte("10"), Versions: []byte(versions)}
		for pin, want := range map[string]string{"": "10", "v1": "2", "v2": "2", "v3": "2", "v4": "4", "v8": "4", "v9": "9", "v10": "10", "v11": "10"} {
			if version, data := e.Shape(pin); version != "v"+want || string(data) != want {
				t.Errorf("%s pinned to %q: %s %s", versions, pin, version, data)
			}
		}
	}
}
