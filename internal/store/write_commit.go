package store

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	failurePause = 250 * time.Millisecond
	busyPause    = time.Millisecond
)

var errBusy = webhook.Refuse(webhook.CodeOverloaded, "", "another node keeps the account locked; try again shortly")

// batch is what one group commit holds.
type batch struct {
	publications []*Publication
	lines        []*accountLine // that they were taken from
	outcomes     []*webhook.Outcome
	conditions   map[webhook.ID]fencedCondition
	notices      []webhook.Notice
	waits        bool // for its accounts, where it would otherwise leave them to a later batch
}

type fencedCondition struct {
	webhook.Condition
	fence webhook.Fence
}

func (b *batch) size() int {
	return len(b.publications) + len(b.outcomes) + min(1, len(b.conditions)+len(b.notices))
}

// writeBatch is the group commit: one round trip to lock and read, one to write.
func (c *change) writeBatch(b batch) error {
	conditions := make(map[webhook.ID]webhook.Condition, len(b.conditions))
	for endpoint, fenced := range b.conditions {
		conditions[endpoint] = fenced.Condition
	}
	if err := c.writeConditions(conditions); err != nil {
		return err
	}
	for _, notice := range b.notices {
		c.raise(notice)
	}
	found := c.takeOutcomes(b.outcomes)
	known := c.readForPublishing(b.publications)
	if err := c.tx.flush(); err != nil {
		return err
	}
	if err := c.settle(b.outcomes, found); err != nil {
		return err
	}
	c.publish(b.publications, known)
	return nil
}

// transact commits what fn writes, and tells the listener.
func (w *writer) transact(fn func(*change) error) error {
	c := newChange(w.store)
	err := w.store.db.transact(w.ctx, func(t tx) error {
		c.tx = t
		if err := fn(c); err != nil {
			return err
		}
		return c.finish()
	})
	_, refused := errors.AsType[*webhook.Error](err)
	rolledBack := refused || w.store.db.refused(err) || gaveWay(err)
	c.endNews(rolledBack)
	switch {
	case err == nil:
		for _, account := range c.Accounts {
			w.store.accounts.put(account)
		}
		if !c.heard && w.failing.Swap(false) {
			slog.Info("the database takes writes again")
			c.Uncertain = true
		}
		if !c.heard {
			c.Took = time.Since(c.now)
		}
		w.tell(&c.Changes)
	case !rolledBack:
		// The commit may have landed with its answer lost.
		if !w.failing.Swap(true) {
			slog.Error("cannot write to the database", "error", err)
		}
		w.tell(&Changes{Uncertain: true, Failed: true, Took: time.Since(c.now)})
	}
	return err
}

// commit answers or puts back all of a batch.
func (w *writer) commit(b batch, turns *turns) {
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.publications.release(b.lines)
	}()
	var held batch
	err := w.transact(func(c *change) (err error) {
		if held, err = c.takeTurn(&b, turns.overdue); err != nil {
			return err
		}
		return c.writeBatch(b)
	})
	turns.next(held, gaveWay(err))
	w.putBack(held)
	switch {
	case err == nil:
		for _, p := range b.publications {
			p.finish(p.Err)
		}
		if b.size() == 0 && turns.overdue == 0 {
			routine.Pause(w.ctx, busyPause)
		}
	case gaveWay(err) && !b.waits:
		w.putBack(b)
	case !w.store.db.refused(err):
		w.retryLater(b, err)
	case b.size() > 1:
		// One bad item fails alone.
		for i := range b.publications {
			w.commit(batch{publications: b.publications[i : i+1], waits: true}, turns)
		}
		for i := range b.outcomes {
			w.commit(batch{outcomes: b.outcomes[i : i+1], waits: true}, turns)
		}
		w.commit(batch{conditions: b.conditions, notices: b.notices, waits: true}, turns)
	default:
		slog.Error("the database refused a write", "error", err)
		for _, p := range b.publications {
			p.finish(err)
		}
		for _, o := range b.outcomes {
			w.recordBare(o)
		}
	}
}

// recordBare tries a refused outcome again, ever more rarely, without what the receiver wrote.
// To let go of it instead would have its delivery sent again and again.
func (w *writer) recordBare(o *webhook.Outcome) {
	bare := *o.Attempt
	if bare.Body, bare.Location = nil, ""; bare.Error != "" {
		bare.Error = "the database refused to store the error"
	}
	o.Attempt = &bare
	time.AfterFunc(min(max(time.Since(bare.SentAt()), failurePause), time.Minute), func() { w.store.Record(o) })
}

// putBack leaves what is known not to be stored to a later batch.
func (w *writer) putBack(b batch) {
	if b.size() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// Outcomes go to the end, so that a busy account's do not fill every batch.
	w.outcomes, w.notices = append(w.outcomes, b.outcomes...), append(b.notices, w.notices...)
	w.urgent = w.urgent || slices.ContainsFunc(b.outcomes, needsLock)
	if b.conditions != nil {
		merged := maps.Clone(b.conditions)
		maps.Copy(merged, w.conditions) // which are newer
		w.conditions = merged
	}
	for _, p := range slices.Backward(b.publications) {
		w.publications.putBack(p)
	}
	// All that waits behind an overdue event fails too, so that a caller who repeats them keeps their order.
	for _, p := range b.publications {
		if time.Since(p.arrived) > readTimeout {
			w.publications.fail(w.publications.lines[p.Account.Key], errBusy)
		}
	}
}

// retryLater keeps the outcomes, which can safely be written twice. Events
// cannot, so their publishers are told to repeat them with their keys.
func (w *writer) retryLater(b batch, err error) {
	waiting := b.publications
	b.publications = nil
	w.putBack(b)
	w.mu.Lock()
	for _, p := range waiting {
		p.finish(err)
	}
	w.publications.failAll(err)
	w.mu.Unlock()
	routine.Pause(w.ctx, failurePause)
}
