package simulate

import (
	"math"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Event is what the policy sees of an event. One value may be published many times.
type Event struct {
	Type     string
	Priority webhook.Priority
	Key      string
	Size     int
}

// Endpoint is an endpoint's part of the store, and what people can do to it.
// Its events are numbered from 1 in publish order. Every write takes a commit's time.
type Endpoint struct {
	ID        webhook.ID
	Receiver  Receiver
	Condition webhook.Condition // as saved

	world        *World
	rows         []row
	endedThrough webhook.Stamp
	counts       [webhook.Skipped + 1]int
	index        index
	keys         map[string]*keyLine
	manual       map[int64]webhook.Trigger // resends and tests, by their due
	lastManual   int64
}

// Settings returns the stored settings, or nil once the endpoint is deleted.
func (e *Endpoint) Settings() *webhook.Endpoint {
	return e.world.accounts[e.ID.Account].Endpoint(e.ID.Stamp)
}

func (e *Endpoint) route() webhook.Route {
	return webhook.Route{Account: e.world.accounts[e.ID.Account], Endpoint: e.Settings(), Condition: e.Condition}
}

// Published returns how many events have committed.
func (e *Endpoint) Published() int { return len(e.rows) }

// Count returns how many deliveries are in a state.
func (e *Endpoint) Count(state webhook.State) int { return e.counts[state] }

// Waiting counts the pending deliveries, resends and tests.
func (e *Endpoint) Waiting() int { return e.counts[webhook.Pending] + len(e.manual) }

// State returns how far an event's delivery has come.
func (e *Endpoint) State(event webhook.Stamp) webhook.State { return e.row(event).state }

// Publish publishes an event that only this endpoint subscribes to.
func (e *Endpoint) Publish(event *Event) {
	w := &e.world.writer
	w.publications = append(w.publications, publication{e, event})
	w.wake()
}

// Change lets edit change a copy of the settings. A new Target is a new URL.
func (e *Endpoint) Change(edit func(*webhook.Endpoint)) {
	e.world.writer.task(func() { e.change(edit) })
}

func (e *Endpoint) change(edit func(*webhook.Endpoint)) {
	w, old := e.world, e.Settings()
	if old == nil {
		return
	}
	next := *old
	edit(&next)
	if next.Status == webhook.Disabled && old.Status != webhook.Disabled {
		w.notify(webhook.Notice{Kind: webhook.NoticeDisabled, Endpoint: e.ID, Detail: string(next.DisabledReason)})
	}
	if next.Target != old.Target {
		next.URLVersion++
	}
	if next.Target != old.Target || old.Status == webhook.Disabled && next.Status != webhook.Disabled {
		next.Epoch++
		e.Condition.Trouble = e.Condition.Afresh(w.Now())
	}
	if next.Ordering != old.Ordering {
		next.Reordering = true
		w.writer.task(e.reorder)
	}
	if next.Status == webhook.Deleted {
		w.writer.task(e.purge)
	}
	e.put(&next)
}

func (e *Endpoint) put(ep *webhook.Endpoint) {
	account := e.world.accounts[e.ID.Account]
	ep.Version = account.Version + 1
	e.world.advance(account.With(ep))
}

// pending yields the waiting deliveries in publish order.
func (e *Endpoint) pending(yield func(webhook.Stamp) bool) {
	for i := range e.rows {
		if e.rows[i].state == webhook.Pending && !yield(webhook.Stamp(i+1)) {
			return
		}
	}
}

// reorder gives the waiting deliveries the keys of the present ordering.
func (e *Endpoint) reorder() {
	ep := e.Settings()
	if ep == nil {
		return
	}
	for event := range e.pending {
		e.unlink(event)
	}
	for event := range e.pending {
		e.enqueue(event, ep)
	}
	e.Change(func(next *webhook.Endpoint) { next.Reordering = next.Reordering && next.Ordering != ep.Ordering })
}

func (e *Endpoint) purge() {
	for event := range e.pending {
		e.remove(event, webhook.Skipped, webhook.ReasonDeleted)
	}
	for _, at := range e.index.scan(webhook.Position{}, webhook.ClassManual, math.MaxInt) {
		e.dropManual(at)
	}
}

// Cancel skips the waiting deliveries whose type matches a pattern.
func (e *Endpoint) Cancel(pattern string) {
	e.world.writer.task(func() {
		for event := range e.pending {
			if webhook.TypeMatches(pattern, e.row(event).event.Type) {
				e.remove(event, webhook.Skipped, webhook.ReasonCancelled)
			}
		}
	})
}

// Replay queues the dead letters again, at low priority, in steps.
func (e *Endpoint) Replay() { e.replay(1, webhook.Stamp(len(e.rows))) }

func (e *Endpoint) replay(from, last webhook.Stamp) {
	e.world.writer.task(func() {
		ep, now := e.Settings(), e.world.Now().UnixMilli()
		if ep == nil || ep.Status == webhook.Disabled {
			return
		}
		e.endedThrough = min(e.endedThrough, from-1)
		for queued := 0; from <= last && queued < stepRows; from++ {
			if r := e.row(from); r.state > webhook.Succeeded && !r.cancelled {
				e.counts[r.state]--
				e.counts[webhook.Pending]++
				*r = row{event: r.event, due: now, queuedAt: now, replayed: true}
				e.enqueue(from, ep)
				queued++
			}
		}
		if from <= last {
			e.replay(from, last)
		}
	})
}

// Resend asks for one more attempt of an event that has committed.
func (e *Endpoint) Resend(event webhook.Stamp) { e.queueManual(event, webhook.TriggerResend) }

// Test sends a test event, whose number is zero.
func (e *Endpoint) Test() { e.queueManual(0, webhook.TriggerTest) }

func (e *Endpoint) queueManual(event webhook.Stamp, origin webhook.Trigger) {
	e.world.writer.task(func() {
		if e.Settings() == nil {
			return
		}
		e.lastManual++
		at := webhook.Position{Class: webhook.ClassManual, Due: e.lastManual, Event: event}
		e.manual[at.Due] = origin
		e.index.add(at)
		e.handOff(at)
	})
}
