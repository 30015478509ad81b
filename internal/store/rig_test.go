package store_test

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// stepSize is how many rows one step of a job takes.
const stepSize = 500

// rig is a store with one endpoint and no dispatcher or job runner: the test
// plays both, so it decides what happens between two steps.
type rig struct {
	*store.Store
	t        *testing.T
	config   store.Config
	endpoint *webhook.Endpoint
	settled  chan struct{}
}

func onRigs(t *testing.T, ordering webhook.Ordering, test func(t *testing.T, r *rig)) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			config := store.Config{Path: filepath.Join(t.TempDir(), "doorbell.db")}
			if database == "postgres" {
				config.URL = pgtest.URL(t)
			}
			test(t, newRig(t, config, ordering))
		})
	}
}

func newRig(t *testing.T, config store.Config, ordering webhook.Ordering) *rig {
	config.EncryptionKey = make([]byte, store.KeySize)
	r := &rig{t: t, config: config, settled: make(chan struct{}, 1)}
	r.open()
	t.Cleanup(func() { r.must(r.Close(context.Background())) })

	settings := webhook.DefaultSettings()
	settings.URL, settings.Ordering = "http://127.0.0.1/never-dialled", ordering
	r.endpoint = &webhook.Endpoint{Account: "acme"}
	r.must(r.endpoint.Configure(time.Now(), settings))
	r.must(r.CreateEndpoint(t.Context(), r.endpoint, func(*webhook.Account) error { return nil }))
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	st, err := store.Open(r.t.Context(), r.config)
	r.must(err)
	r.Store = st
	st.Listen(func(changes *store.Changes) {
		if len(changes.Settled) > 0 {
			r.settled <- struct{}{}
		}
	})
}

func (r *rig) reopen() {
	r.t.Helper()
	r.must(r.Close(r.t.Context()))
	r.open()
}

// publish stores count events under one ordering key.
func (r *rig) publish(key string, count int) (events []webhook.Stamp) {
	r.t.Helper()
	requests := make([]*publish.Request, count)
	for i := range requests {
		requests[i] = &publish.Request{Event: webhook.Event{Account: "acme", Type: "order.paid", Priority: webhook.Normal, OrderingKey: key, Data: []byte("{}")}}
	}
	types, err := catalog.Load(r.t.Context(), r.Store)
	r.must(err)
	publish.New(r.Store, types).Publish(r.t.Context(), requests...)
	for _, request := range requests {
		r.must(request.Err)
		events = append(events, request.Receipt.ID.Stamp)
	}
	return events
}

func (r *rig) change(edit func(*webhook.Endpoint)) {
	r.t.Helper()
	_, err := r.ChangeEndpoint(r.t.Context(), r.endpoint.ID, func(_ *webhook.Account, ep *webhook.Endpoint) error {
		edit(ep)
		return nil
	})
	r.must(err)
}

func (r *rig) setOrdering(ordering webhook.Ordering) {
	r.t.Helper()
	r.change(func(ep *webhook.Endpoint) { ep.Ordering = ordering })
}

func (r *rig) setStatus(status webhook.Status) {
	r.t.Helper()
	r.change(func(ep *webhook.Endpoint) { ep.Status = status })
}

// sendable returns what a lane would find in the queue.
func (r *rig) sendable() []*webhook.Delivery {
	r.t.Helper()
	rows, err := r.Scan(r.t.Context(), webhook.Scan{Endpoint: r.endpoint.ID, Through: webhook.ClassLowRetry, Limit: 10_000})
	r.must(err)
	return rows
}

func (r *rig) wantSendable(want ...webhook.Stamp) []*webhook.Delivery {
	r.t.Helper()
	rows := r.sendable()
	var got []webhook.Stamp
	for _, d := range rows {
		got = append(got, d.Event)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("%d deliveries can be sent, want %d: %v, want %v", len(got), len(want), got[:min(len(got), 5)], want[:min(len(want), 5)])
	}
	return rows
}

// settle stores the outcome of an attempt. Pending stands for a failure that will be retried.
func (r *rig) settle(d *webhook.Delivery, state webhook.State) {
	attempt := &webhook.Attempt{ID: r.NewID(time.Now(), d.Endpoint.Account), Event: d.Event, Endpoint: d.Endpoint.Stamp, Trigger: d.Origin}
	outcome := &webhook.Outcome{Delivery: *d, State: state, Attempt: attempt}
	if state == webhook.Pending {
		outcome.Delivery.Class, outcome.Delivery.Step = webhook.RetryClass(d.Priority), d.Step+1
	}
	r.Record(outcome)
	select {
	case <-r.settled:
	case <-time.After(time.Minute):
		r.t.Fatal("the outcome was not stored")
	}
}

func (r *rig) startJob(kind webhook.JobKind, selection webhook.Selection) webhook.ID {
	r.t.Helper()
	selection.Endpoint = r.endpoint.ID.Stamp
	job := &webhook.Job{ID: r.NewID(time.Now(), r.endpoint.ID.Account), Kind: kind, Selection: selection}
	var err error
	job.Total, err = r.CountJob(r.t.Context(), job, r.endpoint)
	r.must(err)
	r.must(r.StartJob(r.t.Context(), job, false))
	return job.ID
}

// step takes each running job one step further, and reports whether there was one.
func (r *rig) step() bool {
	r.t.Helper()
	running, err := r.RunningJobs(r.t.Context(), 0)
	r.must(err)
	for _, job := range running {
		r.must(r.StepJob(r.t.Context(), job))
	}
	return len(running) > 0
}

func (r *rig) finishJobs() {
	r.t.Helper()
	for steps := 0; r.step(); steps++ {
		if steps > 20 {
			r.t.Fatal("a job does not end")
		}
	}
}

// tally counts deliveries by state, or by reason where they have one.
type tally map[string]int

// wantTally also requires that no delivery is both waiting and ended.
func (r *rig) wantTally(want tally) {
	r.t.Helper()
	filter := store.HistoryFilter{Account: r.endpoint.ID.Account, Endpoint: r.endpoint.ID.Stamp}
	deliveries, err := r.ListDeliveries(r.t.Context(), filter, store.Page{Limit: 10_000, Ascending: true})
	r.must(err)
	got := tally{}
	for i, d := range deliveries.Items {
		if d.Sequence != int64(i+1) {
			r.t.Fatalf("delivery %d has sequence number %d", i+1, d.Sequence)
		}
		got[cmp.Or(string(d.Reason), d.State.String())]++
	}
	if !maps.Equal(got, want) {
		r.t.Fatalf("deliveries: %v, want %v", got, want)
	}
}
