package store

import (
	"context"

	"github.com/klauspost/compress/s2"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxResends is how many resends may wait for one endpoint.
const maxResends = 1000

// Resend queues one more attempt of an event, ahead of all else. An endpoint
// that never had a delivery of it gets an ordinary one.
func (s *Store) Resend(ctx context.Context, event, endpoint webhook.ID) error {
	return s.write(ctx, func(c *change) error {
		account, ep, err := c.lockEndpoint(endpoint)
		if err != nil {
			return err
		}
		e, err := one(c.tx, stmt("SELECT "+headColumns+" FROM events e WHERE e.id = ? AND e.account = ? AND e.test = 0 AND e.id > ?", event.Stamp, account.Key, account.Erased), scanHead)
		if err != nil {
			return orNotFound(err, "event")
		}
		standings, err := c.standings(ep, []*eventHead{e})
		if err != nil {
			return err
		}
		d := c.newDelivery(ep, e, webhook.TriggerResend)
		standing, exists := standings[e.id]
		if d.Sequence = standing.sequence; exists {
			return c.enqueueManual(account, ep, d)
		}
		if d.Sequence = c.draw(ep.ID.Stamp); ep.Status == webhook.Disabled {
			c.end(d, webhook.Skipped, webhook.ReasonDisabled)
			return c.enqueueManual(account, ep, d)
		}
		d.Priority, d.Class, d.OrderKey = webhook.High, webhook.ClassHigh, ""
		c.enqueue(account, ep, d)
		return nil
	})
}

// SendTest stores a test event, which gets its id, and queues one attempt of it.
func (s *Store) SendTest(ctx context.Context, endpoint webhook.ID, e *webhook.Event) error {
	versions, data := packVersions(e), s2.Encode(nil, e.Data)
	return s.write(ctx, func(c *change) error {
		account, ep, err := c.lockEndpoint(endpoint)
		if err != nil {
			return err
		}
		e.ID, e.Account, e.Priority, e.Test = webhook.ID{Stamp: c.stamp(c.heads[account.Key]), Account: account.Key}, account.Name, webhook.Normal, true
		c.tx.apply(insertEvent, []values{eventRow(e, versions, data)}, nil)
		c.readLanes(ep.ID.Stamp)
		return c.enqueueManual(account, ep, c.newDelivery(ep, headOf(e), webhook.TriggerTest))
	})
}

func (c *change) enqueueManual(account *webhook.Account, ep *webhook.Endpoint, d *webhook.Delivery) error {
	waiting, err := one(c.tx, stmt("SELECT count(*) FROM queue WHERE endpoint = ? AND class = 0 AND class < 7", ep.ID.Stamp), scalar[int])
	if err != nil {
		return err
	}
	if waiting >= maxResends {
		return webhook.Refuse(webhook.CodeRateLimited, "", "%d resends are already waiting for this endpoint; use a replay for many", waiting)
	}
	// A stamp keeps two resends of one event apart, in the queue's key and in its order.
	d.QueuedAt = int64(c.store.stamps.Next(c.now, 0))
	d.Class, d.Due, d.OrderKey = webhook.ClassManual, d.QueuedAt, ""
	c.enqueue(account, ep, d)
	return nil
}

// standing is where an event's delivery to an endpoint stands.
type standing struct {
	sequence int64
	state    webhook.State
	reason   webhook.Reason
}

var (
	selectWaiting = &bulk{statement: "SELECT event, sequence, 0, '' FROM queue WHERE event = ? AND endpoint = ? AND class > 0 LIMIT 1"}
	selectEnded   = &bulk{statement: "SELECT event, sequence, state, reason FROM deliveries WHERE event = ? AND endpoint = ? LIMIT 1"}
)

// standings reads all that is needed to queue these events for an endpoint again.
func (c *change) standings(ep *webhook.Endpoint, events []*eventHead) (map[webhook.Stamp]standing, error) {
	var args []values
	var keys []orderKey
	for _, e := range events {
		args = append(args, values{int64(e.id), int64(ep.ID.Stamp)})
		keys = append(keys, orderKey{ep.ID, ep.OrderKey(e.orderingKey)})
	}
	found := map[webhook.Stamp]standing{}
	scan := func(r row) error {
		var event webhook.Stamp
		var s standing
		err := r.Scan(&event, &s.sequence, &s.state, &s.reason)
		found[event] = s
		return err
	}
	c.tx.lookup(selectWaiting, args, scan)
	c.tx.lookup(selectEnded, args, scan)
	c.readLanes(ep.ID.Stamp)
	c.readKeys(keys)
	return found, c.tx.flush()
}
