package store

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// lateAnswer holds back the answer to its first commit.
type lateAnswer struct {
	engine
	used           atomic.Bool
	landed, answer chan struct{}
}

func (db *lateAnswer) transact(ctx context.Context, fn func(tx) error) error {
	first := !db.used.Swap(true)
	err := db.engine.transact(ctx, fn)
	if first {
		close(db.landed)
		<-db.answer
	}
	return err
}

func TestACrowdDoesNotHandOffWhatWasSentWhileItsAnswerWasLate(t *testing.T) {
	t.Parallel()
	s := openForTest(t, Config{URL: pgtest.URL(t)})
	ep, w := addEndpoint(t, s, "a"), s.writer
	handedOff, settled := map[webhook.Stamp]bool{}, make(chan struct{}, 1)
	s.Listen(func(changes *Changes) {
		for _, queued := range changes.Queued {
			handedOff[queued.Delivery.Event] = true
		}
		if len(changes.Settled) > 0 {
			settled <- struct{}{}
		}
	})
	publications := matched(t, s, "a", worthACommit, []byte("1"))
	late := &lateAnswer{engine: s.db, landed: make(chan struct{}), answer: make(chan struct{})}
	s.db = late

	// The writer is kept telling, so that the crowd takes the events.
	w.telling.Lock()
	w.mu.Lock()
	w.beside.stored = []*Changes{{}}
	w.mu.Unlock()
	w.wake.Raise()
	for waiting := true; waiting; time.Sleep(time.Millisecond) {
		w.mu.Lock()
		waiting = len(w.beside.stored) > 0
		w.mu.Unlock()
	}
	var published sync.WaitGroup
	published.Go(func() { s.Publish(publications) })
	<-late.landed
	w.telling.Unlock()

	// A lane that is paging finds the rows before it is told of them.
	page, err := s.Scan(t.Context(), webhook.Scan{Endpoint: ep.ID, Through: webhook.ClassLowRetry, Limit: 2})
	must(t, err)
	for i, state := range []webhook.State{webhook.Succeeded, webhook.Failed} {
		attempt := &webhook.Attempt{ID: s.NewID(time.Now(), ep.ID.Account), Event: page[i].Event, Endpoint: ep.ID.Stamp, Trigger: webhook.TriggerFirst}
		s.Record(&webhook.Outcome{Delivery: *page[i], Attempt: attempt, State: state})
		<-settled
	}
	close(late.answer)
	published.Wait()
	if handedOff[page[0].Event] || handedOff[page[1].Event] || len(handedOff) != worthACommit-2 {
		t.Errorf("%d of %d deliveries were handed off, though two had ended", len(handedOff), worthACommit)
	}
}
