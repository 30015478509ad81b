package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// MaxPageBytes cuts short a page of large payloads.
const MaxPageBytes = 16 << 20

// eventHead is what the queue needs to know of an event.
type eventHead struct {
	id          webhook.Stamp
	eventType   string
	size        int
	priority    webhook.Priority
	orderingKey string
}

const headColumns = "e.id, e.type, e.size, e.priority, e.ordering_key"

func scanHead(r row) (*eventHead, error) {
	var e eventHead
	return &e, r.Scan(&e.id, &e.eventType, &e.size, &e.priority, &e.orderingKey)
}

const eventColumns = `e.id, e.account, (SELECT name FROM accounts WHERE id = e.account), e.type, e.priority,
	e.ordering_key, e.reference, e.api_version, e.occurred_at`

// eventRow scans eventColumns, and the data after them.
type eventRow struct {
	event      webhook.Event
	occurredAt int64
	packed     []byte
}

func (r *eventRow) fields() []any {
	e := &r.event
	return []any{&e.ID.Stamp, &e.ID.Account, &e.Account, &e.Type, &e.Priority, &e.OrderingKey, &e.Reference, &e.APIVersion, &r.occurredAt, &r.packed}
}

func (r *eventRow) unpack() (*webhook.Event, error) {
	e := r.event
	var err error
	e.OccurredAt = moment(r.occurredAt)
	e.Data, err = s2.Decode(nil, r.packed)
	return &e, err
}

func scanEvent(r row) (*webhook.Event, error) {
	var scanned eventRow
	if err := r.Scan(scanned.fields()...); err != nil {
		return nil, err
	}
	return scanned.unpack()
}

// Event returns an event with its data.
func (s *Store) Event(ctx context.Context, id webhook.ID) (*webhook.Event, error) {
	e, err := one(s.db.reader(ctx), stmt("SELECT "+eventColumns+", e.data FROM events e WHERE e.id = ? AND e.account = ?", id.Stamp, id.Account), scanEvent)
	return e, orNotFound(err, "event")
}

func orNotFound(err error, thing string) error {
	if errors.Is(err, sql.ErrNoRows) {
		return webhook.NotFound(thing)
	}
	return err
}

// EventFilter picks events. Zero fields pick all.
type EventFilter struct {
	Account      webhook.AccountKey
	Type         string
	Reference    string
	Since, Until time.Time
}

// within returns the condition that a stamp lies in [since, until).
func within(column string, since, until time.Time) (c clause) {
	// Stamps count whole milliseconds, so a bound between two rounds up.
	const roundUp = time.Millisecond - 1
	if !since.IsZero() {
		c.and(column+" >= ?", webhook.StampAt(since.Add(roundUp)))
	}
	if !until.IsZero() {
		c.and(column+" < ?", webhook.StampAt(until.Add(roundUp)))
	}
	return c
}

// ofType returns the condition for an exact type or a family such as "order.*".
func ofType(column, pattern string) (c clause) {
	switch family, isFamily := webhook.Family(pattern); {
	case isFamily:
		c.and("substr("+column+", 1, ?) = ?", len(family), family)
	case pattern != "":
		c.and(column+" = ?", pattern)
	}
	return c
}

// ListEvents returns a page of events with their data.
func (s *Store) ListEvents(ctx context.Context, filter EventFilter, page Page) (List[*webhook.Event], error) {
	src := source{columns: "id, account, size", table: "events", order: []string{"id", "account"}, page: page}
	switch {
	case filter.Reference != "":
		src.index, src.prefix = "events_by_reference", []equal{{"reference", filter.Reference}}
		src.where.and("reference <> ''")
		if filter.Account != 0 {
			src.where.and("account = ?", filter.Account)
		}
	case filter.Account != 0:
		src.index, src.prefix = "events_by_account", []equal{{"account", filter.Account}}
	}
	src.where.join(ofType("type", filter.Type))
	src.where.join(within("id", filter.Since, filter.Until))
	src.where.join(page.after(src.order...))

	// The page is cut before any data is read.
	q, bytes := s.db.reader(ctx), 0
	ids, err := list(q, s.db.top(src), page, func(r row) (id webhook.ID, at Cursor, err error) {
		var size int
		if err = r.Scan(&id.Stamp, &id.Account, &size); bytes >= MaxPageBytes {
			err = errPageFull
		}
		bytes += size
		return id, Cursor{int64(id.Stamp), int64(id.Account)}, err
	})
	if err != nil {
		return List[*webhook.Event]{}, err
	}
	events, err := s.events(q, ids.Items)
	return List[*webhook.Event]{events, ids.Next}, err
}

var selectEvent = &bulk{statement: "SELECT " + eventColumns + ", e.data FROM events e WHERE e.id = ? AND e.account = ? LIMIT 1"}

// events returns those of the events that still exist, in the order given.
func (s *Store) events(q reader, ids []webhook.ID) ([]*webhook.Event, error) {
	args := make([]values, len(ids))
	for i, id := range ids {
		args[i] = values{int64(id.Stamp), int64(id.Account)}
	}
	var events []*webhook.Event
	err := q.queryEach(selectEvent, args, func(r row) error {
		e, err := scanEvent(r)
		events = append(events, e)
		return err
	})
	return events, err
}

// ForgetIdempotencyKeys removes some keys that are past their window, and
// reports whether more may be left.
func (s *Store) ForgetIdempotencyKeys(ctx context.Context, now time.Time) (more bool, err error) {
	oldest := webhook.StampAt(now.Add(-webhook.IdempotencyWindow))
	args, err := collect(s.db.reader(ctx), stmt("SELECT account, key, event FROM idempotency_keys WHERE event < ? ORDER BY event LIMIT ?", oldest, stepRows),
		func(r row) (values, error) {
			var account, event int64
			var key string
			err := r.Scan(&account, &key, &event)
			return values{account, key, event}, err
		})
	if err != nil || len(args) == 0 {
		return false, err
	}
	return true, s.write(ctx, func(c *change) error {
		c.tx.apply(deleteIdempotency, args, nil)
		return nil
	})
}

var deleteIdempotency = &bulk{statement: "DELETE FROM idempotency_keys WHERE account = ? AND key = ? AND event = ?"}
