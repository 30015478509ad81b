package store_test

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// shelf is an archive in memory.
type shelf struct {
	pieces     [][]*store.History
	afterwards func() // runs once, between the reading and the removal
}

func (s *shelf) archive(_ context.Context, histories iter.Seq2[*store.History, error]) error {
	var piece []*store.History
	for h, err := range histories {
		if err != nil {
			return err
		}
		piece = append(piece, h)
	}
	s.pieces = append(s.pieces, piece)
	if run := s.afterwards; run != nil {
		s.afterwards = nil
		run()
	}
	return nil
}

func (s *shelf) last(event webhook.Stamp) (last *store.History) {
	for _, h := range slices.Concat(s.pieces...) {
		if h.Event.ID.Stamp == event {
			last = h
		}
	}
	return last
}

func (r *rig) id(event webhook.Stamp) webhook.ID {
	return webhook.ID{Stamp: event, Account: r.endpoint.ID.Account}
}

func (r *rig) wantEvents(want ...webhook.Stamp) {
	r.t.Helper()
	events, err := r.ListEvents(r.t.Context(), store.EventFilter{}, store.Page{Limit: 10_000, Ascending: true})
	r.must(err)
	var got []webhook.Stamp
	for _, e := range events.Items {
		got = append(got, e.ID.Stamp)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%d events are stored, want %d: %v, want %v", len(got), len(want), got[:min(len(got), 5)], want[:min(len(want), 5)])
	}
}

// succeedAtOnce stores the kind of attempt that stays in its delivery's row.
func (r *rig) succeedAtOnce(d *webhook.Delivery) {
	attempt := &webhook.Attempt{ID: r.id(d.Event), Event: d.Event, Endpoint: d.Endpoint.Stamp, Trigger: webhook.TriggerFirst}
	attempt.Verdict, attempt.Status, attempt.Body = webhook.Accepted, 200, []byte("thanks")
	r.Record(&webhook.Outcome{Delivery: *d, State: webhook.Succeeded, Attempt: attempt})
	<-r.settled
}

func (r *rig) cancelAll() {
	r.startJob(webhook.JobCancel, webhook.Selection{})
	r.finishJobs()
}

func (r *rig) waitingFor(event webhook.Stamp) *webhook.Delivery {
	rows := r.sendable()
	return rows[slices.IndexFunc(rows, func(d *webhook.Delivery) bool { return d.Event == event })]
}

func TestPurgeArchivesInBigPiecesAndRemovesNothingIfThatFails(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		events := r.publish("", 2*stepSize+5)
		r.succeedAtOnce(r.waitingFor(events[0]))
		r.settle(r.waitingFor(events[1]), webhook.Pending)
		r.settle(r.waitingFor(events[1]), webhook.Failed)
		r.cancelAll()
		test := &webhook.Event{Type: "ping", Data: []byte("{}")}
		r.must(r.SendTest(t.Context(), r.endpoint.ID, test))
		r.settle(r.waitingFor(test.ID.Stamp), webhook.Succeeded)
		before := r.nextMillisecond()

		for _, answer := range []error{errors.New("the archive is full"), nil} {
			if r.Purge(t.Context(), before, func(context.Context, iter.Seq2[*store.History, error]) error { return answer }) == nil {
				t.Errorf("no error from an archive that read nothing and answered %v", answer)
			}
			r.wantEvents(events...)
		}
		var kept shelf
		r.must(r.Purge(t.Context(), before, kept.archive))
		r.wantEvents()
		r.wantTally(tally{})
		if _, err := r.Event(t.Context(), test.ID); !webhook.HasCode(err, webhook.CodeNotFound) {
			t.Errorf("the test event: %v", err)
		}
		if len(kept.pieces) != 1 || !slices.EqualFunc(kept.pieces[0], events, func(h *store.History, e webhook.Stamp) bool { return h.Event.ID.Stamp == e }) {
			t.Fatalf("%d pieces, want one with every event in order", len(kept.pieces))
		}
		if h := kept.last(events[0]); len(h.Attempts) != 1 || string(h.Attempts[0].Body) != "thanks" || h.Deliveries[0].LastStatus != 200 || h.Event.Account != "acme" {
			t.Errorf("the prompt success: %+v", h)
		}
		if h := kept.last(events[1]); len(h.Attempts) != 2 || h.Deliveries[0].Attempts != 2 || h.Deliveries[0].State != webhook.Failed {
			t.Errorf("the failure: %+v", h)
		}
	})
}

// changeDuringArchive has purge meet each way in which an event can change between its archive and its removal.
func changeDuringArchive(t *testing.T, r *rig, purge func(store.Archiver)) {
	events := r.publish("", 5)
	plain, finishing, resent, resending, late := events[0], events[1], events[2], events[3], events[4]
	for _, event := range []webhook.Stamp{plain, resent, resending} {
		r.succeedAtOnce(r.waitingFor(event))
	}
	open := r.waitingFor(late)
	r.settle(open, webhook.Failed)
	kept := shelf{afterwards: func() {
		r.settle(r.waitingFor(finishing), webhook.Succeeded)
		r.must(r.Resend(t.Context(), r.id(resent), r.endpoint.ID))
		r.settle(r.waitingFor(resent), webhook.Succeeded)
		r.must(r.Resend(t.Context(), r.id(resending), r.endpoint.ID))
		r.settle(open, webhook.Succeeded)
	}}
	purge(kept.archive)
	r.wantEvents(finishing, resent, resending, late)
	if r.CheckWhole(t.Context(), r.endpoint.ID.Account, plain-1) == nil {
		t.Error("catching up does not learn that an event is gone")
	}

	r.settle(r.waitingFor(resending), webhook.Succeeded)
	purge(kept.archive)
	r.wantEvents()
	for event, attempts := range map[webhook.Stamp]int{plain: 1, finishing: 1, resent: 2, resending: 2, late: 2} {
		if h := kept.last(event); h == nil || len(h.Attempts) != attempts || len(h.Deliveries) != 1 || h.Deliveries[0].State != webhook.Succeeded {
			t.Errorf("event %d is archived as %+v, want a success with %d attempts", slices.Index(events, event), h, attempts)
		}
	}
}

func TestPurgeKeepsWhatChangesAfterItsArchive(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		changeDuringArchive(t, r, func(archive store.Archiver) { r.must(r.Purge(t.Context(), r.nextMillisecond(), archive)) })
	})
}

func TestRoutineRetentionComesBackToEveryEventThatHadToStay(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		events := r.publish("", 12*stepSize)
		upkeep, last := r.NewUpkeep(time.Millisecond, nil), len(events)-1
		round := func() { r.must(upkeep.Retire(t.Context(), r.nextMillisecond().Add(time.Millisecond))) }
		round()
		r.succeedAtOnce(r.waitingFor(events[last]))
		round()
		r.wantEvents(events...) // one round does not read them all
		round()
		r.wantEvents(events[:last]...)
		r.succeedAtOnce(r.waitingFor(events[0]))
		round()
		r.wantEvents(events[1:last]...)
	})
}

func TestShrinkGivesSpaceBackBesideAPublisher(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		size := func() (total int64) {
			if r.config.URL != "" {
				return number(t, connect(t, r.config.URL), "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_partition_tree('events')")
			}
			for _, suffix := range []string{"", "-wal"} {
				info, err := os.Stat(r.config.Path + suffix)
				r.must(err)
				total += info.Size()
			}
			return total
		}
		for range 300 {
			data := make([]byte, 100_000)
			_, _ = rand.Read(data)
			r.must(r.SendTest(t.Context(), r.endpoint.ID, &webhook.Event{Type: "ping", Data: data}))
			r.settle(r.sendable()[0], webhook.Succeeded)
		}
		full, before := size(), r.nextMillisecond()
		kept := r.publish("", 1)
		visitor, err := store.Open(t.Context(), r.config)
		r.must(err)
		done := make(chan error, 1)
		go func() {
			done <- errors.Join(visitor.Purge(t.Context(), before, nil), visitor.Shrink(t.Context()), visitor.Close(t.Context()))
		}()
		for ; len(done) == 0; time.Sleep(20 * time.Millisecond) {
			kept = append(kept, r.publish("", 1)...)
		}
		r.must(<-done)
		if left := size(); left > full/4 {
			t.Errorf("%d of %d bytes are left", left, full)
		}
		r.wantEvents(kept...)
	})
}
