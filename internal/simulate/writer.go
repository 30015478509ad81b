package simulate

import "github.com/doorbellhq/doorbell/internal/webhook"

// writer commits one transaction at a time, and tells the node of each, as the
// store's does. Events, outcomes and conditions share one; a task has its own.
type writer struct {
	world *World
	busy  bool

	publications []publication
	outcomes     []*webhook.Outcome
	saves        []save
	tasks        []func()
	tasksTurn    bool

	changes changes
}

type publication struct {
	to    *Endpoint
	event *Event
}

type save struct {
	of        *Endpoint
	condition webhook.Condition
	notice    *webhook.Notice
}

// changes is what the open transaction has done.
type changes struct {
	pause    bool
	reread   []webhook.ID
	accounts []*webhook.Account
	settled  []*webhook.Outcome
	queued   []handOff
	freed    []*keyLine
	then     func()
}

type handOff struct {
	route    webhook.Route
	delivery *webhook.Delivery
}

func (w *writer) task(fn func()) {
	w.tasks = append(w.tasks, fn)
	w.wake()
}

func (w *writer) batched() int { return len(w.publications) + len(w.outcomes) + len(w.saves) }

func (w *writer) wake() {
	if !w.busy && w.batched()+len(w.tasks) > 0 {
		w.busy = true
		w.world.After(w.world.halfOf(w.world.config.Commit), w.commit)
	}
}

func (w *writer) commit() {
	if len(w.tasks) > 0 && (w.tasksTurn || w.batched() == 0) {
		task := w.tasks[0]
		w.tasks, w.tasksTurn = w.tasks[1:], false
		task()
	} else {
		w.tasksTurn = true
		w.writeBatch()
	}
	for _, line := range w.changes.freed {
		line.release()
	}
	done, n := w.changes, w.world.node
	w.changes = changes{}
	w.world.After(w.world.halfOf(w.world.config.Commit), func() {
		if w.world.node == n {
			if n.apply(&done); done.then != nil {
				done.then()
			}
		}
		w.busy = false
		w.wake()
	})
}

func (w *writer) writeBatch() {
	for _, s := range w.saves {
		if s.of.Condition = s.condition; s.notice != nil {
			w.world.notify(*s.notice)
		}
	}
	for _, o := range w.outcomes {
		w.world.endpoint(o.Delivery.Endpoint).settle(o)
	}
	for _, p := range w.publications {
		p.to.publish(p.event)
	}
	w.changes.settled = w.outcomes
	w.saves, w.outcomes, w.publications = w.saves[:0], nil, w.publications[:0]
}

func (w *World) notify(notice webhook.Notice) {
	if w.OnNotice != nil {
		w.OnNotice(notice)
	}
}
