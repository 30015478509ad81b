package store

import (
	"maps"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// What a group commit must settle with other nodes before it writes: whose
// accounts it can lock, and whose shards it still owns.

var (
	tryAccount = &bulk{statement: lockAccount.statement, lock: "FOR UPDATE SKIP LOCKED", byID: true}
	// The lock keeps the shard from changing hands before the commit.
	lockShard = &bulk{statement: "SELECT shard, fence FROM shards WHERE shard = ? AND node = ?", lock: "FOR SHARE"}
)

// needsLock reports whether storing an outcome can release another delivery.
func needsLock(o *webhook.Outcome) bool {
	return o.Delivery.OrderKey != "" || o.Delivery.Class == webhook.ClassManual
}

// needsFence reports whether an outcome could undo a later owner's work. A success never does.
func needsFence(o *webhook.Outcome) bool {
	return o.State != webhook.Succeeded && o.Delivery.Class != webhook.ClassManual
}

// accounts returns those that the batch must lock, with the names of those that it must create.
func (b *batch) accounts() map[webhook.AccountKey]string {
	accounts := map[webhook.AccountKey]string{}
	for endpoint := range b.conditions {
		accounts[endpoint.Account] = ""
	}
	for _, o := range b.outcomes {
		if needsLock(o) {
			accounts[o.Delivery.Endpoint.Account] = ""
		}
	}
	for _, p := range b.publications {
		if !p.Account.Exists {
			accounts[p.Account.Key] = p.Account.Name
		} else if _, listed := accounts[p.Account.Key]; !listed {
			accounts[p.Account.Key] = ""
		}
	}
	return accounts
}

// takeTurn locks the batch's accounts, and takes out of it what belongs to one that
// another node holds. It waits only for the overdue account, before it holds any.
func (c *change) takeTurn(b *batch, overdue webhook.AccountKey) (held batch, _ error) {
	accounts, skipping := b.accounts(), c.store.HasPeers() && !b.waits
	if skipping {
		if overdue != 0 {
			c.lock(map[webhook.AccountKey]string{overdue: accounts[overdue]})
		}
		c.lockWith(tryAccount, accounts)
	} else {
		c.lock(accounts)
	}
	if asked := c.readFences(b.fenced()); !asked && !skipping {
		return held, nil
	}
	if err := c.tx.flush(); err != nil {
		return held, err
	}
	if skipping {
		held = b.remove(func(key webhook.AccountKey) bool { return c.heads[key] == nil && key != overdue })
	}
	for endpoint, condition := range b.conditions {
		if !c.owns(endpoint.Account, condition.fence) {
			delete(b.conditions, endpoint)
			b.notices = slices.DeleteFunc(b.notices, func(n webhook.Notice) bool { return n.Endpoint == endpoint })
		}
	}
	return held, nil
}

// remove takes out all that needs the lock of an account that is busy.
func (b *batch) remove(busy func(webhook.AccountKey) bool) (held batch) {
	b.publications, held.publications = split(b.publications, func(p *Publication) bool { return busy(p.Account.Key) })
	b.outcomes, held.outcomes = split(b.outcomes, func(o *webhook.Outcome) bool { return needsLock(o) && busy(o.Delivery.Endpoint.Account) })
	held.conditions = maps.Clone(b.conditions)
	maps.DeleteFunc(b.conditions, func(endpoint webhook.ID, _ fencedCondition) bool { return busy(endpoint.Account) })
	maps.DeleteFunc(held.conditions, func(endpoint webhook.ID, _ fencedCondition) bool { return !busy(endpoint.Account) })
	b.notices, held.notices = split(b.notices, func(n webhook.Notice) bool {
		_, isHeld := held.conditions[n.Endpoint]
		return isHeld
	})
	return held
}

func split[T any](all []T, picks func(T) bool) (rest, picked []T) {
	for _, item := range all {
		if picks(item) {
			picked = append(picked, item)
		} else {
			rest = append(rest, item)
		}
	}
	return rest, picked
}

func (b *batch) fenced() (shards webhook.Shards) {
	for endpoint := range b.conditions {
		shards[endpoint.Account.Shard()] = true
	}
	for _, o := range b.outcomes {
		if needsFence(o) {
			shards[o.Delivery.Endpoint.Account.Shard()] = true
		}
	}
	return shards
}

// readFences asks which of the shards are this node's, if it has leased any. The next flush answers.
func (c *change) readFences(shards webhook.Shards) (asked bool) {
	if c.store.Lease().Until.IsZero() {
		return false
	}
	var args []values
	for shard, wanted := range shards {
		if wanted {
			args = append(args, values{int64(shard), int64(c.store.node)})
		}
	}
	c.fences = map[uint8]webhook.Fence{}
	c.tx.lookup(lockShard, args, func(r row) error {
		var shard, fence int64
		err := r.Scan(&shard, &fence)
		c.fences[uint8(shard)] = webhook.Fence(fence)
		return err
	})
	return len(args) > 0
}

// owns reports whether this node has had the account's shard ever since it got fence.
func (c *change) owns(account webhook.AccountKey, fence webhook.Fence) bool {
	return c.fences == nil || fence != 0 && c.fences[account.Shard()] == fence
}

// requireFence refuses what a lane decided before its node lost the shard.
func (c *change) requireFence(account webhook.AccountKey, fence webhook.Fence) error {
	var shards webhook.Shards
	shards[account.Shard()] = true
	c.readFences(shards)
	if err := c.tx.flush(); err != nil || c.owns(account, fence) {
		return err
	}
	return errOutdated
}

// turns keeps a node that skips busy accounts from being passed over for ever.
type turns struct {
	held    map[webhook.AccountKey]string // by the last batch
	overdue webhook.AccountKey            // held twice running
	// restUntil follows a wait in vain. Its holder may be frozen, and others must not suffer for that.
	restUntil time.Time
}

func (t *turns) next(held batch, gaveWay bool) {
	if gaveWay && t.overdue != 0 {
		t.restUntil = time.Now().Add(time.Second)
	}
	before := t.held
	if t.held, t.overdue = nil, 0; held.size() == 0 || time.Now().Before(t.restUntil) {
		return
	}
	t.held = held.accounts()
	for key := range t.held {
		if _, twice := before[key]; twice {
			t.overdue = key
		}
	}
}
