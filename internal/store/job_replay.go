package store

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// matchPageBytes bounds the data that one step of a replay of all events reads.
const matchPageBytes = 4 << 20

func (s *Store) findReplay(ctx context.Context, job *webhook.Job, endpoint webhook.ID) (work, error) {
	find := s.findUndeliveredTo
	if job.All {
		find = s.findMatches
	}
	from := job.AtEvent
	events, err := find(ctx, job, endpoint)
	if err != nil || job.AtEvent == from {
		return nil, err
	}
	return func(c *change, account *webhook.Account) (int64, error) {
		return c.replay(account, endpoint, events, job.All)
	}, nil
}

func (s *Store) findUndeliveredTo(ctx context.Context, job *webhook.Job, endpoint webhook.ID) (events []*eventHead, _ error) {
	q, page := s.db.reader(ctx), Page{Limit: stepRows - 1, Ascending: true, After: &Cursor{int64(job.AtEvent)}}
	var sources []source
	for _, state := range []webhook.State{webhook.Failed, webhook.Skipped} {
		src := source{columns: "event", table: "deliveries", index: "deliveries_by_endpoint", order: []string{"event"}, page: page}
		src.prefix, src.where = []equal{{"endpoint", endpoint.Stamp}, {"state", int64(state)}}, selectedEvents(job, "event")
		src.where.join(page.after("event"))
		sources = append(sources, src)
	}
	ids, err := collect(q, s.merge(sources), scalar[webhook.Stamp])
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	job.AtEvent = ids[len(ids)-1]
	err = q.queryEach(selectHead, eventArgs(ids, endpoint.Account), func(r row) error {
		e, err := scanHead(r)
		if webhook.TypeMatches(job.Type, e.eventType) {
			events = append(events, e)
		}
		return err
	})
	return events, err
}

// findMatches reads on through the account's events, for those that the endpoint would get now.
func (s *Store) findMatches(ctx context.Context, job *webhook.Job, endpoint webhook.ID) (matches []*eventHead, _ error) {
	account, err := s.CurrentAccount(ctx, endpoint.Account)
	if err != nil || account.Endpoint(endpoint.Stamp) == nil {
		return nil, err
	}
	filter := EventFilter{Account: account.Key, Type: job.Type, Since: job.Since, Until: job.Until, MaxBytes: matchPageBytes}
	events, err := s.ListEvents(ctx, filter, Page{Limit: stepRows, Ascending: true, After: &Cursor{int64(job.AtEvent), int64(account.Key)}})
	for _, e := range events.Items {
		if e.ID.Stamp >= job.ID.Stamp {
			break
		}
		job.AtEvent = e.ID.Stamp
		if miss, _ := account.Endpoint(endpoint.Stamp).Misses(&webhook.Subject{Event: e}); miss == "" {
			matches = append(matches, headOf(e))
		}
	}
	return matches, err
}

// countMatches is CountJob for an endpoint whose channels or filter must see each event.
func (s *Store) countMatches(ctx context.Context, job webhook.Job, endpoint webhook.ID) (total int64, _ error) {
	for {
		from := job.AtEvent
		matches, err := s.findMatches(ctx, &job, endpoint)
		if err != nil || job.AtEvent == from {
			return total, err
		}
		var args []values
		for _, e := range matches {
			args = append(args, values{int64(e.id), int64(endpoint.Stamp)})
		}
		total += int64(len(matches))
		if err := s.db.reader(ctx).queryEach(selectWaiting, args, func(row) error { total--; return nil }); err != nil {
			return total, err
		}
	}
}

// keepSuccess is for a replay that has come to nothing: what arrived before it has still arrived.
var keepSuccess = &bulk{statement: `UPDATE deliveries SET state = 1, reason = '' WHERE event = ? AND endpoint = ?
	AND EXISTS (SELECT 1 FROM attempts a WHERE a.event = deliveries.event AND a.endpoint = deliveries.endpoint AND a.status / 100 = 2 LIMIT 1 OFFSET 0)`}

// replay queues events again, at low priority and under their old numbers.
func (c *change) replay(account *webhook.Account, endpoint webhook.ID, events []*eventHead, all bool) (queued int64, err error) {
	ep := account.Endpoint(endpoint.Stamp)
	if ep == nil || ep.Status == webhook.Disabled {
		return 0, nil
	}
	// Retention may have taken an event since it was found.
	var ids []webhook.Stamp
	for _, e := range events {
		ids = append(ids, e.id)
	}
	events = nil
	c.tx.lookup(selectHead, eventArgs(ids, endpoint.Account), func(r row) error {
		e, err := scanHead(r)
		events = append(events, e)
		return err
	})
	if err := c.tx.flush(); err != nil {
		return 0, err
	}
	standings, err := c.standings(ep, events)
	if err != nil {
		return 0, err
	}
	var ended []values
	for _, e := range events {
		was, exists := standings[e.id]
		undelivered := was.state > webhook.Succeeded && was.reason != webhook.ReasonCancelled
		if exists && was.state == webhook.Pending || !all && !undelivered {
			continue
		}
		e.priority = webhook.Low
		d := c.newDelivery(ep, e, webhook.TriggerReplay)
		if d.Sequence = was.sequence; exists {
			ended = append(ended, values{int64(e.id), int64(endpoint.Stamp)})
		} else {
			d.Sequence = c.draw(endpoint.Stamp)
		}
		c.enqueue(account, ep, d)
		queued++
	}
	return queued, c.reopen(ended)
}
