package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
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
	e.ordering_key, e.reference, e.api_version, e.occurred_at, e.test, e.channels, e.trace, e.versions, e.data`

func scanEvent(r row) (*webhook.Event, error) {
	var e webhook.Event
	var occurredAt, test int64
	var channels string
	var versions, data []byte
	err := r.Scan(&e.ID.Stamp, &e.ID.Account, &e.Account, &e.Type, &e.Priority, &e.OrderingKey, &e.Reference, &e.APIVersion, &occurredAt, &test, &channels, &e.Trace, &versions, &data)
	if e.OccurredAt, e.Test = moment(occurredAt), test != 0; channels != "" {
		e.Channels = strings.Split(channels, "\n")
	}
	if err == nil && len(versions) > 0 {
		e.Versions, err = s2.Decode(nil, versions)
	}
	if err == nil {
		e.Data, err = s2.Decode(nil, data)
	}
	return &e, err
}

var insertEvent = &bulk{statement: `INSERT INTO events (id, account, type, priority, ordering_key, reference, api_version, occurred_at, test, channels, size, trace, versions, data)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`}

func eventRow(e *webhook.Event, versions, data []byte) values {
	return values{int64(e.ID.Stamp), int64(e.ID.Account), e.Type, int64(e.Priority), e.OrderingKey, e.Reference, e.APIVersion,
		millis(e.OccurredAt), flag(e.Test), strings.Join(e.Channels, "\n"), int64(e.Size()), e.Trace, versions, data}
}

func packVersions(e *webhook.Event) []byte {
	if e.Versions == nil {
		return []byte{}
	}
	return s2.Encode(nil, e.Versions)
}

func headOf(e *webhook.Event) *eventHead {
	return &eventHead{e.ID.Stamp, e.Type, e.Size(), e.Priority, e.OrderingKey}
}

func idArgs(ids []webhook.ID) []values {
	args := make([]values, len(ids))
	for i, id := range ids {
		args[i] = values{int64(id.Stamp), int64(id.Account)}
	}
	return args
}

// Event returns an event with its data.
func (s *Store) Event(ctx context.Context, id webhook.ID) (*webhook.Event, error) {
	e, err := one(s.db.reader(ctx), stmt("SELECT "+eventColumns+" FROM events e WHERE e.id = ? AND e.account = ?", id.Stamp, id.Account), scanEvent)
	return e, orNotFound(err, "event")
}

func orNotFound(err error, thing string) error {
	if errors.Is(err, sql.ErrNoRows) {
		return webhook.NotFound(thing)
	}
	return err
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

var selectEvent = &bulk{statement: "SELECT " + eventColumns + " FROM events e WHERE e.id = ? AND e.account = ? LIMIT 1"}

// events returns those of the events that still exist, in the order given.
func (s *Store) events(q reader, ids []webhook.ID) ([]*webhook.Event, error) {
	var events []*webhook.Event
	err := q.queryEach(selectEvent, idArgs(ids), func(r row) error {
		e, err := scanEvent(r)
		events = append(events, e)
		return err
	})
	return events, err
}
