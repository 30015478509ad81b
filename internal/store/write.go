package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	maxBatchOutcomes = 1024
	// outcomeLinger lets outcomes ride with the next publish instead of syncing by themselves.
	outcomeLinger = 5 * time.Millisecond
	maxTasks      = 4096
)

var (
	errClosed     = webhook.Refuse(webhook.CodeUnavailable, "", "the server is shutting down")
	errOverloaded = webhook.Refuse(webhook.CodeOverloaded, "", "too much is waiting to be stored; try again shortly")
)

// Listener hears of one commit at a time, and of each account's in order.
type Listener func(*Changes)

// writer is the goroutine that writes, and what waits for it.
type writer struct {
	store      *Store
	ctx        context.Context
	abandon    context.CancelFunc
	stopBeside func()
	wake       routine.Signal
	done       chan struct{}
	failing    atomic.Bool

	betweenTasks sync.Mutex
	numbering    sync.Mutex // from the drawing of a news number until its commit has ended
	lastNews     int64
	newsWritten  routine.Signal
	telling      sync.Mutex
	listener     Listener

	mu           sync.Mutex
	beside       beside
	publications intake
	outcomes     []*webhook.Outcome
	conditions   map[webhook.ID]fencedCondition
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

func startWriter(s *Store) *writer {
	w := &writer{store: s, wake: routine.NewSignal(), newsWritten: routine.NewSignal(), done: make(chan struct{}), listener: func(*Changes) {}}
	w.ctx, w.abandon = context.WithCancel(context.Background())
	w.stopBeside = w.startBeside()
	go w.run()
	return w
}

// Listen sets who hears of commits.
func (s *Store) Listen(listener Listener) {
	s.writer.telling.Lock()
	defer s.writer.telling.Unlock()
	s.writer.listener = listener
}

// Record stores an attempt's outcome soon, and keeps trying until it has.
func (s *Store) Record(outcome *webhook.Outcome) {
	w := s.writer
	urgent, list, wake := needsLock(outcome), &w.outcomes, w.wake
	w.mu.Lock()
	if w.beside.running && isPlainSuccess(outcome) {
		list, wake = &w.beside.successes, w.beside.succeeded
	}
	*list = append(*list, outcome)
	w.urgent = w.urgent || urgent
	first := len(*list) == 1
	w.mu.Unlock()
	if first || urgent {
		wake.Raise()
	}
}

// SaveCondition stores a lane's condition, and a notice if there is one, as Record does.
func (s *Store) SaveCondition(endpoint webhook.ID, condition webhook.Condition, notice *webhook.Notice) {
	w, fence := s.writer, s.Fence(endpoint.Account)
	w.mu.Lock()
	if w.conditions == nil {
		w.conditions = map[webhook.ID]fencedCondition{}
	}
	w.conditions[endpoint] = fencedCondition{condition, fence}
	if notice != nil {
		w.notices = append(w.notices, *notice)
	}
	w.mu.Unlock()
	w.wake.Raise()
}

// write runs fn in a transaction of its own, again if another node was in its way.
// After an error from the database, the transaction may have committed.
func (s *Store) write(ctx context.Context, fn func(*change) error) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for collisions := 0; ; {
		switch err := s.writer.await(&task{ctx, fn, make(chan error, 1)}); {
		case gaveWay(err):
			routine.Pause(ctx, rand.N(failurePause))
		case sqlState(err) == "23505" && collisions < 3: // both drew the same id
			collisions++
		default:
			return err
		}
	}
}

func (w *writer) await(t *task) error {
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
	w.wake.Raise()
	return <-t.done
}

func (w *writer) run() {
	defer close(w.done)
	linger := time.NewTimer(time.Hour)
	lingering, lingered := false, false
	var turns turns
	for {
		b, t, deferred, closed := w.take(lingered)
		lingered = false
		w.tellOfSuccesses()
		busy := b.size() > 0 // the commit may give parts of b back
		if busy {
			linger.Stop()
			lingering = false
			w.commit(b, &turns)
		}
		if t != nil {
			t.done <- w.runTask(t)
		}
		switch {
		case busy || t != nil:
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
	// While a crowd is being stored, a few events would not be worth a second commit.
	if w.beside.overtaken == nil || w.publications.crowded() {
		b.publications, b.lines = w.publications.take()
	}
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
	w.betweenTasks.Lock()
	defer w.betweenTasks.Unlock()
	return w.transact(func(c *change) error {
		if err := t.run(c); err != nil {
			return err
		}
		return c.audit(t.ctx)
	})
}

func (w *writer) tell(changes *Changes) {
	w.telling.Lock()
	defer w.telling.Unlock()
	w.dropOvertaken(changes)
	w.listener(changes)
}

func (w *writer) stop(ctx context.Context) error {
	defer w.abandon()
	defer context.AfterFunc(ctx, w.abandon)()
	w.stopBeside()
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.wake.Raise()
	<-w.done
	if lost := len(w.outcomes); lost > 0 {
		return fmt.Errorf("%d outcomes could not be stored; their deliveries will be sent again", lost)
	}
	return nil
}
