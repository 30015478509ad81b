package lane

import (
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	breakerEvents = 5
	breakerTime   = 5 * time.Second
	minProbeGap   = time.Second
	// maxProbeGap leaves a probe's round trip inside five minutes.
	maxProbeGap = 5*time.Minute - time.Second
	// After longOutage, all requests together stay under 300 a day.
	longOutage       = time.Hour - 2*maxProbeGap
	promptGap        = 3 * time.Hour
	rejectionsMeanUp = 3

	maxTypes     = 64
	poisonStreak = 5
	poisonMemory = time.Minute

	failureRateWeight = 0.02
	degradedAbove     = 0.25
	soundBelow        = 0.05
)

// health is the breaker, and what else a lane concludes from its replies.
type health struct {
	webhook.Condition

	lastStart   time.Time // probes are spaced from it
	lastSuccess time.Time // when the last request that succeeded began
	lastError   string
	rejections  int // in a row
	pullBefore  time.Time

	// typeFailures counts first attempts that failed in a row, by event type.
	typeFailures map[string]int
	poisonSeen   time.Time
	nextPrompt   time.Time

	failureRate float64 // of first attempts, a moving average
	degraded    bool
}

func (h *health) failing() bool { return !h.FailingSince.IsZero() }

func (h *health) spotless() bool {
	return !h.failing() && h.failureRate == 0 && len(h.typeFailures) == 0 && h.RecoveredAt.IsZero() && h.HoldUntil.IsZero()
}

// hopeless reports whether the present failure may end in disabling.
func (h *health) hopeless() bool { return h.Down || len(h.Failed) >= breakerEvents }

// nextProbe returns when a probe is due, or zero if none will be.
func (h *health) nextProbe() time.Time {
	switch {
	case h.BreakerOpen:
		return h.lastStart.Add(min(max(h.lastStart.Sub(h.FailingSince)/10, minProbeGap), maxProbeGap))
	case h.Down:
		return h.lastStart.Add(maxProbeGap)
	default:
		return time.Time{}
	}
}

func (h *health) probeDue(now time.Time) bool {
	return (h.BreakerOpen || h.Down) && !h.nextProbe().After(now)
}

// sparing reports whether retries must wait to serve as the next probe.
func (h *health) sparing(now time.Time) bool {
	return h.Down && now.Sub(h.FailingSince) > longOutage && !h.probeDue(now)
}

// pulls reports whether the last recovery made d due.
func (h *health) pulls(d *webhook.Delivery) bool {
	return d.Class.IsRetry() && !d.Pulled && d.TriedAt <= h.pullBefore.UnixMilli()
}

// sortingTypes reports whether failing event types are holding back others.
func (h *health) sortingTypes(now time.Time) bool {
	return h.BreakerOpen || len(h.typeFailures) > 0 && now.Sub(h.poisonSeen) < poisonMemory
}

// trusts reports whether events of a type deserve to go before those that fail.
func (h *health) trusts(eventType string) bool {
	if len(h.typeFailures) >= maxTypes {
		return false
	}
	if h.BreakerOpen {
		return h.typeFailures[eventType] == 0
	}
	return h.typeFailures[eventType] < poisonStreak
}

func (h *health) succeed(now time.Time, f *Flight) (notice webhook.NoticeKind, outageEnded bool) {
	outageEnded = h.BreakerOpen || h.Down && now.Sub(h.FailingSince) > breakerTime
	if h.Down || len(h.typeFailures) >= maxTypes {
		h.typeFailures = nil // their failures were not about their types
	}
	delete(h.typeFailures, f.Delivery.Type)
	if f.Trigger == webhook.TriggerFirst {
		h.failureRate -= h.failureRate * failureRateWeight
	}
	switch {
	case h.Announced:
		notice, h.failureRate = webhook.NoticeRecovered, 0
	case h.failureRate > degradedAbove && !h.degraded:
		notice, h.degraded = webhook.NoticeDegraded, true
	case h.failureRate < soundBelow:
		h.degraded = false
	}
	h.Trouble = webhook.Trouble{HoldUntil: h.HoldUntil, RecoveredAt: h.RecoveredAt}
	if !h.HoldUntil.After(now) {
		h.HoldUntil = time.Time{}
	}
	h.lastSuccess, h.rejections, h.nextPrompt = later(h.lastSuccess, f.Started), 0, time.Time{}
	return notice, outageEnded
}

// fail also reports whether every event type deserves a new try.
func (h *health) fail(now time.Time, f *Flight, result *webhook.Result) (notice webhook.NoticeKind, typesReset bool) {
	h.lastError = result.Summary()
	if result.RetryAfter > 0 {
		h.HoldUntil = later(h.HoldUntil, now.Add(result.RetryAfter))
	}
	if f.Trigger == webhook.TriggerFirst {
		h.failureRate += (1 - h.failureRate) * failureRateWeight
	}
	d, down := f.Delivery, result.Verdict == webhook.Down
	if typesReset = h.Down && !down && h.rejections == 0; typesReset {
		h.typeFailures = nil
	}
	if d.Class.IsFirst() {
		h.failType(now, d.Type)
	}
	if f.prompt && now.Sub(h.FailingSince) > longOutage && !typesReset {
		h.nextPrompt = now.Add(promptGap)
	}
	if f.Started.Before(h.lastSuccess) {
		return "", typesReset // a later request has succeeded
	}

	// An old rejection must not make a new blip look like a long outage.
	if !h.failing() || down && !h.hopeless() {
		h.FailingSince = f.Started
	}
	if down {
		h.Down, h.rejections = true, 0
	} else if h.rejections++; h.rejections >= rejectionsMeanUp {
		h.Down = false
	}
	// An event that is rejected again says no more than it did the first time.
	if (down || d.Class.IsFirst()) && len(h.Failed) < breakerEvents && !slices.Contains(h.Failed, d.Event) {
		h.Failed = append(slices.Clip(h.Failed), d.Event)
	}
	lasted := now.Sub(h.FailingSince)
	if len(h.Failed) >= breakerEvents && lasted >= breakerTime {
		h.BreakerOpen = true
	}
	if !h.Announced && (h.BreakerOpen || h.Down && lasted >= maxProbeGap) {
		notice, h.Announced = webhook.NoticeFailing, true
	}
	return notice, typesReset
}

func (h *health) failType(now time.Time, eventType string) {
	if h.typeFailures == nil {
		h.typeFailures = map[string]int{}
	}
	if len(h.typeFailures) < maxTypes {
		h.typeFailures[eventType]++
	}
	if h.typeFailures[eventType] >= poisonStreak {
		h.poisonSeen = now
	}
}
