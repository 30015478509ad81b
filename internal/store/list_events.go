package store

import (
	"cmp"
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Variables, so that tests reach every plan with few rows.
var (
	// fewEvents is how many index entries are cheap to read through.
	fewEvents = 20_000
	// fewProbes is how many events are cheap to look up one by one.
	fewProbes = 3000
	// maxFamily is how many types of a family are read each through its own index range.
	maxFamily = 64
)

// EventFilter picks events. Zero fields pick all. Tests are never listed.
type EventFilter struct {
	Account      webhook.AccountKey
	Type         string // exact, or a family such as "order.*"
	Reference    string
	Since, Until time.Time
	Undelivered  bool // a delivery is pending, failed or skipped
	// MaxBytes ends a page of large events early. Zero is MaxPageBytes.
	MaxBytes int
}

// ListEvents returns a page of events with their data.
func (s *Store) ListEvents(ctx context.Context, filter EventFilter, page Page) (result List[*webhook.Event], _ error) {
	q := s.db.reader(ctx)
	ids, err := s.findEvents(q, filter, page)
	if err != nil {
		return result, err
	}
	more := len(ids) > page.Limit
	ids = ids[:min(len(ids), page.Limit)]

	// The page is cut before any data is read.
	room, fit := cmp.Or(filter.MaxBytes, MaxPageBytes), 0
	err = q.queryEach(selectSize, idArgs(ids), func(r row) error {
		size, err := scalar[int](r)
		if room > 0 {
			room, fit = room-size, fit+1
		}
		return err
	})
	if err != nil {
		return result, err
	}
	if room <= 0 && fit < len(ids) {
		ids, more = ids[:fit], true
	}
	if more {
		last := ids[len(ids)-1]
		result.Next = &Cursor{int64(last.Stamp), int64(last.Account)}
	}
	result.Items, err = s.events(q, ids)
	return result, err
}

var selectSize = &bulk{statement: "SELECT size FROM events WHERE id = ? AND account = ? LIMIT 1"}

// findEvents reads through whichever index has least to pass over. Each index
// more would slow publishing, so there is none for the filters' combinations.
func (s *Store) findEvents(q reader, filter EventFilter, page Page) ([]webhook.ID, error) {
	sources, err := s.eventSources(q, filter, page)
	if err != nil || len(sources) == 0 {
		return nil, err
	}
	if filter.Undelivered {
		few := false
		if filter.Type != "" || filter.Reference != "" {
			if few, err = s.fewerThan(q, sources, fewProbes); err != nil {
				return nil, err
			}
		}
		if !few {
			return s.findUndelivered(q, filter, page)
		}
		for i := range sources {
			sources[i].where.and(`(EXISTS (SELECT 1 FROM queue WHERE event = events.id AND account = events.account AND class > 0 LIMIT 1 OFFSET 0)
				OR EXISTS (SELECT 1 FROM deliveries WHERE event = events.id AND account = events.account AND state + 0 > 1 LIMIT 1 OFFSET 0))`)
		}
	}
	return collect(q, s.merge(sources), scanID)
}

func (s *Store) eventSources(q reader, filter EventFilter, page Page) ([]source, error) {
	through := func(index string, key ...equal) source {
		src := source{columns: "id, account", table: "events", index: index, prefix: key, order: []string{"id", "account"}, page: page}
		src.where = within("id", filter.Since, filter.Until)
		src.where.join(page.after(src.order...))
		src.where.and("test = 0")
		if filter.Account != 0 && index != "events_by_account" {
			src.where.and("account + 0 = ?", filter.Account)
		}
		return src
	}
	src := through("")
	switch {
	case filter.Reference != "":
		src = through("events_by_reference", equal{"reference", filter.Reference})
		src.where.and("reference <> ''")
	case filter.Account != 0:
		src = through("events_by_account", equal{"account", filter.Account})
		src.order = []string{"id"}
	}
	if filter.Type == "" || filter.Type == "*" {
		return []source{src}, nil
	}
	var err error
	few := false
	if src.index != "" {
		if few, err = s.fewerThan(q, []source{src}, fewEvents); err != nil {
			return nil, err
		}
	}
	var types []string
	var last webhook.Stamp
	if !few && filter.Reference == "" {
		if last, err = lastEvent(q, filter.Account); err != nil {
			return nil, err
		}
		if types, err = s.typesOf(q, filter.Type); err != nil || len(types) == 0 {
			return nil, err
		}
	}
	if types == nil || len(types) > maxFamily {
		src.where.join(ofType("type || ''", filter.Type))
		return []source{src}, nil
	}
	var sources []source
	for _, name := range types {
		src := through("events_by_type", equal{"type", name})
		if filter.Account != 0 {
			// An event of a type that is newer than the list of types must not be passed over.
			src.where.and("id <= ?", last)
		}
		sources = append(sources, src)
	}
	return sources, nil
}

// fewerThan reports whether sources have fewer than limit rows between them.
func (s *Store) fewerThan(q reader, sources []source, limit int) (bool, error) {
	left := limit
	for _, src := range sources {
		src.page.Limit = left
		c := stmt("SELECT count(*) FROM (")
		c.join(s.db.top(src))
		c.add(") counted")
		n, err := one(q, c, scalar[int])
		if left -= n; err != nil || left <= 0 {
			return false, err
		}
	}
	return true, nil
}

// typesOf returns the stored types that fit a pattern, up to one more than maxFamily.
func (s *Store) typesOf(q reader, pattern string) (types []string, _ error) {
	prefix, isFamily := webhook.Family(pattern)
	if !isFamily {
		return []string{pattern}, nil
	}
	for after := prefix; len(types) <= maxFamily; {
		next, err := collect(q, stmt("SELECT type FROM events WHERE type > ? AND test = 0 ORDER BY type LIMIT 1", after), scalar[string])
		if err != nil || len(next) == 0 || !webhook.TypeMatches(pattern, next[0]) {
			return types, err
		}
		types, after = append(types, next[0]), next[0]
	}
	return types, nil
}

// LastEvent returns the stamp below which an account will get no more events.
func (s *Store) LastEvent(ctx context.Context, account webhook.AccountKey) (webhook.Stamp, error) {
	return lastEvent(s.db.reader(ctx), account)
}

func lastEvent(q reader, account webhook.AccountKey) (webhook.Stamp, error) {
	return one(q, stmt("SELECT coalesce((SELECT last_event FROM accounts WHERE id = ?), 0)", account), scalar[webhook.Stamp])
}
