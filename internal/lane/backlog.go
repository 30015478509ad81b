package lane

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// What all windows of a node may hold before each of them shrinks.
const (
	maxWaiting      = 50_000
	maxWaitingBytes = 32 << 20
)

// memory counts what the windows of a node hold.
type memory struct{ deliveries, bytes int }

// line is a window onto part of an endpoint's queue. Every delivery of that
// part that the lane does not hold is at or after floor.
type line struct {
	waiting []*webhook.Delivery
	floor   webhook.Position
	more    bool // floor is set
}

func (n *line) note(at webhook.Position) {
	if !n.more || at.Compare(n.floor) < 0 {
		n.floor, n.more = at, true
	}
}

// stay names one stay of a delivery in the queue, or one resend.
type stay struct {
	event webhook.Stamp
	since int64
}

func stayOf(d *webhook.Delivery) stay { return stay{d.Event, d.QueuedAt} }

// backlog is what a lane knows of its queue: a line for each class, and three
// that pick deliveries from those classes out of turn.
type backlog struct {
	classes [webhook.ClassBlocked]line
	prompt  line // first attempts of types that have not failed, while others do
	pulled  line // retries that a recovery made due
	probes  line // every delivery, in turn

	// probedAll is set while nothing has joined the queue since probes last began at its start.
	probedAll bool

	memory *memory
	// held is every delivery that waits in a line, is being sent, or whose
	// outcome has not committed. A page may show these, and must not repeat them.
	held map[stay]struct{}
	read *read
}

// read is the one page that a lane may be waiting for.
type read struct {
	line *line
	from webhook.Position
	// forgotten deliveries stay held until the page is in, since it may have
	// been read before their outcome committed.
	forgotten []stay
	stale     bool
}

// note records that the queue holds deliveries which the lane does not.
func (b *backlog) note(at webhook.Position) {
	b.classes[at.Class].note(at)
	b.probedAll = false
}

func (b *backlog) holds(d *webhook.Delivery) bool {
	_, held := b.held[stayOf(d)]
	return held
}

func (b *backlog) hold(n *line, d *webhook.Delivery) {
	b.held[stayOf(d)] = struct{}{}
	n.waiting = append(n.waiting, d)
	b.count(d, 1)
}

func (b *backlog) holdInOrder(n *line, d *webhook.Delivery) {
	i, _ := slices.BinarySearchFunc(n.waiting, d.Position, (*webhook.Delivery).Compare)
	b.hold(n, d)
	copy(n.waiting[i+1:], n.waiting[i:])
	n.waiting[i] = d
}

func (b *backlog) count(d *webhook.Delivery, sign int) {
	b.memory.deliveries += sign
	if d.Payload != nil {
		b.memory.bytes += sign * d.Size
	}
}

// head returns the line's next delivery, or nil.
func (b *backlog) head(n *line) *webhook.Delivery {
	if len(n.waiting) == 0 {
		return nil
	}
	// What was handed over during a read waits for the older rows of that page.
	if b.read != nil && b.read.line == n && n != &b.prompt && n.waiting[0].Compare(b.read.from) >= 0 {
		return nil
	}
	return n.waiting[0]
}

// take removes the line's next delivery, which stays held.
func (b *backlog) take(n *line) *webhook.Delivery {
	d := n.waiting[0]
	if n.waiting[0] = nil; len(n.waiting) == 1 {
		n.waiting = n.waiting[:0]
	} else {
		n.waiting = n.waiting[1:]
	}
	b.count(d, -1)
	return d
}

func (b *backlog) forget(d *webhook.Delivery) {
	if b.read != nil {
		b.read.forgotten = append(b.read.forgotten, stayOf(d))
	} else {
		delete(b.held, stayOf(d))
	}
}

// letGo leaves to the queue all but the line's first keep deliveries.
func (b *backlog) letGo(n *line, keep int) {
	for _, d := range n.waiting[keep:] {
		b.count(d, -1)
		b.forget(d)
		b.note(d.Position)
		n.note(d.Position)
	}
	n.waiting = slices.Delete(n.waiting, keep, len(n.waiting))
}

// dropPayload lets a delivery that was just offered wait without its payload.
func (b *backlog) dropPayload(d *webhook.Delivery) {
	own := b.classes[d.Class].waiting
	if len(own) > 0 && own[len(own)-1] == d || slices.Contains(b.prompt.waiting, d) || slices.Contains(b.probes.waiting, d) {
		b.count(d, -1)
		d.Payload = nil
		b.count(d, 1)
	}
}

// reread lets go of every window, and of the page on its way.
func (b *backlog) reread() {
	for class := range b.classes {
		b.letGo(&b.classes[class], 0)
	}
	b.letGo(&b.prompt, 0)
	b.letGo(&b.pulled, 0)
	b.letGo(&b.probes, 0)
	if b.read != nil {
		b.read.stale = true
	}
}

// clear notes that the queue is empty but for resends and tests.
func (b *backlog) clear() {
	b.reread()
	manual := b.classes[webhook.ClassManual]
	*b = backlog{memory: b.memory, held: b.held, read: b.read}
	b.classes[webhook.ClassManual] = manual
}

// queued reports whether any delivery may be waiting, here or in the queue.
func (b *backlog) queued() bool {
	for class := webhook.ClassHigh; class < webhook.ClassBlocked; class++ {
		if n := &b.classes[class]; n.more || len(n.waiting) > 0 {
			return true
		}
	}
	return len(b.prompt.waiting)+len(b.pulled.waiting)+len(b.probes.waiting) > 0
}

func (b *backlog) empty() bool {
	return len(b.held) == 0 && b.read == nil && !b.classes[webhook.ClassManual].more && !b.queued()
}
