package manage

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Routed says what became of an event at one endpoint.
type Routed struct {
	Endpoint webhook.ID
	URL      string    // masked; empty for an endpoint that has been deleted
	Delivery *Delivery // nil if it did not match
	Miss     webhook.Miss
	Detail   string
}

// Routing explains an event for each of its account's endpoints, by the
// settings that they had when it was published.
func (s *Session) Routing(ctx context.Context, eventID string) (routed []Routed, _ error) {
	event, err := s.Event(ctx, eventID)
	if err != nil || event.Test {
		return nil, err
	}
	deliveries, err := s.Deliveries(ctx, HistoryQuery{Event: eventID}, store.Page{Limit: 2 * webhook.MaxEndpoints, Ascending: true})
	if err != nil {
		return nil, err
	}
	account, err := s.store.CurrentAccount(ctx, event.ID.Account)
	if err != nil {
		return nil, err
	}
	then, err := s.store.SettingsAt(ctx, account, event.ID.Stamp)
	if err != nil {
		return nil, err
	}
	byEndpoint, subject := map[webhook.ID]*Delivery{}, &webhook.Subject{Event: event}
	for _, d := range deliveries.Items {
		if byEndpoint[d.Endpoint] = &d; account.Endpoint(d.Endpoint.Stamp) == nil {
			routed = append(routed, Routed{Endpoint: d.Endpoint, Delivery: &d})
		}
	}
	for _, ep := range account.Endpoints() {
		r := Routed{Endpoint: ep.ID, URL: webhook.MaskedURL(ep.Target), Delivery: byEndpoint[ep.ID]}
		switch was := then[ep.ID.Stamp]; {
		case r.Delivery != nil:
		case was == nil:
			r.Miss, r.Detail = webhook.MissLater, "the endpoint was created after the event"
		default:
			r.Miss, r.Detail = was.Misses(subject)
		}
		routed = append(routed, r)
	}
	return routed, nil
}
