package store

import (
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Of an endpoint's deliveries with one ordering key, one is in a class that
// its lane reads. The others are blocked, and released in turn as it ends.

type orderKey struct {
	endpoint webhook.ID
	key      string
}

// keyLine is what the queue holds under one key.
type keyLine struct {
	busy bool
	next *webhook.Delivery // to be released, since nothing is ahead of it
}

var (
	selectKeyHead = &bulk{statement: "SELECT " + queueColumns + ` FROM queue
		WHERE endpoint = ? AND order_key = ? AND order_key <> '' ORDER BY class, event LIMIT 1`}
	updateClass = &bulk{statement: "UPDATE queue SET class = ?, due = ?, order_key = ? WHERE event = ? AND endpoint = ? AND queued_at = ?"}
)

// readKeys looks up who is first under each key. The accounts must be locked.
func (c *change) readKeys(keys []orderKey) {
	var args []values
	var endpoints []webhook.Stamp
	asked := map[orderKey]bool{}
	for _, key := range keys {
		if key.key == "" || asked[key] {
			continue
		}
		if c.keys == nil {
			c.keys = map[orderKey]*keyLine{}
		}
		c.keys[key], asked[key] = &keyLine{}, true
		args, endpoints = append(args, values{int64(key.endpoint.Stamp), key.key}), append(endpoints, key.endpoint.Stamp)
	}
	c.readLanes(endpoints...)
	c.tx.lookup(selectKeyHead, args, func(r row) error {
		d, err := scanQueued(r)
		if err != nil {
			return err
		}
		line := c.keys[orderKey{d.Endpoint, d.OrderKey}]
		if line.busy, line.next = true, nil; d.Class == webhook.ClassBlocked {
			line.next = d
		}
		return nil
	})
}

// claimKey reports whether d is the first under its key.
func (c *change) claimKey(d *webhook.Delivery) bool {
	line := c.keys[orderKey{d.Endpoint, d.OrderKey}]
	free := !line.busy
	line.busy = true
	return free
}

// releaseKeys unblocks the next delivery of each key that was read and found free.
func (c *change) releaseKeys() error {
	var args []values
	for _, line := range c.keys {
		d := line.next
		if d == nil {
			continue
		}
		account, err := c.lockAccount(d.Endpoint.Account, "")
		if err != nil {
			return err
		}
		line.next, d.Class = nil, unblockedClass(d)
		args = append(args, reclassify(d))
		if ep := account.Endpoint(d.Endpoint.Stamp); ep != nil {
			c.handOff(account, ep, d)
		}
	}
	c.tx.apply(updateClass, args, nil)
	return nil
}

func unblockedClass(d *webhook.Delivery) webhook.Class {
	if d.Step > 0 {
		return webhook.RetryClass(d.Priority)
	}
	return webhook.FirstClass(d.Priority)
}

func reclassify(d *webhook.Delivery) values {
	return values{int64(d.Class), d.Due, d.OrderKey, int64(d.Event), int64(d.Endpoint.Stamp), d.QueuedAt}
}
