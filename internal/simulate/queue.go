package simulate

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// stepRows is how many rows one step of a big change takes.
const stepRows = 500

// payload stands for any event's data: the policy asks only whether it is at hand.
var payload = &webhook.Event{}

// row is a delivery, waiting or ended. It is small, since there are millions.
type row struct {
	event                  *Event
	line                   *keyLine // nil without an ordering key
	due, queuedAt, triedAt int64
	class                  webhook.Class
	state                  webhook.State
	step                   uint8
	pulled                 bool
	replayed, cancelled    bool
}

func (r *row) priority() webhook.Priority {
	if r.replayed {
		return webhook.Low
	}
	return r.event.Priority
}

func (r *row) key() string {
	if r.line == nil {
		return ""
	}
	return r.line.key
}

// stay is how a write names the row that it means.
type stay struct {
	event    webhook.Stamp
	queuedAt int64
	key      string
}

// keyLine is what waits under one ordering key.
type keyLine struct {
	endpoint  *Endpoint
	key       string
	unblocked int
	blocked   []webhook.Stamp // in publish order
}

func (k *keyLine) release() {
	if k.unblocked == 0 && len(k.blocked) > 0 {
		event := k.blocked[0]
		k.blocked = k.blocked[1:]
		k.endpoint.unblock(event)
	}
}

func (e *Endpoint) row(event webhook.Stamp) *row { return &e.rows[event-1] }

func (e *Endpoint) holds(s stay) bool {
	r := e.row(s.event)
	return r.state == webhook.Pending && r.queuedAt == s.queuedAt && r.key() == s.key
}

func (e *Endpoint) position(event webhook.Stamp) webhook.Position {
	r := e.row(event)
	return webhook.Position{Class: r.class, Due: r.due, Event: event}
}

func (e *Endpoint) delivery(at webhook.Position) *webhook.Delivery {
	d := &webhook.Delivery{Position: at, Endpoint: e.ID, Sequence: int64(at.Event), Origin: webhook.TriggerFirst}
	if at.Class == webhook.ClassManual {
		if d.Origin, d.QueuedAt = e.manual[at.Due], at.Due; d.Origin == webhook.TriggerTest {
			return d
		}
	}
	r := e.row(at.Event)
	d.Type, d.Size, d.Priority = r.event.Type, r.event.Size, r.priority()
	if at.Class == webhook.ClassManual {
		return d
	}
	d.OrderKey, d.QueuedAt, d.TriedAt, d.Step, d.Pulled = r.key(), r.queuedAt, r.triedAt, int(r.step), r.pulled
	if r.replayed {
		d.Origin = webhook.TriggerReplay
	}
	return d
}

func (e *Endpoint) scan(scan webhook.Scan) []*webhook.Delivery {
	found := e.index.scan(scan.From, scan.Through, scan.Limit)
	rows := make([]*webhook.Delivery, len(found))
	for i, at := range found {
		if rows[i] = e.delivery(at); rows[i].Size <= scan.MaxPayload {
			rows[i].Payload = payload
		}
	}
	return rows
}

// queuedBefore returns the next step of an expiry.
func (e *Endpoint) queuedBefore(cutoff int64, after webhook.Stamp) (old []stay) {
	for int(e.endedThrough) < len(e.rows) && e.row(e.endedThrough+1).state != webhook.Pending {
		e.endedThrough++
	}
	for event := max(after, e.endedThrough) + 1; int(event) <= len(e.rows) && len(old) < stepRows; event++ {
		r := e.row(event)
		if r.queuedAt >= cutoff && !r.replayed {
			break
		}
		if r.queuedAt < cutoff && r.state == webhook.Pending {
			old = append(old, stay{event, r.queuedAt, r.key()})
		}
	}
	return old
}

func (e *Endpoint) publish(event *Event) {
	ep := e.Settings()
	if ep == nil {
		return
	}
	now := e.world.Now().UnixMilli()
	e.rows = append(e.rows, row{event: event, due: now, queuedAt: now})
	e.counts[webhook.Pending]++
	if stamp := webhook.Stamp(len(e.rows)); ep.Status == webhook.Disabled {
		e.end(stamp, webhook.Skipped, webhook.ReasonDisabled)
	} else {
		e.enqueue(stamp, ep)
	}
}

// enqueue puts a row behind its key, or hands it to its lane.
func (e *Endpoint) enqueue(event webhook.Stamp, ep *webhook.Endpoint) {
	r := e.row(event)
	r.line = nil
	if key := ep.OrderKey(r.event.Key); key != "" {
		if e.keys[key] == nil {
			e.keys[key] = &keyLine{endpoint: e, key: key}
		}
		r.line = e.keys[key]
	}
	if k := r.line; k != nil && k.unblocked+len(k.blocked) > 0 {
		i, _ := slices.BinarySearch(k.blocked, event)
		r.class, k.blocked = webhook.ClassBlocked, slices.Insert(k.blocked, i, event)
		return
	}
	e.unblock(event)
}

func (e *Endpoint) unblock(event webhook.Stamp) {
	r := e.row(event)
	if r.class = webhook.FirstClass(r.priority()); r.step > 0 {
		r.class = webhook.RetryClass(r.priority())
	}
	e.link(event)
	e.handOff(e.position(event))
}

func (e *Endpoint) handOff(at webhook.Position) {
	if route := e.route(); route.Endpoint != nil {
		d, c := e.delivery(at), &e.world.writer.changes
		d.Payload = payload
		c.queued = append(c.queued, handOff{route, d})
	}
}

// link makes a row one that its lane reads.
func (e *Endpoint) link(event webhook.Stamp) {
	e.index.add(e.position(event))
	if k := e.row(event).line; k != nil {
		k.unblocked++
	}
}

func (e *Endpoint) unlink(event webhook.Stamp) {
	r := e.row(event)
	if r.class == webhook.ClassBlocked {
		i, _ := slices.BinarySearch(r.line.blocked, event)
		r.line.blocked = slices.Delete(r.line.blocked, i, i+1)
		return
	}
	e.index.remove(e.position(event))
	if c := &e.world.writer.changes; r.line != nil {
		r.line.unblocked--
		c.freed = append(c.freed, r.line)
	}
}

func (e *Endpoint) end(event webhook.Stamp, state webhook.State, why webhook.Reason) {
	r := e.row(event)
	e.counts[r.state]--
	e.counts[state]++
	r.state, r.cancelled = state, why == webhook.ReasonCancelled
	if e.world.OnEnd != nil {
		e.world.OnEnd(e, event, state, why)
	}
}

// remove ends a waiting delivery behind its lane's back.
func (e *Endpoint) remove(event webhook.Stamp, state webhook.State, why webhook.Reason) {
	e.unlink(event)
	e.end(event, state, why)
	e.reread()
}

func (e *Endpoint) reread() {
	if c := &e.world.writer.changes; !slices.Contains(c.reread, e.ID) {
		c.reread = append(c.reread, e.ID)
	}
}

func (e *Endpoint) settle(o *webhook.Outcome) {
	d := &o.Delivery
	switch {
	case d.Class == webhook.ClassManual:
		if e.dropManual(d.Position); d.Origin != webhook.TriggerTest {
			e.settleAside(o)
		}
	case !e.holds(stay{d.Event, d.QueuedAt, d.OrderKey}):
		e.settleAside(o)
	case o.State == webhook.Pending:
		e.unlink(d.Event)
		r := e.row(d.Event)
		r.class, r.due, r.triedAt, r.step, r.pulled = d.Class, d.Due, d.TriedAt, uint8(d.Step), d.Pulled
		e.link(d.Event)
	default:
		e.unlink(d.Event)
		e.end(d.Event, o.State, o.Reason)
	}
}

// settleAside takes the outcome of a resend, or of a row that changed while its request was open.
func (e *Endpoint) settleAside(o *webhook.Outcome) {
	event := o.Delivery.Event
	switch r := e.row(event); {
	case o.State == webhook.Succeeded && r.state == webhook.Pending:
		e.remove(event, webhook.Succeeded, "")
	case o.State == webhook.Succeeded && r.state != webhook.Succeeded:
		e.end(event, webhook.Succeeded, "")
	case r.state == webhook.Pending && r.class != webhook.ClassBlocked && o.Delivery.Class != webhook.ClassManual:
		e.handOff(e.position(event))
	}
}

func (e *Endpoint) dropManual(at webhook.Position) {
	if _, waiting := e.manual[at.Due]; waiting {
		delete(e.manual, at.Due)
		e.index.remove(at)
	}
}
