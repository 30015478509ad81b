package stats

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Range is a stretch of time up to now, in equal steps.
type Range struct {
	Step  time.Duration
	Steps int
}

// Point is one step of a range. The last is still filling.
type Point struct {
	Start time.Time
	store.Rollup
}

// Series returns each endpoint's points, oldest first. The zero id is the whole installation.
func (r *Recorder) Series(ctx context.Context, now time.Time, over Range, endpoints ...webhook.ID) (map[webhook.ID][]Point, error) {
	span := finestSpan
	for coarser := range kept {
		if coarser <= over.Step {
			span = max(span, coarser)
		}
	}
	first := now.Truncate(over.Step).Add(-time.Duration(over.Steps-1) * over.Step)
	series := map[webhook.ID][]Point{}
	var buckets []store.Bucket
	for _, endpoint := range endpoints {
		for i := range over.Steps {
			series[endpoint] = append(series[endpoint], Point{Start: first.Add(time.Duration(i) * over.Step)})
		}
		// Nothing was sent to an endpoint before it existed.
		for at := first; !at.After(now); at = at.Add(span) {
			if at.Add(span).After(endpoint.Stamp.Time()) {
				buckets = append(buckets, bucketAt(at, span, endpoint))
			}
		}
	}
	found, err := r.store.Rollups(ctx, buckets)
	for b, sums := range found {
		if points := series[b.Endpoint]; points != nil {
			points[time.UnixMilli(b.Start).Sub(first)/over.Step].Add(sums)
		}
	}
	return series, err
}
