package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Most deliveries succeed at their first attempt, straight after the commit.
// That attempt takes its event's stamp and is kept in the delivery's own row,
// which spares the busiest path a row and three index entries.
const (
	atOnceLag  = 50 * time.Millisecond
	atOnceBody = 256

	attemptColumns = "id, endpoint, event, account, revision, sequence, origin, status, lag, micros, error, signature, location, body"
	atOnceColumns  = "event AS id, endpoint, event, account, revision, sequence, 'first' AS origin, status, lag, micros, '' AS error, signature, substr(body, 1, 0) AS location, body"
)

var (
	insertAttempt = &bulk{statement: "INSERT INTO attempts (" + attemptColumns + ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"}
	insertAtOnce  = &bulk{statement: `INSERT INTO deliveries (event, endpoint, account, sequence, state, reason, status, revision, lag, micros, signature, body)
		VALUES (?, ?, ?, ?, 1, '', ?, ?, ?, ?, ?, ?)`}
	selectAtOnce = &bulk{statement: "SELECT " + atOnceColumns + " FROM deliveries WHERE event = ? AND endpoint = ? AND status > 0 LIMIT 1"}
)

func sinceEvent(a *webhook.Attempt) time.Duration { return a.SentAt().Sub(a.Event.Time()) }

// arrivedAtOnce looks at TriedAt because a failure at a URL that was then replaced is followed by another first attempt.
func arrivedAtOnce(o *webhook.Outcome) bool {
	a := o.Attempt
	return a.Trigger == webhook.TriggerFirst && o.Delivery.TriedAt == 0 &&
		a.Verdict == webhook.Accepted && a.Status != 0 && len(a.Body) <= atOnceBody && sinceEvent(a).Abs() <= atOnceLag
}

func atOnceRow(a *webhook.Attempt) values {
	return values{int64(a.Event), int64(a.Endpoint), int64(a.ID.Account), a.Sequence, int64(a.Status), a.Revision,
		sinceEvent(a).Milliseconds(), a.Duration.Microseconds(), a.Signature, blob(a.Body)}
}

func attemptRow(a *webhook.Attempt, atOnce bool) values {
	id, lag := a.ID.Stamp, a.Lag
	if atOnce {
		id, lag = a.Event, sinceEvent(a)
	}
	return values{int64(id), int64(a.Endpoint), int64(a.Event), int64(a.ID.Account), a.Revision, a.Sequence, string(a.Trigger), int64(a.Status),
		lag.Milliseconds(), a.Duration.Microseconds(), a.Error, a.Signature, blob([]byte(a.Location)), blob(a.Body)}
}

func scanAttempt(r row) (*webhook.Attempt, error) {
	var a webhook.Attempt
	var lag, micros int64
	var location []byte
	err := r.Scan(&a.ID.Stamp, &a.Endpoint, &a.Event, &a.ID.Account, &a.Revision, &a.Sequence, &a.Trigger, &a.Status, &lag, &micros,
		&a.Error, &a.Signature, &location, &a.Body)
	a.Lag, a.Duration, a.Location = time.Duration(lag)*time.Millisecond, time.Duration(micros)*time.Microsecond, string(location)
	return &a, err
}

// reopen removes the rows of ended deliveries, and keeps the attempts that they held.
func (c *change) reopen(deliveries []values) error {
	var held []values
	c.tx.lookup(selectAtOnce, deliveries, func(r row) error {
		a, err := scanAttempt(r)
		held = append(held, attemptRow(a, true))
		return err
	})
	err := c.tx.flush()
	c.tx.apply(insertAttempt, held, nil)
	c.tx.apply(deleteEnded, deliveries, nil)
	return err
}

// ListAttempts returns a page of attempts. It reads them in one statement, so
// one that a replay moves out of its delivery's row meanwhile is seen exactly once.
func (s *Store) ListAttempts(ctx context.Context, filter HistoryFilter, page Page) (List[*webhook.Attempt], error) {
	q := s.db.reader(ctx)
	own := source{columns: "id, endpoint", table: "attempts", index: "attempts_by_id", order: []string{"id", "endpoint"}, page: page}
	own = filter.narrow(own, "attempts_by_event", "attempts_by_endpoint")
	places, err := collect(q, s.db.top(own), func(r row) (at Cursor, err error) {
		err = r.Scan(&at[0], &at[1])
		return at, err
	})
	if err != nil {
		return List[*webhook.Attempt]{}, err
	}
	own.columns = attemptColumns

	held := filter.narrow(source{columns: atOnceColumns, table: "deliveries", order: []string{"event", "endpoint"}, page: page}, "", "deliveries_by_endpoint")
	if held.where.and("status > 0"); held.index != "" {
		held.prefix = append(held.prefix, equal{"state", int64(webhook.Succeeded)})
	}
	// Past a full page of the others, none can make this page.
	if len(places) > page.Limit {
		held.where.join(Page{Ascending: !page.Ascending, After: &places[page.Limit]}.after(held.order...))
	}
	return list(q, s.merge([]source{own, held}), page, func(r row) (*webhook.Attempt, Cursor, error) {
		a, err := scanAttempt(r)
		return a, Cursor{int64(a.ID.Stamp), int64(a.Endpoint)}, err
	})
}
