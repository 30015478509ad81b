package store

import (
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// EventTypes returns the catalog.
func (s *Store) EventTypes(ctx context.Context) ([]*webhook.EventType, error) {
	return collect(s.db.reader(ctx), stmt("SELECT document FROM event_types"), func(r row) (*webhook.EventType, error) {
		var t webhook.EventType
		document, err := scalar[[]byte](r)
		if err == nil {
			err = json.Unmarshal(document, &t)
		}
		return &t, err
	})
}

var upsertType = &bulk{statement: "INSERT INTO event_types (name, document) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET document = excluded.document"}

// PutEventTypes adds or replaces types.
func (s *Store) PutEventTypes(ctx context.Context, types []*webhook.EventType) error {
	args := make([]values, len(types))
	for i, t := range types {
		document, err := json.Marshal(t)
		if err != nil {
			return err
		}
		args[i] = values{t.Name, document}
	}
	return s.write(ctx, func(c *change) error {
		c.catalogChanged = true
		c.tx.apply(upsertType, args, nil)
		return nil
	})
}

// DeleteEventType removes a type, and its count of misfits.
func (s *Store) DeleteEventType(ctx context.Context, name string) error {
	return s.write(ctx, func(c *change) error {
		c.catalogChanged = true
		_, err := c.tx.exec("DELETE FROM event_types WHERE name = ?", name)
		if err == nil {
			_, err = c.tx.exec("DELETE FROM misfits WHERE type = ?", name)
		}
		return err
	})
}

// Misfits counts the events of a type that were stored though they did not fit its schema.
type Misfits struct {
	Count     int64
	LastEvent webhook.ID
	LastError string
}

var upsertMisfits = &bulk{statement: `INSERT INTO misfits (type, count, event, account, error) VALUES (?, ?, ?, ?, ?)
	ON CONFLICT (type) DO UPDATE SET count = misfits.count + excluded.count, event = excluded.event, account = excluded.account, error = excluded.error`}

func (c *change) countMisfits(publications []*Publication) {
	byType := map[string]Misfits{}
	for _, p := range publications {
		if p.Warning != "" && p.Err == nil && !p.Receipt.Repeated {
			byType[p.Event.Type] = Misfits{byType[p.Event.Type].Count + 1, p.Event.ID, p.Warning}
		}
	}
	var args []values
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		m := byType[name]
		args = append(args, values{name, m.Count, int64(m.LastEvent.Stamp), int64(m.LastEvent.Account), m.LastError})
	}
	c.tx.apply(upsertMisfits, args, nil)
}

// Misfits returns the counts, by type.
func (s *Store) Misfits(ctx context.Context) (map[string]Misfits, error) {
	byType := map[string]Misfits{}
	return byType, s.db.reader(ctx).query("SELECT type, count, event, account, error FROM misfits", func(r row) error {
		var name string
		var m Misfits
		err := r.Scan(&name, &m.Count, &m.LastEvent.Stamp, &m.LastEvent.Account, &m.LastError)
		byType[name] = m
		return err
	})
}
