package lane

import (
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	wideWindow   = 512
	narrowWindow = 32
	tightWindow  = 2
	// maxPagePayload is the largest data that a page brings; the rest is read when sent.
	maxPagePayload = 16 << 10
)

var (
	queueStart   = webhook.Position{Class: webhook.ClassHigh}
	retriesStart = webhook.Position{Class: webhook.ClassHighRetry}
)

// window returns how many deliveries one of the lane's lines may hold.
func (l *lane) window(now time.Time) int {
	switch held := l.scheduler.memory.deliveries; {
	case held > 2*maxWaiting:
		return tightWindow
	case held > maxWaiting, l.slow(now):
		return narrowWindow
	default:
		return wideWindow
	}
}

// offer takes a new delivery into a window, or leaves it to the queue.
func (l *lane) offer(now time.Time, d *webhook.Delivery) {
	b := &l.backlog
	own := &b.classes[d.Class]
	switch {
	case b.holds(d):
		// It may be held only until a page is in, and have moved in the queue since.
		l.shelve(now, d)
	case l.isPrompt(now, d) && l.sending() && len(b.prompt.waiting) < l.window(now):
		b.holdInOrder(&b.prompt, d)
	case l.wantsNewProbe() && d.Class.IsFirst():
		b.hold(&b.probes, d)
	case !own.more && !d.Class.IsRetry() && l.flowing() && len(own.waiting) < l.window(now):
		b.hold(own, d)
	default:
		l.shelve(now, d)
	}
}

// wantsNewProbe gives every other probe of a receiver that rejects to a new
// event, since all that wait may be poison.
func (l *lane) wantsNewProbe() bool {
	return l.health.BreakerOpen && !l.health.Down && l.probeNew && len(l.backlog.probes.waiting) == 0 && l.sending()
}

// shelve notes a delivery that waits in the queue on each line that wants it.
func (l *lane) shelve(now time.Time, d *webhook.Delivery) {
	b := &l.backlog
	b.note(d.Position)
	if l.isPrompt(now, d) {
		b.prompt.note(d.Position)
	}
	if l.health.pulls(d) {
		b.pulled.note(d.Position)
	}
}

func (l *lane) isPrompt(now time.Time, d *webhook.Delivery) bool {
	return d.Class.IsFirst() && l.health.sortingTypes(now) && l.health.trusts(d.Type)
}

// refill starts a read for a line that is running low.
func (l *lane) refill(now time.Time) {
	b := &l.backlog
	if b.read != nil || l.paused() && !l.unchecked {
		return
	}
	window := l.window(now)
	low := func(n *line) bool { return n.more && len(n.waiting) <= window/4 }
	switch manual := &b.classes[webhook.ClassManual]; {
	case low(manual), l.unchecked: // any read brings the present settings
		l.startRead(manual, webhook.ClassManual, window/2, false)
	case !l.active():
	case l.health.probeDue(now) && len(b.probes.waiting) == 0 && (b.probes.more || !b.probedAll):
		if !b.probes.more {
			b.probes.note(queueStart)
			b.probedAll = true
		}
		l.startRead(&b.probes, webhook.ClassLowRetry, narrowWindow, false)
	default:
		l.refillInTurn(now, window, low)
	}
}

// refillInTurn gives every line its turn to be read. The prompt and pulled
// lines take the turns of the two classes that need none.
func (l *lane) refillInTurn(now time.Time, window int, low func(*line) bool) {
	b := &l.backlog
	payloads := l.scheduler.memory.bytes < maxWaitingBytes && !l.slow(now)
	for range webhook.ClassBlocked + 1 {
		l.readTurn = (l.readTurn + 1) % (webhook.ClassBlocked + 1)
		switch class := l.readTurn; {
		case class == webhook.ClassManual:
			if low(&b.prompt) && l.health.sortingTypes(now) {
				l.startRead(&b.prompt, webhook.ClassLow, wideWindow, false)
				return
			}
		case !l.flowing():
		case class == webhook.ClassBlocked:
			if low(&b.pulled) {
				l.startRead(&b.pulled, webhook.ClassLowRetry, window/2, false)
				return
			}
		default:
			if n := &b.classes[class]; low(n) && !n.floor.DueAt().After(now) {
				l.startRead(n, class, window/2, payloads)
				return
			}
		}
	}
}

func (l *lane) startRead(n *line, through webhook.Class, limit int, payloads bool) {
	scan := webhook.Scan{Endpoint: l.endpoint.ID, From: n.floor, Through: through, Limit: limit}
	if payloads {
		scan.MaxPayload = maxPagePayload
	}
	l.backlog.read = &read{line: n, from: n.floor}
	n.more = false
	l.scheduler.effects.Read(scan)
}

// page takes in what a read found.
func (l *lane) page(now time.Time, scan webhook.Scan, rows []*webhook.Delivery) {
	b := &l.backlog
	done := b.read
	n := done.line
	if done.stale {
		n.note(scan.From)
	} else {
		l.admit(now, n, scan, rows)
	}
	if n == &b.probes && b.probedAll && scan.From == queueStart && len(rows) == 0 {
		// Behind a breaker no class is read, so only this shows that the queue has emptied.
		for class := webhook.ClassHigh; class < webhook.ClassBlocked; class++ {
			b.classes[class].more = false
		}
	}
	b.read = nil
	for _, forgotten := range done.forgotten {
		delete(b.held, forgotten)
	}
	slices.SortFunc(n.waiting, func(a, b *webhook.Delivery) int { return a.Compare(b.Position) })
	if n.more && len(rows) == scan.Limit && n != &b.prompt {
		// What was handed over meanwhile must not overtake the rest of the queue.
		rest := rows[len(rows)-1].Next()
		keep, _ := slices.BinarySearchFunc(n.waiting, rest, (*webhook.Delivery).Compare)
		b.letGo(n, keep)
	}
}

func (l *lane) admit(now time.Time, n *line, scan webhook.Scan, rows []*webhook.Delivery) {
	b := &l.backlog
	room := l.window(now)
	if n == &b.probes || n == &b.prompt && l.health.BreakerOpen {
		room = 1
	}
	for _, d := range rows {
		switch {
		case b.holds(d), n == &b.prompt && !l.isPrompt(now, d), n == &b.pulled && !l.health.pulls(d):
		case room == 0, n == &b.classes[d.Class] && d.DueAt().After(now):
			n.note(d.Position)
			return
		default:
			if l.scheduler.memory.bytes > maxWaitingBytes {
				d.Payload = nil
			}
			b.hold(n, d)
			room--
		}
	}
	if len(rows) == scan.Limit {
		n.note(rows[len(rows)-1].Next())
	}
}
