package manage

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Series returns the attempts of endpoints over time.
func (s *Session) Series(ctx context.Context, over stats.Range, endpoints ...webhook.ID) (map[webhook.ID][]stats.Point, error) {
	for _, id := range endpoints {
		if _, err := s.id(Read, webhook.KindEndpoint, webhook.KindEndpoint.Format(id)); err != nil {
			return nil, err
		}
	}
	return s.service.Stats.Series(ctx, time.Now(), over, endpoints...)
}

// Overview is how the whole installation is doing.
type Overview struct {
	Points  []stats.Point
	Open    int
	Backlog int64
	Largest []store.ListedEndpoint // backlogs, as of the last count
	Paused  bool
}

// Overview is for the operator.
func (s *Session) Overview(ctx context.Context, over stats.Range) (o Overview, err error) {
	if o.Paused, err = s.Paused(ctx); err != nil {
		return o, err
	}
	series, err := s.service.Stats.Series(ctx, time.Now(), over, webhook.ID{})
	if err != nil {
		return o, err
	}
	sample := s.service.Stats.Sample()
	o.Points, o.Open, o.Backlog = series[webhook.ID{}], s.service.Cluster.Open(), sample.Waiting
	for _, b := range sample.Endpoints {
		route, err := s.store.Route(ctx, b.Endpoint)
		if err == nil {
			o.Largest = append(o.Largest, store.ListedEndpoint{Endpoint: route.Endpoint, FailingSince: route.Condition.FailingSince, Backlog: b.Waiting})
		} else if !webhook.HasCode(err, webhook.CodeNotFound) {
			return o, err
		}
	}
	return o, nil
}

// EventSummaries lists events with the states of their deliveries, and no data.
func (s *Session) EventSummaries(ctx context.Context, query EventQuery, page store.Page) (store.List[store.EventSummary], error) {
	if _, err := s.scopeEvents(&query); err != nil {
		return store.List[store.EventSummary]{}, err
	}
	return s.store.SummarizeEvents(ctx, query.EventFilter, page)
}
