package lane

import (
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Status is what only a running lane knows of its endpoint.
type Status struct {
	Cap       int
	Open      int
	NextProbe time.Time
	NextStart time.Time // by the rate limit
	sending   map[webhook.Stamp]bool
}

// Status describes an endpoint's lane, or the lane that it would start with.
func (s *Scheduler) Status(endpoint *webhook.Endpoint) Status {
	l := s.lanes[endpoint.ID.Stamp]
	if l == nil {
		return Status{Cap: newLimit(endpoint.MaxConcurrency).now}
	}
	status := Status{
		Cap:       l.limit.now,
		Open:      l.flights.Len(),
		NextProbe: l.health.nextProbe(),
		NextStart: l.nextStart,
		sending:   map[webhook.Stamp]bool{},
	}
	for e := l.flights.Front(); e != nil; e = e.Next() {
		status.sending[e.Value.(*Flight).Delivery.Event] = true
	}
	return status
}

// Waits says what a pending delivery waits for, and until when if that is known.
func (s Status) Waits(now time.Time, at webhook.Position, route webhook.Route, allPaused bool) (webhook.Reason, time.Time) {
	due, hold := at.DueAt(), route.Condition.HoldUntil
	switch {
	case route.Endpoint == nil:
		return webhook.ReasonDeleted, time.Time{} // about to be skipped
	case route.Endpoint.Status == webhook.Disabled:
		return webhook.ReasonDisabled, time.Time{} // about to fail
	case s.sending[at.Event]:
		return webhook.WaitSending, time.Time{}
	case allPaused, route.Account.Paused, route.Endpoint.Status == webhook.Paused:
		return webhook.WaitPaused, time.Time{}
	case route.Endpoint.AwaitsConsent():
		return webhook.WaitConsent, time.Time{}
	case at.Class == webhook.ClassBlocked, route.Endpoint.Reordering:
		return webhook.WaitOrdering, time.Time{}
	case hold.After(now) && due.Before(hold.Add(time.Second)):
		return webhook.WaitRetryAfter, later(hold, due)
	case route.Condition.BreakerOpen:
		return webhook.WaitBreaker, later(s.NextProbe, now)
	case due.After(now):
		return webhook.WaitRetry, due
	case s.NextStart.After(now):
		return webhook.WaitRateLimit, s.NextStart
	default:
		return webhook.WaitBacklog, now
	}
}

// Open returns how many requests are open.
func (s *Scheduler) Open() (requests int) {
	for _, a := range s.accounts {
		requests += a.open.requests
	}
	return requests
}
