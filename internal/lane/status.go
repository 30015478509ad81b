package lane

import (
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Status is what only a running lane knows of its endpoint.
type Status struct {
	Cap       int             `json:"cap"`
	Open      int             `json:"open,omitzero"`
	NextProbe time.Time       `json:"next_probe,omitzero"`
	NextStart time.Time       `json:"next_start,omitzero"` // by the rate limit
	RestUntil time.Time       `json:"rest_until,omitzero"` // set while our own faults last
	Sending   []webhook.Stamp `json:"sending,omitzero"`    // events, oldest request first
}

// Untried is the status that an endpoint's lane starts with.
func Untried(endpoint *webhook.Endpoint) Status {
	return Status{Cap: newLimit(endpoint.MaxConcurrency).now}
}

// Status describes an endpoint's lane, or the lane that it would start with.
func (s *Scheduler) Status(endpoint *webhook.Endpoint) Status {
	if l := s.lanes[endpoint.ID.Stamp]; l != nil {
		return l.status()
	}
	return Untried(endpoint)
}

func (l *lane) status() Status {
	status := Status{Cap: l.limit.now, Open: l.flights.Len(), NextProbe: l.health.nextProbe(), NextStart: l.nextStart}
	if l.ownFaults > 0 {
		status.RestUntil = l.restUntil
	}
	for e := l.flights.Front(); e != nil; e = e.Next() {
		status.Sending = append(status.Sending, e.Value.(*Flight).Delivery.Event)
	}
	return status
}

// Notable describes up to most of the lanes that have something to show, those in trouble first.
func (s *Scheduler) Notable(now time.Time, most int) map[webhook.Stamp]Status {
	var troubled, busy []*lane
	for _, l := range s.lanes {
		switch {
		case len(troubled) < most && (l.health.failing() || l.ownFaults > 0 || l.slow(now) || l.nextStart.After(now)):
			troubled = append(troubled, l)
		case len(busy) < most && (l.flights.Len() > 0 || l.limit.now != Untried(l.endpoint).Cap):
			busy = append(busy, l)
		}
	}
	notable := map[webhook.Stamp]Status{}
	for _, l := range append(troubled, busy[:min(len(busy), most-len(troubled))]...) {
		notable[l.endpoint.ID.Stamp] = l.status()
	}
	return notable
}

// Waits says what a pending delivery waits for, and until when if that is known.
func (s Status) Waits(now time.Time, at webhook.Position, route webhook.Route, allPaused bool) (webhook.Reason, time.Time) {
	due, hold := at.DueAt(), route.Condition.HoldUntil
	switch {
	case route.Endpoint == nil:
		return webhook.ReasonDeleted, time.Time{} // about to be skipped
	case route.Endpoint.Status == webhook.Disabled:
		return webhook.ReasonDisabled, time.Time{} // about to fail
	case slices.Contains(s.Sending, at.Event):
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
	case !s.RestUntil.IsZero():
		return webhook.WaitOwnFault, later(s.RestUntil, now)
	case s.NextStart.After(now):
		return webhook.WaitRateLimit, s.NextStart
	default:
		return webhook.WaitBacklog, now
	}
}

// Open returns how many requests are open.
func (s *Scheduler) Open() int { return s.budget.total().requests }

// Load sums up a node's lanes.
type Load struct {
	Requests, MaxRequests int
	Bytes, MaxBytes       int
	Lanes, Breakers       int
	Unsettled             int // outcomes
	Paused                bool
}

// Load looks at every lane.
func (s *Scheduler) Load() Load {
	open := s.budget.total()
	sum := Load{open.requests, s.config.Connections, open.bytes, s.config.Bytes, len(s.lanes), 0, s.budget.unsettled, s.paused}
	for _, l := range s.lanes {
		if l.health.BreakerOpen {
			sum.Breakers++
		}
	}
	return sum
}
