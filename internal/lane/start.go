package lane

import (
	"container/list"
	"math"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// lowerShare gives every so many starts to the lower classes, in turn.
	lowerShare = 8
	// rateSlack is how late a timer may be without costing the rate limit a request.
	rateSlack = 5 * time.Millisecond
)

// sendOrder is priority first, then first attempts before retries.
var sendOrder = [...]webhook.Class{
	webhook.ClassHigh, webhook.ClassHighRetry,
	webhook.ClassNormal, webhook.ClassNormalRetry,
	webhook.ClassLow, webhook.ClassLowRetry,
}

// Flight is one open request.
type Flight struct {
	Delivery *webhook.Delivery
	Endpoint *webhook.Endpoint
	Trigger  webhook.Trigger
	Started  time.Time

	lane   *lane
	place  *list.Element
	host   *host
	load   *load
	prompt bool
	behind []*webhook.Delivery // got its ordering key while it was open
}

// earliestStart returns when the receiver, the rate limit and our own faults allow a request.
func (l *lane) earliestStart() time.Time {
	return later(l.health.HoldUntil, later(l.nextStart, l.restUntil))
}

// startOne starts a request if the lane has one and every limit allows it.
func (l *lane) startOne(now time.Time) bool {
	n, probe := l.choose(now)
	for n != nil && l.waitForKey(n) {
		n, probe = l.choose(now)
	}
	if n == nil {
		l.unpark()
		return false
	}
	nodeGate, nodeLoad := l.scheduler.budget.gateFor(now, l)
	switch {
	case !l.account.gate.hasRoom(now):
		l.park(&l.account.gate)
	case l.host != nil && !l.host.gateFor(l).hasRoom(now):
		l.park(l.host.gateFor(l))
	case !nodeGate.hasRoom(now):
		l.park(nodeGate)
	default:
		l.launch(now, n, probe, nodeLoad)
		return true
	}
	return false
}

// waitForKey sets the line's next delivery aside if a request of its ordering key is open.
// The queue frees a key when a delivery is cancelled or expires, and knows nothing of requests.
func (l *lane) waitForKey(n *line) bool {
	ahead := l.openKeys[n.waiting[0].OrderKey]
	if ahead != nil {
		ahead.behind = append(ahead.behind, l.backlog.take(n))
	}
	return ahead != nil
}

// choose returns the line to send from next, or nil.
func (l *lane) choose(now time.Time) (from *line, probe bool) {
	b, h := &l.backlog, &l.health
	if l.paused() || l.flights.Len() >= l.endpoint.MaxConcurrency || l.earliestStart().After(now) {
		return nil, false
	}
	if manual := &b.classes[webhook.ClassManual]; b.head(manual) != nil {
		return manual, false
	}
	if !l.active() {
		return nil, false
	}
	if !h.BreakerOpen && l.flights.Len() < l.limit.now {
		if n := l.inTurn(now); n != nil {
			return n, false
		}
	}
	switch {
	case l.probing:
	case h.BreakerOpen && b.head(&b.prompt) != nil && (!h.nextPrompt.After(now) || h.probeDue(now)):
		return &b.prompt, true
	case h.probeDue(now) && b.head(&b.probes) != nil:
		return &b.probes, true
	}
	return nil, false
}

func (l *lane) inTurn(now time.Time) *line {
	b := &l.backlog
	var ready [len(sendOrder) + 2]*line
	lines := ready[:0]
	add := func(n *line) {
		if d := b.head(n); d != nil && (!d.Class.IsRetry() || !l.health.sparing(now)) {
			lines = append(lines, n)
		}
	}
	add(&b.prompt)
	for _, class := range sendOrder {
		add(&b.classes[class])
	}
	add(&b.pulled)
	switch {
	case len(lines) == 0:
		return nil
	case len(lines) > 1 && l.sendTurn%lowerShare == lowerShare-1:
		return lines[1+l.sendTurn/lowerShare%(len(lines)-1)]
	default:
		return lines[0]
	}
}

func (l *lane) launch(now time.Time, n *line, probe bool, nodeLoad *load) {
	b := &l.backlog
	d := b.take(n)
	f := &Flight{Delivery: d, Endpoint: l.endpoint, Trigger: d.Origin, Started: now, lane: l, host: l.host, load: nodeLoad}
	switch {
	case probe:
		f.Trigger, f.prompt = webhook.TriggerProbe, n == &b.prompt
		l.probing, l.probeNew, b.probedAll = true, !l.probeNew, false
	case d.DueAt().After(now):
		f.Trigger = webhook.TriggerRecovery
	case d.Class.IsRetry():
		f.Trigger = webhook.TriggerRetry
	}
	if d.Origin != webhook.TriggerTest && (!f.prompt || l.health.probeDue(now)) {
		l.health.lastStart = now
	}
	if rate := l.endpoint.Rate(); rate > 0 {
		gap := time.Duration(math.Ceil(float64(time.Second+rateSlack) / rate))
		l.nextStart = later(l.nextStart, now.Add(-rateSlack)).Add(gap)
	}
	f.place = l.flights.PushBack(f)
	if d.OrderKey != "" {
		if l.openKeys == nil {
			l.openKeys = map[string]*Flight{}
		}
		l.openKeys[d.OrderKey] = f
	}
	l.unanswered++
	l.sendTurn++
	f.count(1)
	if f.host != nil {
		f.host.users++
	}
	l.scheduler.effects.Send(f)
}

// land gives back what a request took.
func (l *lane) land(now time.Time, f *Flight) {
	l.flights.Remove(f.place)
	delete(l.openKeys, f.Delivery.OrderKey)
	for _, d := range f.behind {
		l.backlog.forget(d)
		l.shelve(now, d)
	}
	f.count(-1)
	if f.host != nil {
		f.host.leave()
	}
	if f.Trigger == webhook.TriggerProbe {
		l.probing = false
	}
}

func (f *Flight) count(sign int) {
	f.load.add(sign, f.Delivery.Size)
	f.lane.account.open.add(sign, f.Delivery.Size)
	if f.host != nil {
		f.host.open += sign
	}
}
