package store

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// startReordering holds an endpoint whose ordering or retry schedule has changed,
// until a job has given its waiting deliveries their new keys and times.
func (c *change) startReordering(ep *webhook.Endpoint) error {
	waiting, err := collect(c.tx, stmt("SELECT event FROM queue WHERE endpoint = ? LIMIT 1", ep.ID.Stamp), scalar[int64])
	if err != nil {
		return err
	}
	running, err := collect(c.tx, stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND account = ? AND kind = ?", ep.ID.Account, string(webhook.JobReorder)), scanJob)
	if err != nil {
		return err
	}
	for _, outdated := range running {
		if outdated.Endpoint == ep.ID.Stamp {
			if _, err := c.tx.exec("UPDATE jobs SET finished_at = ? WHERE id = ?", millis(c.now), outdated.ID.Stamp); err != nil {
				return err
			}
		}
	}
	if ep.Reordering = len(waiting) > 0; !ep.Reordering {
		return nil
	}
	selection := webhook.Selection{Account: ep.Account, Endpoint: ep.ID.Stamp}
	return c.insertJob(&webhook.Job{ID: c.store.NewID(c.now, ep.ID.Account), Kind: webhook.JobReorder, Selection: selection})
}

var selectEarlier = &bulk{statement: `SELECT order_key FROM queue
	WHERE endpoint = ? AND order_key = ? AND order_key <> '' AND event < ? ORDER BY class, event LIMIT 1`}

// reorder gives rows, which are in publish order, the keys of the endpoint's
// present ordering, and blocks each that has an earlier one under its key.
func (c *change) reorder(account *webhook.Account, endpoint webhook.ID, rows []*webhook.Delivery) (int64, error) {
	rows = slices.DeleteFunc(rows, func(d *webhook.Delivery) bool { return d.Class == webhook.ClassManual })
	ep := account.Endpoint(endpoint.Stamp)
	if ep == nil || len(rows) == 0 {
		return 0, nil
	}
	var ids []webhook.Stamp
	for _, d := range rows {
		ids = append(ids, d.Event)
	}
	keys := map[webhook.Stamp]string{}
	c.readLanes(endpoint.Stamp)
	c.tx.lookup(selectHead, eventArgs(ids, endpoint.Account), func(r row) error {
		e, err := scanHead(r)
		keys[e.id] = ep.OrderKey(e.orderingKey)
		return err
	})
	if err := c.tx.flush(); err != nil {
		return 0, err
	}
	var asked []values
	for _, key := range keys {
		asked = append(asked, values{int64(endpoint.Stamp), key, int64(ids[0])})
	}
	busy := map[string]bool{}
	c.tx.lookup(selectEarlier, asked, func(r row) error {
		key, err := scalar[string](r)
		busy[key] = true
		return err
	})
	if err := c.tx.flush(); err != nil {
		return 0, err
	}

	var args []values
	var blocked []orderKey
	for _, d := range rows {
		retime(d, c.store.ladderOf(ep))
		if d.OrderKey, d.Class = keys[d.Event], unblockedClass(d); busy[d.OrderKey] {
			d.Class, blocked = webhook.ClassBlocked, append(blocked, orderKey{endpoint, d.OrderKey})
		} else {
			c.handOff(account, ep, d)
		}
		busy[d.OrderKey] = d.OrderKey != ""
		args = append(args, reclassify(d))
	}
	c.tx.apply(updateClass, args, nil)
	// One of these may have held its key ahead of an earlier row, which must now be released.
	c.readKeys(blocked)
	c.Reread = append(c.Reread, endpoint)
	return int64(len(rows)), c.tx.flush()
}

// finishReordering takes the last rows, and lets the endpoint send again.
func (c *change) finishReordering(job *webhook.Job) (done int64, err error) {
	account, err := c.lockAccount(job.ID.Account, "")
	if err != nil || account.Endpoint(job.Endpoint) == nil {
		return 0, err
	}
	ep := *account.Endpoint(job.Endpoint)
	// What was published since the last step may have claimed a key before its earlier rows had it.
	rest, err := collect(c.tx, stmt("SELECT "+queueColumns+" FROM queue WHERE endpoint = ? AND event > ? ORDER BY event", ep.ID.Stamp, job.AtEvent), scanQueued)
	if err == nil {
		done, err = c.reorder(account, ep.ID, rest)
	}
	if err != nil {
		return 0, err
	}
	ep.Reordering = false
	return done, c.putEndpoint(account, &ep)
}

func (s *Store) ladderOf(ep *webhook.Endpoint) []webhook.Duration {
	if ep.RetrySchedule != nil {
		return ep.RetrySchedule
	}
	return s.ladder
}

// retime moves a retry to where the ladder has it. One that is past the ladder's end gets its last attempt now.
func retime(d *webhook.Delivery, ladder []webhook.Duration) {
	if d.Step == 0 {
		return
	}
	var gap int64
	if d.Step <= len(ladder) {
		gap = ladder[d.Step-1].Std().Milliseconds()
	}
	if waits := d.Due - d.TriedAt; waits < gap || waits > gap+gap/5+1 {
		d.Due = d.TriedAt + gap
	}
}
