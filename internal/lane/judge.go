package lane

import (
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	jitter       = 0.2
	maxOwnRest   = 30 * time.Second
	firstOwnRest = 250 * time.Millisecond
)

// judge learns from an attempt, and decides what becomes of its delivery.
func (l *lane) judge(now time.Time, f *Flight, attempt *webhook.Attempt) {
	d := f.Delivery
	d.Payload = nil
	l.lastActive, l.unanswered = now, -l.flights.Len()
	if f.host != nil {
		f.host.observe(now, attempt.Verdict)
	}
	switch {
	case d.Origin == webhook.TriggerTest:
	case attempt.Verdict == webhook.OurFault:
		l.rest(now, f, &attempt.Result)
		return
	case f.Endpoint.Epoch == l.endpoint.Epoch:
		l.ownFaults = 0
		l.learn(now, f, &attempt.Result)
	}
	outcome := &webhook.Outcome{Delivery: *d, Attempt: attempt}
	outcome.State, outcome.Reason = l.advance(now, f, &outcome.Delivery, attempt.Verdict)
	l.scheduler.budget.unsettled++
	l.scheduler.effects.Record(outcome)
}

// putBack leaves a delivery as it was before its flight.
func (l *lane) putBack(now time.Time, f *Flight) {
	l.backlog.forget(f.Delivery)
	l.shelve(now, f.Delivery)
	if f.Trigger == webhook.TriggerProbe {
		l.health.lastStart = time.Time{}
	}
}

// rest backs off after a fault of our own.
func (l *lane) rest(now time.Time, f *Flight, result *webhook.Result) {
	l.putBack(now, f)
	if l.restUntil.After(now) {
		return
	}
	l.restUntil = now.Add(min(firstOwnRest<<min(l.ownFaults, 10), maxOwnRest))
	if l.ownFaults++; l.ownFaults == 1 {
		l.save(&webhook.Notice{Kind: webhook.NoticeOwnFailure, Detail: result.Error})
	}
}

// advance moves d along its ladder.
func (l *lane) advance(now time.Time, f *Flight, d *webhook.Delivery, verdict webhook.Verdict) (webhook.State, webhook.Reason) {
	if verdict == webhook.Accepted {
		return webhook.Succeeded, ""
	}
	ladder := l.ladder()
	if d.TriedAt = now.UnixMilli(); f.Started.Before(l.health.pullBefore) {
		d.TriedAt = f.Started.UnixMilli() // the outage that it met has ended since
	}
	switch {
	case d.Class == webhook.ClassManual:
		return webhook.Failed, ""
	case f.Endpoint.Epoch != l.endpoint.Epoch:
		// The URL that failed has been replaced, so the failure says nothing.
		d.TriedAt = f.Started.UnixMilli() - 1
	case verdict == webhook.Gone:
		return webhook.Failed, webhook.ReasonDisabled
	case f.Trigger == webhook.TriggerProbe:
	case f.Trigger == webhook.TriggerRecovery:
		d.Pulled = true
	case d.Step >= len(ladder):
		return webhook.Failed, webhook.ReasonExhausted
	default:
		gap := time.Duration(float64(ladder[d.Step]) * (1 + jitter*l.scheduler.config.Rand.Float64()))
		d.Class, d.Due = webhook.RetryClass(d.Priority), later(now.Add(gap), l.health.HoldUntil).UnixMilli()+1
		d.Step, d.Pulled = d.Step+1, false
	}
	return webhook.Pending, ""
}

// learn updates the lane's view of its endpoint.
func (l *lane) learn(now time.Time, f *Flight, result *webhook.Result) {
	l.wasSlow = now.Sub(f.Started) > slowAfter
	if result.Verdict == webhook.Accepted {
		l.learnSuccess(now, f)
	} else {
		l.learnFailure(now, f, result)
	}
}

func (l *lane) learnSuccess(now time.Time, f *Flight) {
	h := &l.health
	changed := h.failing() || h.Proven != f.Endpoint.URLVersion
	h.Proven = f.Endpoint.URLVersion
	l.leaveHost()
	l.limit.succeed(now, l.flights.Len()+1)

	kind, outageEnded := h.succeed(now, f)
	if outageEnded {
		l.limit.now = 1
		l.pullRetries(now)
	}
	if changed || kind != "" {
		l.save(l.notice(kind, h.lastError))
	}
}

func (l *lane) learnFailure(now time.Time, f *Flight, result *webhook.Result) {
	h, b := &l.health, &l.backlog
	if result.Verdict == webhook.Gone {
		l.disable(webhook.DisabledGone)
		return
	}
	l.sawFailure = true
	if result.Verdict != webhook.Rejected {
		l.limit.overload(now, f.Started, l.flights.Len()+1)
	}
	before, wasSorting, trusted := h.Trouble, h.sortingTypes(now), h.trusts(f.Delivery.Type)
	kind, typesReset := h.fail(now, f, result)
	switch {
	case h.BreakerOpen && !before.BreakerOpen:
		b.reread()
		b.prompt.note(queueStart)
	case h.sortingTypes(now) && (!wasSorting || typesReset):
		b.prompt.note(queueStart)
	case trusted && !h.trusts(f.Delivery.Type):
		b.letGo(&b.prompt, 0)
	}
	if !sameTrouble(before, h.Trouble) {
		l.save(l.notice(kind, h.lastError))
	}
	if f.Trigger == webhook.TriggerProbe && h.BreakerOpen {
		l.expireHeld(now)
	}
}

// expireHeld fails what the breaker has held for the ladder's span. It follows
// a failed probe, so nothing fails without a try made after it was queued.
func (l *lane) expireHeld(now time.Time) {
	var span time.Duration
	for _, gap := range l.ladder() {
		span += gap.Std()
	}
	if cutoff := now.Add(-span); !cutoff.Before(l.health.FailingSince) {
		l.expire(cutoff, webhook.ReasonOutage)
	}
}

func (l *lane) notice(kind webhook.NoticeKind, detail string) *webhook.Notice {
	if kind == "" {
		return nil
	}
	return &webhook.Notice{Kind: kind, Endpoint: l.endpoint.ID, Detail: detail}
}

func sameTrouble(a, b webhook.Trouble) bool {
	return a.FailingSince.Equal(b.FailingSince) && len(a.Failed) == len(b.Failed) && a.Down == b.Down &&
		a.BreakerOpen == b.BreakerOpen && a.Announced == b.Announced && a.HoldUntil.Equal(b.HoldUntil)
}
