package store

import (
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var (
	deleteMail     = &bulk{statement: "DELETE FROM mail WHERE id = ?"}
	deleteAudited  = &bulk{statement: "DELETE FROM audit_log WHERE id = ?"}
	deleteWaiting  = &bulk{statement: "DELETE FROM queue WHERE event = ? AND endpoint = ? AND queued_at = ?"}
	deleteAttempt  = &bulk{statement: "DELETE FROM attempts WHERE id = ? AND endpoint = ? AND event = ?"}
	deleteEvent    = &bulk{statement: "DELETE FROM events WHERE id = ? AND account = ?"}
	deleteRevision = &bulk{statement: "DELETE FROM endpoint_revisions WHERE version = ? AND endpoint = ?"}
	deleteNotice   = &bulk{statement: "DELETE FROM notices WHERE endpoint = ? AND topic = ?"}
	deleteLane     = &bulk{statement: "DELETE FROM lanes WHERE endpoint = ?"}
	deleteEndpoint = &bulk{statement: "DELETE FROM endpoints WHERE id = ?"}

	selectQueuedOf  = &bulk{statement: "SELECT " + queueColumns + " FROM queue WHERE event = ? AND account = ? LIMIT 1000000"}
	selectEndedOf   = &bulk{statement: "SELECT event, endpoint FROM deliveries WHERE event = ? AND account = ? LIMIT 1000000"}
	selectTriesOf   = &bulk{statement: "SELECT id, endpoint, event FROM attempts WHERE event = ? AND account = ? LIMIT 1000000"}
	selectNoticesOf = &bulk{statement: "SELECT endpoint, topic FROM notices WHERE endpoint = ? LIMIT 1000000"}
)

// integers scans a row of that many.
func integers(count int) func(row) (values, error) {
	return func(r row) (values, error) {
		numbers, found := make([]int64, count), make(values, count)
		for i := range numbers {
			found[i] = &numbers[i]
		}
		err := r.Scan(found...)
		for i, n := range numbers {
			found[i] = n
		}
		return found, err
	}
}

// below reads the account's rows that are older than the erasure, from an id on.
func (e erasure) below(columns, table, index string, from webhook.Stamp) source {
	src := source{columns: columns, table: table, index: index, prefix: []equal{{"account", e.ID.Account}}, order: []string{"id"}}
	src.where.and("id >= ? AND id < ?", from, e.ID.Stamp)
	src.page = Page{Limit: stepRows - 1, Ascending: true}
	return src
}

// ofEndpoint reads the rows of AtEndpoint, from AtEvent on in the order of a column.
func (e erasure) ofEndpoint(columns, table, index, order string) source {
	src := source{columns: columns, table: table, index: index, prefix: []equal{{"endpoint", e.AtEndpoint}}, order: []string{order}}
	src.where.and(order+" >= ?", e.AtEvent)
	src.page = Page{Limit: stepRows - 1, Ascending: true}
	return src
}

// deleting returns the work of deleting what find finds, which counts as that
// many deliveries if counted is set. AtEvent follows the first column.
func (e erasure) deleting(remove *bulk, find clause, scan func(row) (values, error), counted bool) (work, error) {
	found, err := collect(e.q, find, scan)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	e.AtEvent = webhook.Stamp(found[len(found)-1][0].(int64))
	return func(c *change, _ *webhook.Account) (removed int64, err error) {
		c.tx.apply(remove, found, func(int) { removed += flag(counted) })
		if remove == deleteWaiting {
			c.Reread = append(c.Reread, webhook.ID{Stamp: e.AtEndpoint, Account: e.ID.Account})
		}
		err = c.tx.flush()
		return removed, err
	}, nil
}

// mail also takes what a notice that was being told has left since, unless the account is in use again.
func (e erasure) mail() (work, error) {
	return e.deleting(deleteMail, stmt("SELECT id FROM mail WHERE account = ? AND (id < ? OR (SELECT name FROM accounts WHERE id = ?) = '') LIMIT ?",
		e.ID.Account, e.ID.Stamp, e.ID.Account, stepRows), integers(1), false)
}

func (e erasure) jobs() (work, error) {
	src := e.below("id", "jobs", "jobs_by_account", e.AtEvent)
	src.where.and("kind <> ?", string(webhook.JobErase))
	return e.deleting(deleteJob, e.store.db.top(src), integers(1), false)
}

func (e erasure) auditLog() (work, error) {
	src := e.below("id", "audit_log", "audit_log_by_account", e.AtEvent)
	src.where.and("action <> ?", webhook.ActionErased)
	return e.deleting(deleteAudited, e.store.db.top(src), integers(1), false)
}

func (e erasure) queue() (work, error) {
	src := e.ofEndpoint("event, endpoint, queued_at", "queue", "queue_by_endpoint", "event")
	return e.deleting(deleteWaiting, e.store.db.top(src), integers(3), true)
}

func deliveriesIn(state webhook.State) stage {
	return func(e erasure) (work, error) {
		src := e.ofEndpoint("event, endpoint", "deliveries", "deliveries_by_endpoint", "event")
		src.prefix = append(src.prefix, equal{"state", int64(state)})
		return e.deleting(deleteEnded, e.store.db.top(src), integers(2), true)
	}
}

func (e erasure) attempts() (work, error) {
	src := e.ofEndpoint("id, endpoint, event", "attempts", "attempts_by_endpoint", "id")
	return e.deleting(deleteAttempt, e.store.db.top(src), integers(3), false)
}

func (e erasure) revisions() (work, error) {
	src := e.ofEndpoint("version, endpoint", "endpoint_revisions", "", "version")
	return e.deleting(deleteRevision, e.store.db.top(src), integers(2), false)
}

func (e erasure) idempotencyKeys() (work, error) {
	find := stmt("SELECT account, key, event FROM idempotency_keys WHERE account = ? AND event + 0 < ? ORDER BY key LIMIT ?", e.ID.Account, e.ID.Stamp, stepRows)
	return e.deleting(deleteIdempotency, find, func(r row) (values, error) {
		var account, event int64
		var key string
		err := r.Scan(&account, &key, &event)
		return values{account, key, event}, err
	}, false)
}

// rollups have no index by endpoint, so it visits each stretch of time. AtEndpoint is its span, and AtEvent its start.
func (e erasure) rollups() (work, error) {
	for {
		next, err := collect(e.q, stmt("SELECT span, start FROM rollups WHERE (span, start) >= (?, ?) ORDER BY span, start LIMIT 1", e.AtEndpoint, e.AtEvent), integers(2))
		if err != nil || len(next) == 0 {
			return nil, err
		}
		span, start := next[0][0].(int64), next[0][1].(int64)
		step, err := e.deleting(deleteRollup, stmt(`SELECT span, start, endpoint FROM rollups WHERE span = ? AND start = ?
			AND endpoint IN (SELECT id FROM endpoints WHERE account = ? AND id + 0 < ?) LIMIT ?`, span, start, e.ID.Account, e.ID.Stamp, stepRows), integers(3), false)
		if e.AtEndpoint, e.AtEvent = webhook.Stamp(span), webhook.Stamp(start); step != nil || err != nil {
			return step, err
		}
		e.AtEvent++
	}
}

func (e erasure) endpoints() (work, error) {
	found, err := collect(e.q, e.store.db.top(e.below("id", "endpoints", "endpoints_by_account", 0)), integers(1))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return func(c *change, _ *webhook.Account) (int64, error) {
		c.tx.apply(deleteLane, found, nil)
		c.tx.apply(deleteEndpoint, found, nil)
		return 0, c.deleteEach(deleteNotice, selectNoticesOf, found, func(r row) (values, error) {
			var endpoint int64
			var topic string
			err := r.Scan(&endpoint, &topic)
			return values{endpoint, topic}, err
		})
	}, nil
}

// deleteEach deletes what find finds for each set of arguments.
func (c *change) deleteEach(remove, find *bulk, args []values, scan func(row) (values, error)) error {
	found, err := lookupAll(c.tx, find, args, scan)
	if err == nil {
		c.tx.apply(remove, found, nil)
	}
	return err
}

func lookupAll[T any](t tx, find *bulk, args []values, scan func(row) (T, error)) (found []T, _ error) {
	t.lookup(find, args, func(r row) error {
		item, err := scan(r)
		found = append(found, item)
		return err
	})
	err := t.flush()
	return found, err
}
