package store

import (
	"context"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// HistoryFilter picks deliveries or attempts. Zero fields pick all.
type HistoryFilter struct {
	// Account must be set if Event or Endpoint is.
	Account      webhook.AccountKey
	Event        webhook.Stamp
	Endpoint     webhook.Stamp
	State        *webhook.State // this and the rest are of deliveries only
	Type         string
	Since, Until time.Time
}

// narrow makes src read byEvent or byEndpoint, whichever the filter calls for.
func (f HistoryFilter) narrow(src source, byEvent, byEndpoint string) source {
	if f.Account != 0 {
		src.where.and("account = ?", f.Account)
	}
	if f.Event == 0 {
		src.ownedBy(byEndpoint, f.Account, f.Endpoint)
	} else {
		src.index, src.prefix = byEvent, []equal{{"event", f.Event}}
		if f.Endpoint != 0 {
			src.prefix = append(src.prefix, equal{"endpoint", f.Endpoint})
		}
	}
	src.where.join(within("event", f.Since, f.Until))
	src.where.join(src.page.after(src.order...))
	return src
}

// DeliveryRecord is a delivery as lists show it.
type DeliveryRecord struct {
	webhook.Position // its class and due time are set while it is pending
	Endpoint         webhook.ID
	Account          string
	Type             string
	Sequence         int64
	State            webhook.State
	Reason           webhook.Reason
	Attempts         int
	LastAttempt      webhook.Stamp
	LastStatus       int
	LastError        string
}

// typeSearch is how many deliveries one page looks through for a type, which has no index here.
const typeSearch = 1000

// ListDeliveries returns a page of deliveries, in the order of their events.
// It is one statement, so a delivery that ends meanwhile is seen exactly once.
func (s *Store) ListDeliveries(ctx context.Context, filter HistoryFilter, page Page) (List[DeliveryRecord], error) {
	order, wanted := []string{"event", "endpoint"}, page.Limit
	if filter.Type != "" {
		page.Limit = max(wanted, typeSearch)
	}
	c := stmt(`SELECT d.event, d.endpoint, d.account, d.sequence, d.state, d.reason, d.class, d.due, d.status,
		(SELECT name FROM accounts WHERE id = d.account),
		coalesce((SELECT type FROM events WHERE id = d.event AND account = d.account), '')
		FROM (`)
	c.join(s.merge(deliverySources(filter, order, page)))
	c.add(") d")
	c.join(page.orderBy(order...))
	q := s.db.reader(ctx)
	found, err := list(q, c, page, func(r row) (d DeliveryRecord, at Cursor, err error) {
		err = r.Scan(&d.Event, &d.Endpoint.Stamp, &d.Endpoint.Account, &d.Sequence, &d.State, &d.Reason, &d.Class, &d.Due, &d.LastStatus, &d.Account, &d.Type)
		if d.LastStatus != 0 {
			d.Attempts, d.LastAttempt = 1, d.Event
		}
		return d, Cursor{int64(d.Event), int64(d.Endpoint.Stamp)}, err
	})
	if err != nil {
		return found, err
	}
	if found.Items = slices.DeleteFunc(found.Items, func(d DeliveryRecord) bool { return !webhook.TypeMatches(filter.Type, d.Type) }); len(found.Items) > wanted {
		found.Items = found.Items[:wanted]
		found.Next = &Cursor{int64(found.Items[wanted-1].Event), int64(found.Items[wanted-1].Endpoint.Stamp)}
	}
	return found, addAttempts(q, found.Items)
}

func deliverySources(filter HistoryFilter, order []string, page Page) (sources []source) {
	wants := func(state webhook.State) bool { return filter.State == nil || *filter.State == state }
	if wants(webhook.Pending) {
		queued := source{columns: "event, endpoint, account, sequence, 0 AS state, '' AS reason, class, due, 0 AS status", table: "queue", order: order, page: page}
		queued.where.and("class > 0")
		sources = append(sources, filter.narrow(queued, "", "queue_by_endpoint"))
	}
	for _, state := range []webhook.State{webhook.Succeeded, webhook.Failed, webhook.Skipped} {
		if !wants(state) {
			continue
		}
		ended := source{columns: "event, endpoint, account, sequence, state, reason, 0 AS class, 0 AS due, status", table: "deliveries", order: order, page: page}
		ended = filter.narrow(ended, "", "deliveries_by_endpoint")
		switch {
		case ended.index != "":
			ended.prefix = append(ended.prefix, equal{"state", int64(state)})
		case filter.Event == 0 && state != webhook.Succeeded:
			ended.index, ended.prefix = "deliveries_undelivered", []equal{{"state", int64(state)}}
			ended.where.and("state > 1")
		default:
			ended.where.and("state + 0 = ?", int64(state)) // a filter, not a reason to pick another index
		}
		sources = append(sources, ended)
	}
	return sources
}

var selectTried = &bulk{statement: "SELECT event, endpoint, id, status, error FROM attempts WHERE event = ? AND endpoint = ? LIMIT 10000"}

// addAttempts derives each delivery's count and last result from its attempts.
func addAttempts(q reader, deliveries []DeliveryRecord) error {
	args := make([]values, len(deliveries))
	byKey := map[[2]webhook.Stamp]*DeliveryRecord{}
	counted := map[*DeliveryRecord]bool{} // the attempt in its own row
	for i := range deliveries {
		d := &deliveries[i]
		counted[d] = d.Attempts > 0
		args[i], byKey[[2]webhook.Stamp{d.Event, d.Endpoint.Stamp}] = values{int64(d.Event), int64(d.Endpoint.Stamp)}, d
	}
	return q.queryEach(selectTried, args, func(r row) error {
		var a webhook.Attempt
		if err := r.Scan(&a.Event, &a.Endpoint, &a.ID.Stamp, &a.Status, &a.Error); err != nil {
			return err
		}
		d := byKey[[2]webhook.Stamp{a.Event, a.Endpoint}]
		if counted[d] && a.ID.Stamp == a.Event {
			return nil // it has moved out of that row since the row was read
		}
		if d.Attempts++; a.ID.Stamp > d.LastAttempt {
			d.LastAttempt, d.LastStatus, d.LastError = a.ID.Stamp, a.Status, a.Error
		}
		return nil
	})
}
