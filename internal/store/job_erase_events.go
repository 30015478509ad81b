package store

import (
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// eventsPerStep is less than stepRows, since an event may be megabytes.
const eventsPerStep = 100

func eventsIn(index, condition string) stage {
	return func(e erasure) (work, error) {
		src := e.below("id, account", "events", index, e.AtEvent)
		src.where.and(condition)
		return e.events(src)
	}
}

// operatorNotices finds the events that told of an endpoint, which have its id as their reference.
func (e erasure) operatorNotices() (work, error) {
	reference := webhook.KindEndpoint.Format(webhook.ID{Stamp: e.AtEndpoint, Account: e.ID.Account})
	src := source{columns: "id, account", table: "events", index: "events_by_reference", prefix: []equal{{"reference", reference}}, order: []string{"id"}}
	src.where.and("reference <> '' AND account + 0 = ?", e.store.AccountKey(webhook.OperatorAccount))
	return e.events(src)
}

// rejectedRecords finds the records that a source has set aside, which name their account only in their data.
func (e erasure) rejectedRecords() (work, error) {
	src := source{columns: "id, account", table: "events", index: "events_by_type", prefix: []equal{{"type", "source.record_rejected"}}, order: []string{"id"}}
	src.where.and("test = 0 AND id > ? AND id < ? AND account + 0 = ?", e.AtEvent, e.ID.Stamp, e.store.AccountKey(webhook.OperatorAccount))
	ids, err := e.nextEvents(src)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	records, err := e.store.events(e.q, ids)
	if err != nil {
		return nil, err
	}
	var own []webhook.ID
	for _, record := range records {
		var data struct {
			Account string `json:"account"`
		}
		if json.Unmarshal(record.Data, &data, webhook.Lenient) == nil && e.store.AccountKey(data.Account) == e.ID.Account {
			own = append(own, record.ID)
		}
	}
	if len(own) == 0 {
		return progressOnly, nil
	}
	return deletingEvents(own), nil
}

func (e erasure) events(src source) (work, error) {
	ids, err := e.nextEvents(src)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	return deletingEvents(ids), nil
}

// nextEvents moves AtEvent to the last of those that it returns.
func (e erasure) nextEvents(src source) ([]webhook.ID, error) {
	src.page = Page{Limit: eventsPerStep - 1, Ascending: true}
	ids, err := collect(e.q, e.store.db.top(src), scanID)
	if len(ids) > 0 {
		e.AtEvent = ids[len(ids)-1].Stamp
	}
	return ids, err
}

// deletingEvents deletes some events of one account, with what endpoints that are not
// being erased have of them: the operator's, or one that was made since.
func deletingEvents(ids []webhook.ID) work {
	return func(c *change, _ *webhook.Account) (int64, error) {
		if _, err := c.lockAccount(ids[0].Account, ""); err != nil {
			return 0, err
		}
		events := idArgs(ids)
		waiting, err := lookupAll(c.tx, selectQueuedOf, events, scanQueued)
		for d := range slices.Chunk(waiting, 1) { // they may be of several endpoints
			if err == nil {
				_, err = c.remove(d, webhook.Skipped, webhook.ReasonDeleted)
			}
		}
		if c.writeRows(); err == nil {
			err = c.deleteEach(deleteEnded, selectEndedOf, events, integers(2))
		}
		if err == nil {
			err = c.deleteEach(deleteAttempt, selectTriesOf, events, integers(3))
		}
		c.tx.apply(deleteEvent, events, nil)
		return 0, err
	}
}
