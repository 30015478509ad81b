package store_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// history stores events of three accounts, oldest first, with deliveries in every state and a test among them.
func (r *rig) history() (events []*webhook.Event, undelivered map[webhook.ID]bool) {
	ctx, random := r.t.Context(), rand.New(rand.NewPCG(5, 5))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for _, account := range []string{"acme", "small"} {
		settings := webhook.DefaultSettings()
		settings.URL, settings.EnabledEvents = r.endpoint.URL, []string{"order.*", "wide.a"}
		ep := &webhook.Endpoint{Account: account}
		r.must(ep.Configure(time.Now(), settings))
		ep.Status = webhook.Disabled // its deliveries are skipped
		r.must(r.CreateEndpoint(ctx, ep, func(*webhook.Account) error { return nil }))
	}
	types, err := catalog.Load(ctx, r.Store)
	r.must(err)
	for range 3 {
		var requests []*publish.Request
		for range 35 {
			requests = append(requests, &publish.Request{Event: webhook.Event{
				Account: pick("acme", "acme", "acme", "acme", "small", "bare"), Reference: pick("", "", "", "common", "common", "common", "rare"), Data: []byte("{}"),
				Type: pick("order.paid", "order.paid", "order.Sent", "order_x", "orders.paid", "order", "wide.a", "wide.b", "wide.c", "wide.d.e"),
			}})
		}
		publish.New(r.Store, types).Publish(ctx, requests...)
		for _, request := range requests {
			r.must(request.Err)
			events = append(events, &request.Event)
		}
		r.nextMillisecond()
	}
	for _, d := range r.sendable() {
		if state := []webhook.State{webhook.Pending, webhook.Failed, webhook.Succeeded, webhook.Succeeded}[random.IntN(4)]; state != webhook.Pending {
			r.settle(d, state)
		}
	}
	r.must(r.SendTest(ctx, r.endpoint.ID, &webhook.Event{Type: "order.paid", Data: []byte("{}")}))
	deliveries, err := r.ListDeliveries(ctx, store.HistoryFilter{}, store.Page{Limit: 1000})
	r.must(err)
	undelivered = map[webhook.ID]bool{}
	for _, d := range deliveries.Items {
		if d.State != webhook.Succeeded {
			undelivered[webhook.ID{Stamp: d.Event, Account: d.Endpoint.Account}] = true
		}
	}
	slices.SortFunc(events, func(a, b *webhook.Event) int { return int(a.ID.Stamp - b.ID.Stamp) })
	return events, undelivered
}

func (r *rig) listAll(filter store.EventFilter, page store.Page) (ids []webhook.ID) {
	for {
		found, err := r.ListEvents(r.t.Context(), filter, page)
		r.must(err)
		for _, e := range found.Items {
			ids = append(ids, e.ID)
		}
		if page.After = found.Next; found.Next == nil {
			return ids
		}
	}
}

// vary returns each filter with each of the values set.
func vary[T any](filters []store.EventFilter, set func(*store.EventFilter, T), values ...T) (all []store.EventFilter) {
	for _, filter := range filters {
		for _, value := range values {
			set(&filter, value)
			all = append(all, filter)
		}
	}
	return all
}

func TestEveryCombinationOfFiltersAgreesWithAScan(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		events, undelivered := r.history()
		second, third := events[35].ID.Stamp.Time(), events[70].ID.Stamp.Time()
		filters := vary([]store.EventFilter{{}}, func(f *store.EventFilter, key webhook.AccountKey) { f.Account = key }, 0, r.AccountKey("acme"), r.AccountKey("small"))
		filters = vary(filters, func(f *store.EventFilter, pattern string) { f.Type = pattern }, "", "order.paid", "order.*", "wide.*", "none.*")
		filters = vary(filters, func(f *store.EventFilter, reference string) { f.Reference = reference }, "", "common", "rare")
		filters = vary(filters, func(f *store.EventFilter, only bool) { f.Undelivered = only }, false, true)
		filters = vary(filters, func(f *store.EventFilter, span [2]time.Time) { f.Since, f.Until = span[0], span[1] }, [][2]time.Time{{}, {second}, {1: third}, {second, third}}...)
		for _, f := range append(filters, store.EventFilter{Type: "*", Undelivered: true}, store.EventFilter{MaxBytes: 9}) {
			var want []webhook.ID
			for _, e := range events {
				at := e.ID.Stamp.Time()
				if (f.Account == 0 || f.Account == e.ID.Account) && webhook.TypeMatches(f.Type, e.Type) && (f.Reference == "" || f.Reference == e.Reference) &&
					(!f.Undelivered || undelivered[e.ID]) && !at.Before(f.Since) && (f.Until.IsZero() || at.Before(f.Until)) {
					want = append(want, e.ID)
				}
			}
			for _, ascending := range []bool{true, false} {
				if got := r.listAll(f, store.Page{Limit: 1 + len(want)/3, Ascending: ascending}); !slices.Equal(got, want) {
					t.Fatalf("%+v, ascending: %t:\n got %v\nwant %v", f, ascending, got, want)
				}
				slices.Reverse(want)
			}
		}
	})
}

func TestACancelStopsTheReplaysThatItCovers(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		const count = stepSize + 20
		r.setStatus(webhook.Disabled)
		r.publish("", count)
		r.setStatus(webhook.Enabled)
		replay := r.startJob(webhook.JobReplay, webhook.Selection{})
		r.step()
		for _, pattern := range []string{"user.*", ""} {
			r.startJob(webhook.JobCancel, webhook.Selection{Type: pattern})
			job, err := r.Job(t.Context(), replay)
			if r.must(err); job.FinishedAt.IsZero() != (pattern != "") || job.Done != stepSize {
				t.Fatalf("after cancelling %q, the replay is %+v", pattern, job)
			}
		}
		r.finishJobs()
		r.wantTally(tally{"cancelled": stepSize, string(webhook.ReasonDisabled): 20})
	})
}
