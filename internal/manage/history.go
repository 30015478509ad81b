package manage

import (
	"context"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Event returns an event with its data.
func (s *Session) Event(ctx context.Context, text string) (*webhook.Event, error) {
	id, err := s.id(Read, webhook.KindEvent, text)
	if err != nil {
		return nil, err
	}
	return s.store.Event(ctx, id)
}

// Resend sends an event again now: to one endpoint, or else to all that have a
// delivery of it. It returns those endpoints.
func (s *Session) Resend(ctx context.Context, eventID, endpointID string) (endpoints []webhook.ID, err error) {
	event, err := s.id(Manage, webhook.KindEvent, eventID)
	if err != nil {
		return nil, err
	}
	endpoint, err := s.filterID(Manage, &scope{key: event.Account}, webhook.KindEndpoint, endpointID)
	if err != nil {
		return nil, err
	}
	if err := s.spendSend(); err != nil {
		return nil, err
	}
	resend := func(to webhook.ID) error {
		return s.store.Resend(s.audited(ctx, "event.resent", webhook.KindEvent, &event, "to "+webhook.KindEndpoint.Format(to)), event, to)
	}
	if endpoint != 0 {
		id := webhook.ID{Stamp: endpoint, Account: event.Account}
		return []webhook.ID{id}, resend(id)
	}
	if _, err := s.store.Event(ctx, event); err != nil {
		return nil, err
	}
	deliveries, err := s.store.ListDeliveries(ctx, store.HistoryFilter{Account: event.Account, Event: event.Stamp}, store.Page{Limit: webhook.MaxEndpoints, Ascending: true})
	if err != nil {
		return nil, err
	}
	for _, d := range deliveries.Items {
		if err := resend(d.Endpoint); err == nil {
			endpoints = append(endpoints, d.Endpoint)
		} else if !webhook.HasCode(err, webhook.CodeNotFound) {
			return nil, err
		}
	}
	return endpoints, nil
}

// HistoryQuery picks deliveries or attempts. Empty fields pick all.
type HistoryQuery struct {
	Account, Event, Endpoint string
	// MaxBody, if set, cuts the body of each attempt's request, so that a page of large events holds as many as any other.
	MaxBody int
	// The rest are for deliveries. With a Type, a page may be short and yet not the last.
	State, Type  string
	Since, Until time.Time
}

func (s *Session) historyFilter(query HistoryQuery) (filter store.HistoryFilter, err error) {
	in, err := s.account(Read, query.Account)
	if err != nil {
		return filter, err
	}
	if filter.Event, err = s.filterID(Read, &in, webhook.KindEvent, query.Event); err != nil {
		return filter, err
	}
	if filter.Endpoint, err = s.filterID(Read, &in, webhook.KindEndpoint, query.Endpoint); err != nil {
		return filter, err
	}
	filter.Type, filter.Since, filter.Until = query.Type, query.Since, query.Until
	if filter.Account = in.key; query.State != "" {
		filter.State = new(webhook.State)
		*filter.State, err = webhook.ParseState(query.State)
	}
	return filter, err
}

// Delivery is a delivery with, if it is pending, what it waits for in Reason.
type Delivery struct {
	store.DeliveryRecord
	NextAttempt time.Time // zero if that is not known
}

// Deliveries lists deliveries.
func (s *Session) Deliveries(ctx context.Context, query HistoryQuery, page store.Page) (result store.List[Delivery], _ error) {
	filter, err := s.historyFilter(query)
	if err != nil {
		return result, err
	}
	records, err := s.store.ListDeliveries(ctx, filter, page)
	if err != nil {
		return result, err
	}
	paused, err := s.store.Paused(ctx)
	if err != nil {
		return result, err
	}
	type running struct {
		route  webhook.Route
		status lane.Status
	}
	lanes, now := map[webhook.ID]*running{}, time.Now()
	for _, record := range records.Items {
		d := Delivery{DeliveryRecord: record}
		if d.State == webhook.Pending {
			l := lanes[d.Endpoint]
			if l == nil {
				l = &running{}
				if l.route, err = s.store.Route(ctx, d.Endpoint); err == nil {
					l.status, err = s.service.Cluster.LaneStatus(ctx, l.route.Endpoint)
				}
				if err != nil && !webhook.HasCode(err, webhook.CodeNotFound) {
					return result, err
				}
				lanes[d.Endpoint] = l
			}
			d.Reason, d.NextAttempt = l.status.Waits(now, d.Position, l.route, paused)
		}
		result.Items = append(result.Items, d)
	}
	result.Next = records.Next
	return result, nil
}

// Attempt is an attempt with what was sent.
type Attempt struct {
	*webhook.Attempt
	Account string
	Request send.Request
}

func (a Attempt) size() int { return len(a.Request.Body) + len(a.Body) }

// Attempts lists attempts.
func (s *Session) Attempts(ctx context.Context, query HistoryQuery, page store.Page) (store.List[Attempt], error) {
	filter, err := s.historyFilter(query)
	if err != nil {
		return store.List[Attempt]{}, err
	}
	return readPage(ctx, s, Attempt.size, func(maxBytes int) (store.List[Attempt], error) {
		return s.attempts(ctx, filter, page, query.MaxBody, maxBytes)
	})
}

// attempts makes what was sent again from the event and the settings of the time, which saves storing it.
func (s *Session) attempts(ctx context.Context, filter store.HistoryFilter, page store.Page, maxBody, maxBytes int) (result store.List[Attempt], _ error) {
	records, err := s.store.ListAttempts(ctx, filter, page)
	if err != nil {
		return result, err
	}
	type revision struct {
		endpoint webhook.Stamp
		version  int64
	}
	revisions, bytes := map[revision]*webhook.Endpoint{}, 0
	var event *webhook.Event // the attempts of a fan-out share it
	for i, a := range records.Items {
		if id := (webhook.ID{Stamp: a.Event, Account: a.ID.Account}); event == nil || event.ID != id {
			if event, err = s.store.Event(ctx, id); webhook.HasCode(err, webhook.CodeNotFound) {
				event = nil
				continue // retention has just taken it
			} else if err != nil {
				return result, err
			}
		}
		key := revision{a.Endpoint, a.Revision}
		if revisions[key] == nil {
			if revisions[key], err = s.store.Revision(ctx, webhook.ID{Stamp: a.Endpoint, Account: a.ID.Account}, a.Revision); err != nil {
				return result, err
			}
		}
		message := send.Message{Endpoint: revisions[key], Event: event, Sequence: a.Sequence, At: a.SentAt()}
		attempt := Attempt{a, event.Account, s.service.Sender.Describe(message, a.Signature)}
		if maxBody > 0 && len(attempt.Request.Body) > maxBody {
			attempt.Request.Body = slices.Clone(attempt.Request.Body[:maxBody])
		}
		result.Items = append(result.Items, attempt)
		if bytes += attempt.size(); bytes >= maxBytes && i+1 < len(records.Items) {
			records.Next = &store.Cursor{int64(a.ID.Stamp), int64(a.Endpoint)}
			break
		}
	}
	result.Next = records.Next
	return result, nil
}
