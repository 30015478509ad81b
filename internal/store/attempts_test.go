package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// answered is the outcome of a request that was sent some time after its event.
func (r *rig) answered(d *webhook.Delivery, status int, after time.Duration) *webhook.Outcome {
	a := &webhook.Attempt{ID: r.NewID(time.Now(), d.Endpoint.Account), Event: d.Event, Endpoint: d.Endpoint.Stamp, Sequence: d.Sequence, Trigger: d.Origin}
	a.Lag = d.Event.Time().Add(after).Sub(a.ID.Stamp.Time())
	a.Result = webhook.Result{Verdict: webhook.Accepted, Status: status, Body: []byte("ok"), Signature: "v1,x"}
	if status != 200 {
		a.Verdict = webhook.Rejected
		return &webhook.Outcome{Delivery: *d, State: webhook.Failed, Attempt: a}
	}
	return &webhook.Outcome{Delivery: *d, State: webhook.Succeeded, Attempt: a}
}

func (r *rig) record(outcomes ...*webhook.Outcome) {
	for _, o := range outcomes {
		r.Record(o)
		<-r.settled
	}
}

func (r *rig) pageAttempts(filter store.HistoryFilter, page store.Page) (all []*webhook.Attempt) {
	r.t.Helper()
	for {
		found, err := r.ListAttempts(r.t.Context(), filter, page)
		r.must(err)
		if all, page.After = append(all, found.Items...), found.Next; found.Next == nil {
			return all
		}
	}
}

// wantAttempts requires each attempt once and as it was sent, in every list and count.
func (r *rig) wantAttempts(outcomes ...*webhook.Outcome) {
	r.t.Helper()
	account, endpoint := r.endpoint.ID.Account, r.endpoint.ID.Stamp
	for _, filter := range []store.HistoryFilter{{}, {Account: account}, {Account: account, Endpoint: endpoint}, {Account: account, Event: outcomes[0].Attempt.Event}} {
		want := slices.DeleteFunc(slices.Clone(outcomes), func(o *webhook.Outcome) bool { return filter.Event != 0 && o.Attempt.Event != filter.Event })
		for _, page := range []store.Page{{Limit: 1}, {Limit: 2, Ascending: true}, {Limit: 100}} {
			got := r.pageAttempts(filter, page)
			if !page.Ascending {
				slices.Reverse(got)
			}
			if len(got) != len(want) || !slices.IsSortedFunc(got, func(a, b *webhook.Attempt) int { return int(a.ID.Stamp - b.ID.Stamp) }) {
				r.t.Fatalf("%+v, %+v: %d attempts, want %d in order", filter, page, len(got), len(want))
			}
			for _, o := range want {
				if sent := o.Attempt; !slices.ContainsFunc(got, func(a *webhook.Attempt) bool {
					return a.Event == sent.Event && a.SentAt().Equal(sent.SentAt()) && a.Status == sent.Status && a.Trigger == sent.Trigger &&
						a.Signature == sent.Signature && string(a.Body) == string(sent.Body) && a.Location == ""
				}) {
					r.t.Fatalf("%+v, %+v: %+v is missing", filter, page, sent)
				}
			}
		}
	}
	counts := map[webhook.Stamp]int{}
	for _, o := range outcomes {
		counts[o.Attempt.Event]++
	}
	deliveries, err := r.ListDeliveries(r.t.Context(), store.HistoryFilter{}, store.Page{Limit: 100})
	r.must(err)
	for _, d := range deliveries.Items {
		if d.Attempts != counts[d.Event] {
			r.t.Fatalf("delivery %d counts %d attempts, want %d", d.Sequence, d.Attempts, counts[d.Event])
		}
	}
}

func (r *rig) replayAll() {
	r.t.Helper()
	r.nextMillisecond()
	r.startJob(webhook.JobReplay, webhook.Selection{All: true})
	r.finishJobs()
}

func TestAttemptsAreListedOnceThroughRepeatedCommitsAndReplays(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		events := r.publish("", 5)
		open := r.sendable()
		all := []*webhook.Outcome{
			r.answered(open[0], 200, 7*time.Millisecond), r.answered(open[1], 500, 0), r.answered(open[2], 200, time.Second),
			r.answered(open[3], 200, -3*time.Millisecond), r.answered(open[4], 200, 50*time.Millisecond),
		}
		r.record(all...)
		r.wantAttempts(all...)
		summaries, err := r.SummarizeEvents(t.Context(), store.EventFilter{}, store.Page{Limit: 10})
		if r.must(err); len(summaries.Items) != len(events) {
			t.Fatalf("%d summaries", len(summaries.Items))
		}
		for i, e := range summaries.Items {
			if o := all[len(all)-1-i]; e.ID.Stamp != o.Attempt.Event || e.Deliveries[o.State] != 1 {
				t.Errorf("summary %d: %+v", i, e)
			}
		}
		r.record(all[:4]...) // as after a commit whose answer was lost
		r.wantAttempts(all...)
		r.wantTally(tally{"succeeded": 4, "failed": 1})
		for round := range 2 {
			r.replayAll()
			r.wantAttempts(all...)
			for _, d := range r.sendable() {
				all = append(all, r.answered(d, 200, time.Duration(round+2)*time.Second))
				r.record(all[len(all)-1])
			}
			r.wantAttempts(all...)
			r.wantTally(tally{"succeeded": 5})
		}
	})
}

func TestAnOpenRequestKeepsItsAttemptThroughAResendOrACancel(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		r.publish("", 3)
		open := r.sendable()
		var first, resent []*webhook.Outcome
		for _, d := range open {
			first = append(first, r.answered(d, 200, time.Millisecond))
		}
		for _, d := range open[:2] {
			r.must(r.Resend(t.Context(), d.EventID(), d.Endpoint))
		}
		for _, d := range r.sendable() {
			if d.Class == webhook.ClassManual {
				resent = append(resent, r.answered(d, 200, 2*time.Millisecond))
			}
		}
		r.record(resent[0], first[0], first[1], resent[1])
		r.startJob(webhook.JobCancel, webhook.Selection{})
		r.finishJobs()
		r.record(first[2], first[2])
		r.wantAttempts(slices.Concat(first, resent)...)
		r.wantTally(tally{"succeeded": 3})
	})
}

func TestASecondFirstAttemptIsTheLast(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		r.publish("", 1)
		atOldURL := r.answered(r.sendable()[0], 500, time.Millisecond)
		atOldURL.State, atOldURL.Delivery.TriedAt = webhook.Pending, time.Now().UnixMilli()
		r.record(atOldURL)
		r.record(r.answered(r.sendable()[0], 200, 9*time.Millisecond))
		deliveries, err := r.ListDeliveries(t.Context(), store.HistoryFilter{}, store.Page{Limit: 1})
		if r.must(err); deliveries.Items[0].Attempts != 2 || deliveries.Items[0].LastStatus != 200 {
			t.Errorf("delivery: %+v", deliveries.Items[0])
		}
	})
}
