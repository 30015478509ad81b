package store

import (
	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The statements that take an outcome match the row only as the lane knew it,
// and change nothing when they run twice.
var (
	deleteQueued = &bulk{statement: "DELETE FROM queue WHERE event = ? AND endpoint = ? AND queued_at = ? AND order_key = ?"}
	reschedule   = &bulk{statement: `UPDATE queue SET class = ?, due = ?, tried_at = ?, step = ?, pulled = ?
		WHERE event = ? AND endpoint = ? AND queued_at = ? AND order_key = ? AND class <> 7`}
	updateCondition = &bulk{statement: "UPDATE lanes SET proven = ?, failing_since = ?, trouble = ? WHERE endpoint = ?"}
)

func queueRow(d *webhook.Delivery) values {
	return values{int64(d.Event), int64(d.Endpoint.Stamp), d.QueuedAt, d.OrderKey}
}

// takeOutcomes updates the queue. After the next flush, its result says which
// outcomes found their row.
func (c *change) takeOutcomes(outcomes []*webhook.Outcome) (found []bool) {
	found = make([]bool, len(outcomes))
	var ended, retried []values
	var endedAt, retriedAt []int
	var freed []orderKey
	for i, o := range outcomes {
		d := &o.Delivery
		if needsFence(o) && !c.owns(d.Endpoint.Account, o.Attempt.Fence) {
			continue // only its attempt is kept
		}
		if o.State == webhook.Pending {
			retriedAt = append(retriedAt, i)
			retried = append(retried, append(values{int64(d.Class), d.Due, d.TriedAt, int64(d.Step), flag(d.Pulled)}, queueRow(d)...))
			continue
		}
		ended, endedAt = append(ended, queueRow(d)), append(endedAt, i)
		if d.OrderKey != "" {
			freed = append(freed, orderKey{d.Endpoint, d.OrderKey})
		}
	}
	c.tx.apply(deleteQueued, ended, func(n int) { found[endedAt[n]] = true })
	c.tx.apply(reschedule, retried, func(n int) { found[retriedAt[n]] = true })
	c.readKeys(freed)
	return found
}

func (c *change) settle(outcomes []*webhook.Outcome, found []bool) error {
	c.Settled = outcomes
	var attempts, atOnce []values
	var aside []*webhook.Outcome
	for i, o := range outcomes {
		a, d := o.Attempt, &o.Delivery
		if arrivedAtOnce(o) && found[i] {
			atOnce = append(atOnce, atOnceRow(a))
			continue
		}
		if !found[i] {
			account, err := c.lockAccount(d.Endpoint.Account, "")
			if err != nil {
				return err
			}
			if d.Endpoint.Stamp < account.Erased {
				continue // its reply must not outlast the erasure
			}
		}
		attempts = append(attempts, attemptRow(a, arrivedAtOnce(o)))
		switch {
		case d.Origin == webhook.TriggerTest:
		case d.Class == webhook.ClassManual || !found[i]:
			aside = append(aside, o)
		case o.State != webhook.Pending:
			c.end(d, o.State, o.Reason)
		}
	}
	c.tx.apply(insertAtOnce, atOnce, nil)
	for _, o := range aside {
		if err := c.settleAside(o); err != nil {
			return err
		}
	}
	c.tx.apply(insertAttempt, attempts, nil)
	return nil
}

// settleAside takes the outcome of a resend, or of a delivery that was
// cancelled, expired, replayed, reordered or taken over while its request was open. A
// success always counts; a failure leaves the delivery as it now is.
func (c *change) settleAside(o *webhook.Outcome) error {
	d := &o.Delivery
	account, err := c.lockAccount(d.Endpoint.Account, "")
	if err != nil {
		return err
	}
	c.writeRows()
	c.readLanes(d.Endpoint.Stamp)
	waiting, err := collect(c.tx, stmt("SELECT "+queueColumns+" FROM queue WHERE event = ? AND endpoint = ? AND class > 0", d.Event, d.Endpoint.Stamp), scanQueued)
	if err != nil {
		return err
	}
	switch ep := account.Endpoint(d.Endpoint.Stamp); {
	case o.State == webhook.Succeeded && len(waiting) > 0:
		_, err = c.remove(waiting, webhook.Succeeded, "")
	case o.State == webhook.Succeeded:
		// If an earlier commit has put this very attempt in the row, it must not count twice.
		_, err = c.tx.exec("UPDATE deliveries SET state = ?, reason = '', status = status * ? WHERE event = ? AND endpoint = ?",
			int64(webhook.Succeeded), flag(!arrivedAtOnce(o)), d.Event, d.Endpoint.Stamp)
	case len(waiting) > 0 && waiting[0].Class != webhook.ClassBlocked && ep != nil && d.Class != webhook.ClassManual:
		c.handOff(account, ep, waiting[0])
	}
	return err
}

// remove ends deliveries of one locked account behind their lane's back, and
// returns how many were still in the queue.
func (c *change) remove(rows []*webhook.Delivery, state webhook.State, why webhook.Reason) (removed int64, err error) {
	var args []values
	var freed []orderKey
	for _, d := range rows {
		args, freed = append(args, queueRow(d)), append(freed, orderKey{d.Endpoint, d.OrderKey})
	}
	c.tx.apply(deleteQueued, args, func(i int) {
		if rows[i].Class != webhook.ClassManual {
			c.end(rows[i], state, why)
			removed++
		}
	})
	c.readKeys(freed)
	if len(rows) > 0 {
		c.Reread = append(c.Reread, rows[0].Endpoint)
	}
	err = c.tx.flush()
	return removed, err
}

func (c *change) writeConditions(conditions map[webhook.ID]webhook.Condition) error {
	var args []values
	for endpoint, condition := range conditions {
		trouble, err := json.Marshal(condition.Trouble)
		if err != nil {
			return err
		}
		if string(trouble) == "{}" {
			trouble = nil
		}
		args = append(args, values{condition.Proven, millis(condition.FailingSince), string(trouble), int64(endpoint.Stamp)})
	}
	c.tx.apply(updateCondition, args, nil)
	return nil
}
