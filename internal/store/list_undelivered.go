package store

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// findUndelivered starts from the deliveries, of which an event may have several.
func (s *Store) findUndelivered(q reader, filter EventFilter, page Page) (ids []webhook.ID, _ error) {
	for {
		sources, err := s.undeliveredSources(q, filter, page)
		if err != nil {
			return nil, err
		}
		found, err := collect(q, s.merge(sources), scanID)
		ids = slices.Compact(append(ids, found...))
		if err != nil || len(found) <= page.Limit || len(ids) > page.Limit {
			return ids, err
		}
		last := ids[len(ids)-1]
		page.After = &Cursor{int64(last.Stamp), int64(last.Account)}
	}
}

func (s *Store) undeliveredSources(q reader, filter EventFilter, page Page) ([]source, error) {
	order := []string{"event", "account"}
	if filter.Account != 0 {
		order = order[:1]
	}
	inState := func(state webhook.State) source {
		return deliverySources(HistoryFilter{Account: filter.Account, State: &state, Since: filter.Since, Until: filter.Until}, order, page)[0]
	}
	sources := []source{inState(webhook.Pending), inState(webhook.Failed), inState(webhook.Skipped)}
	types, err := s.typesToRead(q, filter, sources)
	if err != nil {
		return nil, err
	}
	for i := range sources {
		sources[i].where.join(ofType("type || ''", filter.Type))
	}
	if types != nil {
		sources = nil
	}
	for _, name := range types {
		for _, by := range [...]struct{ table, index, partial string }{
			{"queue", "queue_by_type", "class > 0 AND type <> ''"}, {"deliveries", "deliveries_undelivered_by_type", "state > 1"},
		} {
			src := source{table: by.table, index: by.index, prefix: []equal{{"type", name}}, order: order, page: page}
			src.where = within("event", filter.Since, filter.Until)
			src.where.join(page.after(order...))
			if src.where.and(by.partial); filter.Account != 0 {
				src.where.and("account + 0 = ?", filter.Account)
			}
			sources = append(sources, src)
		}
	}
	for i := range sources {
		src := &sources[i]
		if src.columns = "event, account"; filter.Reference != "" {
			src.where.and("(SELECT reference FROM events WHERE id = "+src.table+".event AND account = "+src.table+".account) = ?", filter.Reference)
		}
	}
	return sources, nil
}

// typesToRead returns nil if reading through all of them costs less than going by their types.
func (s *Store) typesToRead(q reader, filter EventFilter, all []source) ([]string, error) {
	if filter.Type == "" || filter.Type == "*" {
		return nil, nil
	}
	if few, err := s.fewerThan(q, all, fewProbes); few || err != nil {
		return nil, err
	}
	types, err := s.typesOf(q, filter.Type)
	if len(types) > maxFamily {
		return nil, err
	}
	return types, err
}
