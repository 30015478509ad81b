package manage

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// healthSample is how many of the latest attempts an endpoint is judged by.
const healthSample = 200

// Health is how an endpoint is doing.
type Health struct {
	Attempts       int // in the sample
	SuccessRate    float64
	P50, P99       time.Duration
	Backlog        int64
	OldestWait     time.Duration
	LastError      string
	Disabled       bool
	OperatorPaused bool
	Lane           lane.Status
	Trouble        webhook.Trouble
}

// Score is 100 for an endpoint that is keeping up, and 0 for one that gets
// nothing. It is the success rate, less up to a fifth for slow replies (from 1 s
// to 10 s) and up to three tenths for a long wait (from a minute to an hour).
func (h *Health) Score() int {
	if h.Disabled || h.Trouble.BreakerOpen {
		return 0
	}
	between := func(d, low, high time.Duration) float64 { return min(max(float64(d-low)/float64(high-low), 0), 1) }
	return int(math.Round(h.SuccessRate * (100 - 20*between(h.P50, time.Second, 10*time.Second) - 30*between(h.OldestWait, time.Minute, time.Hour))))
}

// Health describes an endpoint by its latest attempts and its backlog.
func (s *Session) Health(ctx context.Context, id string) (*Health, error) {
	route, err := s.route(ctx, Read, id)
	if err != nil {
		return nil, err
	}
	ep := route.Endpoint
	h := &Health{SuccessRate: 1, Disabled: ep.Status == webhook.Disabled, Trouble: route.Condition.Trouble}
	if h.Lane, err = s.service.Cluster.LaneStatus(ctx, ep); err != nil {
		return nil, err
	}
	if h.OperatorPaused, err = s.store.Paused(ctx); err != nil {
		return nil, err
	}
	h.OperatorPaused = h.OperatorPaused || route.Account.Paused
	var since time.Time
	if h.Backlog, since, err = s.store.Backlog(ctx, ep.ID); err != nil {
		return nil, err
	}
	if !since.IsZero() {
		h.OldestWait = max(time.Since(since), 0).Truncate(time.Millisecond)
	}
	attempts, err := s.store.ListAttempts(ctx, store.HistoryFilter{Account: ep.ID.Account, Endpoint: ep.ID.Stamp}, store.Page{Limit: healthSample})
	if err != nil {
		return nil, err
	}
	var durations []time.Duration
	successes := 0
	for _, a := range attempts.Items {
		if a.Trigger == webhook.TriggerTest {
			continue
		}
		if durations = append(durations, a.Duration); a.Status/100 == 2 {
			successes++
		} else if h.LastError == "" {
			h.LastError = a.Summary()
		}
	}
	if h.Attempts = len(durations); h.Attempts > 0 {
		slices.Sort(durations)
		h.SuccessRate, h.P50, h.P99 = float64(successes)/float64(h.Attempts), durations[h.Attempts/2], durations[h.Attempts*99/100]
	}
	return h, nil
}
