// Package lane decides what is sent when. Each endpoint with work has a lane;
// the [Scheduler] shares the node between them.
//
// The package does no I/O and reads no clock. It is told the time and what
// happened, and asks for work through [Effects], so the same code runs in the
// server and in a simulation.
package lane

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Effects is the world as the policy sees it. No method may block or call back
// into the scheduler; the answer comes later, through the method named.
type Effects interface {
	// Send makes a request. Answer: [Scheduler.Finish].
	Send(*Flight)
	// Read pages in waiting deliveries. Answer: [Scheduler.Configure] with the
	// account's present settings, then [Scheduler.Page].
	Read(webhook.Scan)
	// Record stores an outcome. Answer: [Scheduler.Settle].
	Record(*webhook.Outcome)
	// Expire fails what was queued before a time. Answer: [Scheduler.Expired].
	Expire(endpoint webhook.ID, queuedBefore time.Time, why webhook.Reason)
	// Disable disables an endpoint. Answer: [Scheduler.Configure], then [Scheduler.Disabled].
	Disable(endpoint *webhook.Endpoint, why webhook.Reason)
	// Save stores an endpoint's condition, together with a notice if there is one.
	Save(endpoint webhook.ID, condition webhook.Condition, notice *webhook.Notice)
}

// Config holds a node's defaults and budgets.
type Config struct {
	Ladder       []webhook.Duration
	DisableAfter time.Duration
	Connections  int // requests open at once
	Bytes        int // payload bytes in those requests
	Rand         *rand.Rand
}

// Scheduler runs the lanes of one node. It is not safe for concurrent use.
type Scheduler struct {
	config   Config
	effects  Effects
	lanes    map[webhook.Stamp]*lane
	accounts map[webhook.AccountKey]*account
	hosts    map[string]*host
	alarms   alarms
	budget   budget
	memory   memory
	paused   bool
	serving  webhook.Shards
}

// New returns a scheduler with no lanes.
func New(config Config, effects Effects) *Scheduler {
	s := &Scheduler{
		config:   config,
		effects:  effects,
		lanes:    map[webhook.Stamp]*lane{},
		accounts: map[webhook.AccountKey]*account{},
		hosts:    map[string]*host{},
		serving:  webhook.AllShards,
	}
	s.budget.init(config)
	return s
}

// Offer hands over a delivery that has just been committed.
func (s *Scheduler) Offer(now time.Time, route webhook.Route, d *webhook.Delivery) {
	l := s.open(now, route)
	if l == nil {
		return
	}
	l.offer(now, d)
	l.review(now)
	if s.memory.bytes > maxWaitingBytes || l.slow(now) {
		l.backlog.dropPayload(d)
	}
}

// Note says that the queue holds deliveries of a class from this position on.
func (s *Scheduler) Note(now time.Time, route webhook.Route, at webhook.Position) {
	known := s.lanes[route.Endpoint.ID.Stamp] != nil
	if l := s.open(now, route); l != nil {
		l.unchecked = l.unchecked || !known && !l.sending()
		l.backlog.note(at)
		l.review(now)
	}
}

// Page answers [Effects.Read].
func (s *Scheduler) Page(now time.Time, scan webhook.Scan, rows []*webhook.Delivery) {
	l := s.lanes[scan.Endpoint.Stamp] // a lane stays while it reads
	l.unchecked = false
	l.page(now, scan, rows)
	l.review(now)
}

// Stopped reports whether sending has been paused, or the shard lost, since f was asked for.
func (s *Scheduler) Stopped(f *Flight) bool { return f.lane.paused() }

// Finish answers [Effects.Send]. The attempt is nil if no request was made.
func (s *Scheduler) Finish(now time.Time, f *Flight, attempt *webhook.Attempt) {
	l := f.lane
	if l.land(now, f); attempt == nil {
		l.putBack(now, f)
	} else {
		l.judge(now, f, attempt)
	}
	// Those who waited for the slot go before the lane that had it.
	s.budget.drain(now)
	l.account.gate.drain(now)
	f.host.drain(now)
	l.review(now)
}

// Settle answers [Effects.Record], once the outcome has committed.
func (s *Scheduler) Settle(now time.Time, outcome *webhook.Outcome) {
	l := s.lanes[outcome.Delivery.Endpoint.Stamp] // a lane stays while it holds a delivery
	d := &outcome.Delivery
	l.backlog.forget(d)
	if outcome.State == webhook.Pending {
		l.shelve(now, d)
	}
	s.budget.unsettled--
	s.budget.drain(now)
	l.review(now)
}

// Expired answers [Effects.Expire].
func (s *Scheduler) Expired(now time.Time, endpoint webhook.ID, _ webhook.Reason) {
	l := s.lanes[endpoint.Stamp] // a lane stays while it expires
	l.expiring = false
	l.review(now)
}

// Disabled answers [Effects.Disable], which a node that has lost the shard is refused.
func (s *Scheduler) Disabled(now time.Time, endpoint webhook.ID) {
	if l := s.lanes[endpoint.Stamp]; l != nil && l.disabling {
		l.disabling = false
		l.review(now)
	}
}

// Reread says that an endpoint's queue was changed behind its lane's back.
func (s *Scheduler) Reread(now time.Time, endpoint webhook.ID) {
	if l := s.lanes[endpoint.Stamp]; l != nil {
		l.backlog.reread()
		l.review(now)
	}
}

// Configure applies an account's settings, unless its lanes have newer ones.
func (s *Scheduler) Configure(now time.Time, settings *webhook.Account) {
	a := s.accounts[settings.Key]
	if a == nil || a.settings.Version >= settings.Version {
		return
	}
	a.configure(settings, s.config)
	for _, l := range inOrder(a.lanes) {
		l.configure(now, settings.Endpoint(l.endpoint.ID.Stamp))
	}
	a.gate.drain(now)
	for _, l := range inOrder(a.lanes) {
		l.review(now)
	}
}

// Pause stops or resumes all sending. Open requests run on.
func (s *Scheduler) Pause(now time.Time, paused bool) {
	if s.paused == paused {
		return
	}
	s.paused = paused
	s.RereadAll(now)
}

// RereadAll says that any queue may have been changed behind its lane's back.
func (s *Scheduler) RereadAll(now time.Time) {
	for _, l := range inOrder(s.lanes) {
		l.backlog.reread()
		l.review(now)
	}
}

// Serve says whose deliveries are this node's to send. Other lanes start nothing
// more, forget their queues, and go once their last outcome has been stored.
func (s *Scheduler) Serve(now time.Time, shards webhook.Shards) {
	before := s.serving
	s.serving = shards
	for _, l := range inOrder(s.lanes) {
		if l.served() != before.Has(l.endpoint.ID.Account) {
			l.noteUnfinished() // for one that is back before it has gone
			l.review(now)
		}
	}
}

// Occupied returns the shards that have a lane.
func (s *Scheduler) Occupied() (shards webhook.Shards) {
	for key := range s.accounts {
		shards[key.Shard()] = true
	}
	return shards
}

// Tick does what has come due.
func (s *Scheduler) Tick(now time.Time) { s.alarms.ring(now) }

// NextTick returns when [Scheduler.Tick] next has work, or zero for never.
func (s *Scheduler) NextTick() time.Time { return s.alarms.next() }

// open returns the route's lane, or nil if its endpoint has since been deleted or is another node's.
func (s *Scheduler) open(now time.Time, route webhook.Route) *lane {
	if !s.serving.Has(route.Account.Key) {
		return nil
	}
	s.Configure(now, route.Account)
	if l := s.lanes[route.Endpoint.ID.Stamp]; l != nil {
		return l
	}
	a := s.accounts[route.Account.Key]
	if a == nil {
		a = newAccount(route.Account, s.config)
		s.accounts[route.Account.Key] = a
	}
	// The account's other lanes may know newer settings than the route.
	endpoint := a.settings.Endpoint(route.Endpoint.ID.Stamp)
	if endpoint == nil {
		return nil
	}
	l := newLane(now, s, a, endpoint, route.Condition)
	s.lanes[endpoint.ID.Stamp] = l
	a.lanes[endpoint.ID.Stamp] = l
	return l
}

// inOrder keeps a map's random order out of the policy, so that a seed repeats a simulation.
func inOrder(lanes map[webhook.Stamp]*lane) []*lane {
	return slices.SortedFunc(maps.Values(lanes), func(a, b *lane) int { return cmp.Compare(a.endpoint.ID.Stamp, b.endpoint.ID.Stamp) })
}

func (s *Scheduler) drop(l *lane) {
	l.leaveHost()
	l.unpark()
	s.alarms.cancel(&l.alarm)
	delete(s.lanes, l.endpoint.ID.Stamp)
	if delete(l.account.lanes, l.endpoint.ID.Stamp); len(l.account.lanes) == 0 {
		delete(s.accounts, l.endpoint.ID.Account)
	}
}
