package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	maxBatchOutcomes = 1024
	// outcomeLinger lets outcomes ride with the next publish instead of syncing by themselves.
	outcomeLinger = 5 * time.Millisecond
	failurePause  = 250 * time.Millisecond
	maxTasks      = 4096
)

var (
	errClosed     = webhook.Refuse(webhook.CodeUnavailable, "", "the server is shutting down")
	errOverloaded = webhook.Refuse(webhook.CodeOverloaded, "", "too much is waiting to be stored; try again shortly")
)

// Listener hears of each commit, in order, on the writer's goroutine.
type Listener func(*Changes)

// writer is the one goroutine that writes.
type writer struct {
	store   *Store
	ctx     context.Context
	abandon context.CancelFunc
	wake    chan struct{}
	done    chan struct{}
	failing atomic.Bool

	mu           sync.Mutex
	listener     Listener
	publications intake
	outcomes     []*webhook.Outcome
	conditions   map[webhook.ID]webhook.Condition
	notices      []webhook.Notice
	tasks        []*task
	urgent       bool // an outcome that others wait for
	closed       bool
}

// task is any write but publishing and outcomes. It gets a transaction of its own.
type task struct {
	ctx  context.Context
	run  func(*change) error
	done chan error
}

// batch is what one group commit holds.
type batch struct {
	publications []*Publication
	outcomes     []*webhook.Outcome
	conditions   map[webhook.ID]webhook.Condition
	notices      []webhook.Notice
}

func (b *batch) size() int {
	return len(b.publications) + len(b.outcomes) + min(1, len(b.conditions)+len(b.notices))
}

func startWriter(s *Store) *writer {
	w := &writer{store: s, wake: make(chan struct{}, 1), done: make(chan struct{}), listener: func(*Changes) {}}
	w.ctx, w.abandon = context.WithCancel(context.Background())
	go w.run()
	return w
}

// Listen sets who hears of commits.
func (s *Store) Listen(listener Listener) {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	s.writer.listener = listener
}

// Record stores an attempt's outcome soon, and keeps trying until it has.
func (s *Store) Record(outcome *webhook.Outcome) {
	w := s.writer
	urgent := outcome.Delivery.OrderKey != "" || outcome.Delivery.Class == webhook.ClassManual
	w.mu.Lock()
	w.outcomes = append(w.outcomes, outcome)
	w.urgent = w.urgent || urgent
	first := len(w.outcomes) == 1
	w.mu.Unlock()
	if first || urgent {
		w.signal()
	}
}

// SaveCondition stores a lane's condition, and a notice if there is one, as Record does.
func (s *Store) SaveCondition(endpoint webhook.ID, condition webhook.Condition, notice *webhook.Notice) {
	w := s.writer
	w.mu.Lock()
	if w.conditions == nil {
		w.conditions = map[webhook.ID]webhook.Condition{}
	}
	w.conditions[endpoint] = condition
	if notice != nil {
		w.notices = append(w.notices, *notice)
	}
	w.mu.Unlock()
	w.signal()
}

// write runs fn in a transaction of its own. After an error from the database,
// the transaction may have committed.
func (s *Store) write(ctx context.Context, fn func(*change) error) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	w, t := s.writer, &task{ctx, fn, make(chan error, 1)}
	w.mu.Lock()
	switch {
	case w.closed:
		t.done <- errClosed
	case len(w.tasks) >= maxTasks:
		t.done <- errOverloaded
	default:
		w.tasks = append(w.tasks, t)
	}
	w.mu.Unlock()
	w.signal()
	return <-t.done
}

func (w *writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *writer) run() {
	defer close(w.done)
	linger := time.NewTimer(time.Hour)
	lingering, lingered := false, false
	for {
		b, t, deferred, closed := w.take(lingered)
		lingered = false
		if b.size() > 0 {
			linger.Stop()
			lingering = false
			w.commit(b)
		}
		if t != nil {
			t.done <- w.runTask(t)
		}
		switch {
		case b.size() > 0 || t != nil:
			continue
		case closed:
			return
		case deferred && !lingering:
			linger.Reset(outcomeLinger)
			lingering = true
		}
		select {
		case <-w.wake:
		case <-linger.C:
			lingering, lingered = false, true
		}
	}
}

// take returns the next batch and task. It defers outcomes that would commit alone.
func (w *writer) take(lingered bool) (b batch, t *task, deferred, closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.tasks) > 0 {
		t, w.tasks[0], w.tasks = w.tasks[0], nil, w.tasks[1:]
	}
	b.publications = w.publications.take()
	if len(b.publications) == 0 && t == nil && !lingered && !w.urgent && !w.closed && len(w.outcomes) < maxBatchOutcomes {
		return b, nil, len(w.outcomes)+len(w.conditions) > 0, false
	}
	if w.ctx.Err() == nil {
		n := min(len(w.outcomes), maxBatchOutcomes)
		if b.outcomes, w.outcomes = w.outcomes[:n:n], w.outcomes[n:]; len(w.outcomes) == 0 {
			w.outcomes, w.urgent = nil, false
		}
		b.conditions, b.notices, w.conditions, w.notices = w.conditions, w.notices, nil, nil
	}
	return b, t, false, w.closed
}

func (w *writer) runTask(t *task) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	return w.transact(func(c *change) error {
		if err := t.run(c); err != nil {
			return err
		}
		return c.audit(t.ctx)
	})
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
	var refusal *webhook.Error
	switch {
	case err == nil:
		for _, account := range c.Accounts {
			w.store.accounts.put(account)
		}
		if w.failing.Swap(false) {
			slog.Info("the database takes writes again")
			c.Uncertain = true
		}
		w.tell(&c.Changes)
	case !errors.As(err, &refusal) && !w.store.db.refused(err):
		// The commit may have landed with its answer lost.
		if !w.failing.Swap(true) {
			slog.Error("cannot write to the database", "error", err)
		}
		w.tell(&Changes{Uncertain: true})
	}
	return err
}

func (w *writer) tell(changes *Changes) {
	w.mu.Lock()
	listener := w.listener
	w.mu.Unlock()
	listener(changes)
}

func (w *writer) commit(b batch) {
	err := w.transact(func(c *change) error { return c.writeBatch(b) })
	switch {
	case err == nil:
		for _, p := range b.publications {
			p.finish(p.Err)
		}
	case !w.store.db.refused(err):
		w.retryLater(b, err)
	case b.size() > 1:
		// One bad item fails alone.
		for i := range b.publications {
			w.commit(batch{publications: b.publications[i : i+1]})
		}
		for i := range b.outcomes {
			w.commit(batch{outcomes: b.outcomes[i : i+1]})
		}
		w.commit(batch{conditions: b.conditions, notices: b.notices})
	default:
		// An outcome's delivery stays in the queue, and is sent again after a restart.
		slog.Error("the database refused a write", "error", err)
		for _, p := range b.publications {
			p.finish(err)
		}
	}
}

// retryLater keeps the outcomes, which can safely be written twice. Events
// cannot, so their publishers are told to repeat them with their keys.
func (w *writer) retryLater(b batch, err error) {
	w.mu.Lock()
	w.outcomes, w.notices = append(b.outcomes, w.outcomes...), append(b.notices, w.notices...)
	for endpoint, newer := range w.conditions {
		if b.conditions == nil {
			b.conditions = map[webhook.ID]webhook.Condition{}
		}
		b.conditions[endpoint] = newer
	}
	w.conditions = b.conditions
	for waiting := b.publications; ; {
		for _, p := range waiting {
			p.finish(err)
		}
		if waiting = w.publications.take(); len(waiting) == 0 {
			break
		}
	}
	w.mu.Unlock()
	select {
	case <-time.After(failurePause):
	case <-w.ctx.Done():
	}
}

func (w *writer) stop(ctx context.Context) error {
	defer w.abandon()
	defer context.AfterFunc(ctx, w.abandon)()
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.signal()
	<-w.done
	if lost := len(w.outcomes); lost > 0 {
		return fmt.Errorf("%d outcomes could not be stored; their deliveries will be sent again", lost)
	}
	return nil
}
