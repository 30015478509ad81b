package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// PostgreSQL takes several commits at once, so two kinds run beside the writer:
// other accounts' events when many wait, and successes that release no other
// delivery. To the database they are like another node's.

const (
	writeConnections = 3
	// successLinger fills batches: nobody waits for these.
	successLinger = 20 * time.Millisecond
)

// beside is guarded by the writer's mutex.
type beside struct {
	running   bool
	successes []*webhook.Outcome
	stored    []*Changes // of successes, for the writer to tell of
	// overtaken is nil unless a crowd is being stored. What it holds is guarded by telling.
	overtaken map[eventAt]bool

	crowded, succeeded routine.Signal
}

type eventAt struct{ event, endpoint webhook.Stamp }

// startBeside's stop returns once all that is left is the writer's.
func (w *writer) startBeside() (stop func()) {
	if w.store.postgres == nil {
		return func() {}
	}
	w.beside = beside{running: true, crowded: routine.NewSignal(), succeeded: routine.NewSignal()}
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	running.Go(func() { w.storeCrowds(ctx) })
	running.Go(func() { w.storeSuccesses(ctx) })
	return func() {
		cancel()
		running.Wait()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outcomes, w.beside.successes, w.beside.running = append(w.outcomes, w.beside.successes...), nil, false
	}
}

func (w *writer) storeCrowds(ctx context.Context) {
	var turns turns
	for w.beside.crowded.Wait(ctx) {
		for ctx.Err() == nil && w.commitCrowd(&turns) {
			w.wake.Raise()
		}
	}
}

// commitCrowd reports whether there was one. It never overlaps a task, so that the
// listener cannot hear of a delivery after the change that removed it.
func (w *writer) commitCrowd(turns *turns) bool {
	w.betweenTasks.Lock()
	defer w.betweenTasks.Unlock()
	var b batch
	w.mu.Lock()
	if w.publications.crowded() {
		b.publications, b.lines = w.publications.take()
		w.beside.overtaken = map[eventAt]bool{}
	}
	w.mu.Unlock()
	if b.size() == 0 {
		return false
	}
	w.commit(b, turns)
	w.mu.Lock()
	w.beside.overtaken = nil
	w.mu.Unlock()
	return true
}

// dropOvertaken needs telling. While the answer to a crowd's commit is on its way, a lane can page
// its deliveries in, send them and forget them. Handed off after that, they would be sent again.
func (w *writer) dropOvertaken(changes *Changes) {
	w.mu.Lock()
	overtaken := w.beside.overtaken
	w.mu.Unlock()
	if overtaken == nil {
		return
	}
	changes.Queued = slices.DeleteFunc(changes.Queued, func(q Queued) bool {
		isNew := q.Delivery.Payload != nil
		return isNew && overtaken[eventAt{q.Delivery.Event, q.Delivery.Endpoint.Stamp}]
	})
	for _, o := range changes.Settled {
		overtaken[eventAt{o.Delivery.Event, o.Delivery.Endpoint.Stamp}] = true
	}
}

func isPlainSuccess(o *webhook.Outcome) bool { return o.State == webhook.Succeeded && !needsLock(o) }

func (w *writer) storeSuccesses(ctx context.Context) {
	for w.beside.succeeded.Wait(ctx) {
		routine.Pause(ctx, successLinger)
		w.mu.Lock()
		waiting := w.beside.successes
		w.beside.successes = nil
		w.mu.Unlock()
		for outcomes := range slices.Chunk(waiting, maxBatchOutcomes) {
			w.commitSuccesses(outcomes)
		}
	}
}

// commitSuccesses leaves to the writer those whose rows have changed, and all if it fails.
func (w *writer) commitSuccesses(outcomes []*webhook.Outcome) {
	c := newChange(w.store)
	var inQueue, left []*webhook.Outcome
	stored := !w.failing.Load() && nil == w.store.db.transact(w.ctx, func(t tx) error {
		c.tx = t
		found := c.takeOutcomes(outcomes)
		if err := t.flush(); err != nil {
			return err
		}
		for i, o := range outcomes {
			if found[i] {
				inQueue = append(inQueue, o)
			} else {
				left = append(left, o)
			}
		}
		err := c.settle(inQueue, slices.Repeat([]bool{true}, len(inQueue)))
		c.writeRows()
		return err
	})
	w.mu.Lock()
	if c.Took = time.Since(c.now); stored {
		w.beside.stored = append(w.beside.stored, &c.Changes)
	} else {
		left = outcomes // which can safely be written twice
	}
	w.outcomes = append(w.outcomes, left...)
	w.mu.Unlock()
	w.wake.Raise()
}

// tellOfSuccesses runs between the writer's commits, so that none of them can
// hand off a delivery that its lane has been told to forget.
func (w *writer) tellOfSuccesses() {
	w.mu.Lock()
	stored := w.beside.stored
	w.beside.stored = nil
	w.mu.Unlock()
	for _, changes := range stored {
		w.tell(changes)
	}
}
