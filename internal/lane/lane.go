package lane

import (
	"container/list"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	idleLife = time.Minute
	// manyLanes is how many may stay for that long with nothing to remember.
	manyLanes   = 10_000
	expiryCheck = time.Hour
	handOverGap = 2 * time.Second
)

// lane sends to one endpoint.
type lane struct {
	scheduler *Scheduler
	account   *account
	endpoint  *webhook.Endpoint
	host      *host // nil once the URL is proven

	backlog backlog
	health  health
	limit   limit

	flights    list.List          // of *Flight, oldest first
	openKeys   map[string]*Flight // those of them that have an ordering key
	unanswered int                // requests started since the last reply, less those open then
	wasSlow    bool               // the last reply was
	probing    bool
	probeNew   bool      // it is a new event's turn to be the probe
	nextStart  time.Time // by the rate limit
	restUntil  time.Time // after a fault of our own
	ownFaults  int

	sendTurn   int
	readTurn   webhook.Class
	sawFailure bool // since the last start or pause: time alone disables nothing
	unchecked  bool // stopped by settings from a sweep, which may have missed a change
	disabling  bool
	expiring   bool
	nextExpiry time.Time
	lastActive time.Time
	spot       spot
	alarm      alarm
}

func newLane(now time.Time, s *Scheduler, a *account, endpoint *webhook.Endpoint, condition webhook.Condition) *lane {
	l := &lane{
		scheduler:  s,
		account:    a,
		endpoint:   endpoint,
		backlog:    backlog{memory: &s.memory, held: map[stay]struct{}{}},
		health:     health{Condition: condition, pullBefore: condition.RecoveredAt},
		limit:      newLimit(endpoint.MaxConcurrency),
		nextExpiry: now.Add(time.Minute),
		lastActive: now,
	}
	l.alarm.ring = l.review
	l.joinHost()
	l.noteUnfinished()
	return l
}

// noteUnfinished takes up what the lane's health says that it was in the middle of.
func (l *lane) noteUnfinished() {
	if !l.health.RecoveredAt.IsZero() {
		l.backlog.pulled.note(retriesStart)
	}
	if l.health.BreakerOpen {
		l.backlog.prompt.note(queueStart)
	}
}

// configure applies new settings; nil means that the endpoint was deleted.
func (l *lane) configure(now time.Time, next *webhook.Endpoint) {
	old := l.endpoint
	if next == nil {
		deleted := *old
		deleted.Status = webhook.Deleted
		next = &deleted
	}
	l.endpoint = next
	l.limit.setMax(next.MaxConcurrency)
	if next.Rate() != old.Rate() {
		l.nextStart = time.Time{}
	}
	if next.Status == webhook.Disabled || next.Status == webhook.Deleted {
		l.disabling = false
	}
	if next.Epoch != old.Epoch {
		l.disabling, l.wasSlow, l.unanswered, l.restUntil = false, false, 0, time.Time{}
		l.limit = newLimit(next.MaxConcurrency)
		l.leaveHost()
		l.joinHost()
		l.health = health{Condition: webhook.Condition{Proven: l.health.Proven, Trouble: l.health.Afresh(now)}}
		l.pullRetries(now)
		l.save(nil)
	}
	if !l.flowing() || next.Ordering != old.Ordering {
		l.backlog.reread()
	}
}

func (l *lane) served() bool { return l.scheduler.serving.Has(l.endpoint.ID.Account) }

// paused reports whether nothing may be sent, resends included.
func (l *lane) paused() bool {
	return !l.served() || l.scheduler.paused || l.account.settings.Paused || l.endpoint.Status == webhook.Deleted || l.endpoint.AwaitsConsent()
}

// active reports whether the endpoint's settings let deliveries go.
func (l *lane) active() bool {
	return l.endpoint.Status == webhook.Enabled && !l.endpoint.Reordering && !l.disabling
}

// sending reports whether nothing but the receiver's health stops deliveries.
func (l *lane) sending() bool { return !l.paused() && l.active() }

// flowing reports whether deliveries go in their turn, as opposed to one probe at a time.
func (l *lane) flowing() bool { return l.sending() && !l.health.BreakerOpen }

func (l *lane) slow(now time.Time) bool {
	oldest := l.flights.Front()
	return l.wasSlow || oldest != nil && now.Sub(oldest.Value.(*Flight).Started) > slowAfter
}

func (l *lane) ladder() []webhook.Duration {
	if l.endpoint.RetrySchedule != nil {
		return l.endpoint.RetrySchedule
	}
	return l.scheduler.config.Ladder
}

// review does all that the lane can do now. It follows every change.
func (l *lane) review(now time.Time) {
	for l.startOne(now) {
	}
	l.tend(now)
}

// tend does everything but start requests.
func (l *lane) tend(now time.Time) {
	b, s := &l.backlog, l.scheduler
	if l.endpoint.Status == webhook.Deleted || !l.served() {
		b.clear()
		b.classes[webhook.ClassManual].more = false
	}
	if !l.served() {
		l.windDown(now)
		return
	}
	if len(b.probes.waiting) > 0 && !l.health.BreakerOpen && !l.health.Down {
		b.letGo(&b.probes, 0) // no probe will take it now
	}
	disableAt := l.disableAt()
	if !disableAt.IsZero() && !disableAt.After(now) {
		l.disable(webhook.DisabledFailing)
	}
	switch {
	case l.expiring, l.unchecked:
	case l.endpoint.Status == webhook.Disabled && b.queued():
		b.clear() // now, since what is noted from here on may outlast the expiry
		l.expire(now.Add(time.Millisecond), webhook.ReasonDisabled)
	case !l.nextExpiry.After(now):
		if l.nextExpiry = now.Add(expiryCheck); b.queued() {
			l.expire(now.Add(-webhook.MaxWait), webhook.ReasonExpired)
		}
	}
	l.refill(now)
	if !l.health.RecoveredAt.IsZero() && !b.pulled.more && len(b.pulled.waiting) == 0 && b.read == nil {
		l.health.RecoveredAt = time.Time{}
		l.save(nil)
	}

	// A new lane would take the rate limit's slack again.
	dropAt := later(l.lastActive.Add(l.idleLife()), l.nextStart.Add(rateSlack))
	if b.empty() && !l.expiring && !l.disabling && disableAt.IsZero() && !dropAt.After(now) {
		s.drop(l)
		return
	}
	l.wakeAtFirstOf(now, dropAt, disableAt, l.nextExpiry, l.earliestStart(), l.health.nextProbe(), l.health.nextPrompt,
		b.classes[webhook.ClassHighRetry].dueAt(), b.classes[webhook.ClassNormalRetry].dueAt(), b.classes[webhook.ClassLowRetry].dueAt())
}

// idleLife is none for a lane among many that a new one would do as well as.
func (l *lane) idleLife() time.Duration {
	if len(l.scheduler.lanes) > manyLanes && l.host == nil && !l.wasSlow && l.health.spotless() && l.limit.now == newLimit(l.limit.max).now {
		return 0
	}
	return idleLife
}

// windDown drops a lane that another node will take up. It sits out a short
// gap of the rate limit, of which that node knows nothing.
func (l *lane) windDown(now time.Time) {
	switch gap := l.nextStart.Sub(now); {
	case !l.backlog.empty(), l.expiring, l.disabling:
	case gap > 0 && gap <= handOverGap:
		l.wakeAtFirstOf(now, l.nextStart)
	default:
		l.scheduler.drop(l)
	}
}

func (l *lane) wakeAtFirstOf(now time.Time, times ...time.Time) {
	for _, at := range times {
		if !at.IsZero() && at.After(now) {
			l.scheduler.alarms.set(&l.alarm, at)
		}
	}
}

func (n *line) dueAt() time.Time {
	if !n.more {
		return time.Time{}
	}
	return n.floor.DueAt()
}

// disableAt returns when the present failure will have lasted too long, or zero.
func (l *lane) disableAt() time.Time {
	if !l.sending() {
		l.sawFailure = false
	}
	if !l.health.hopeless() || !l.sawFailure {
		return time.Time{}
	}
	return l.health.FailingSince.Add(l.scheduler.config.DisableAfter)
}

func (l *lane) disable(why webhook.Reason) {
	if l.disabling || l.endpoint.Status == webhook.Disabled || l.endpoint.Status == webhook.Deleted {
		return
	}
	l.disabling = true
	l.scheduler.effects.Disable(l.endpoint, why)
}

func (l *lane) expire(queuedBefore time.Time, why webhook.Reason) {
	if !l.expiring {
		l.expiring = true
		l.scheduler.effects.Expire(l.endpoint.ID, queuedBefore, why)
	}
}

func (l *lane) save(notice *webhook.Notice) {
	l.scheduler.effects.Save(l.endpoint.ID, l.health.Condition, notice)
}

// pullRetries makes the retries that failed before now due.
func (l *lane) pullRetries(now time.Time) {
	l.health.RecoveredAt, l.health.pullBefore = now, now
	l.backlog.pulled.note(retriesStart)
}
