package lane

import (
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	hostConnections = 16
	// hostReserve of those is kept for first requests, so that two URLs that
	// hang do not shut out a new one beside them.
	hostReserve    = 6
	hostFailureGap = time.Second / 10
)

// host limits the URLs at one host and port that have never answered 2xx, so
// that many subscriptions cannot be aimed at one victim.
type host struct {
	scheduler   *Scheduler
	name        string
	users       int // lanes and open requests
	open, limit int
	restUntil   time.Time
	alarm       alarm

	first, further gate
}

// joinHost puts an unproven lane under its host's limits.
func (l *lane) joinHost() {
	if l.health.Proven == l.endpoint.URLVersion {
		return
	}
	s, name := l.scheduler, webhook.HostPort(l.endpoint.Target)
	h := s.hosts[name]
	if h == nil {
		h = &host{scheduler: s, name: name, limit: hostConnections}
		h.first.hasRoom = func(now time.Time) bool { return h.open < h.limit && !h.restUntil.After(now) }
		h.further.hasRoom = func(now time.Time) bool { return h.open < h.limit-hostReserve && !h.restUntil.After(now) }
		h.alarm.ring = h.drain
		s.hosts[name] = h
	}
	h.users++
	l.host = h
}

func (l *lane) leaveHost() {
	if l.host != nil {
		l.unpark()
		l.host.leave()
		l.host = nil
	}
}

func (h *host) leave() {
	if h.users--; h.users == 0 {
		h.scheduler.alarms.cancel(&h.alarm)
		delete(h.scheduler.hosts, h.name)
	}
}

func (h *host) gateFor(l *lane) *gate {
	if l.flights.Len() == 0 && !l.health.failing() {
		return &h.first
	}
	return &h.further
}

func (h *host) observe(now time.Time, verdict webhook.Verdict) {
	switch verdict {
	case webhook.Accepted:
		h.limit++
	case webhook.OurFault:
	default:
		// Up to a second's allowance may be saved up.
		h.restUntil = later(h.restUntil, now.Add(-time.Second)).Add(hostFailureGap)
	}
}

func (h *host) drain(now time.Time) {
	if h == nil {
		return
	}
	h.first.drain(now)
	h.further.drain(now)
	if h.restUntil.After(now) && h.users > 0 {
		h.scheduler.alarms.set(&h.alarm, h.restUntil)
	}
}
