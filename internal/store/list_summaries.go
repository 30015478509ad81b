package store

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// EventSummary is an event without its data, with its deliveries counted by state.
type EventSummary struct {
	ID              webhook.ID
	Type, Reference string
	Deliveries      [webhook.Skipped + 1]int
}

var selectSummary = &bulk{statement: `SELECT id, account, type, reference,
	(SELECT count(*) FROM queue WHERE event = e.id AND account = e.account AND class > 0),
	(SELECT count(*) FROM deliveries WHERE event = e.id AND account = e.account AND state + 0 = 1),
	(SELECT count(*) FROM deliveries WHERE event = e.id AND account = e.account AND state + 0 = 2),
	(SELECT count(*) FROM deliveries WHERE event = e.id AND account = e.account AND state + 0 = 3)
	FROM events e WHERE id = ? AND account = ? LIMIT 1`}

// SummarizeEvents is ListEvents without reading any data.
func (s *Store) SummarizeEvents(ctx context.Context, filter EventFilter, page Page) (result List[EventSummary], _ error) {
	q := s.db.reader(ctx)
	ids, err := s.findEvents(q, filter, page)
	if err != nil {
		return result, err
	}
	if len(ids) > page.Limit {
		ids = ids[:page.Limit]
		result.Next = &Cursor{int64(ids[page.Limit-1].Stamp), int64(ids[page.Limit-1].Account)}
	}
	err = q.queryEach(selectSummary, idArgs(ids), func(r row) error {
		var e EventSummary
		err := r.Scan(&e.ID.Stamp, &e.ID.Account, &e.Type, &e.Reference, &e.Deliveries[0], &e.Deliveries[1], &e.Deliveries[2], &e.Deliveries[3])
		result.Items = append(result.Items, e)
		return err
	})
	return result, err
}
