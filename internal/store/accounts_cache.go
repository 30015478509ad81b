package store

import (
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The cache holds two generations. Each ends when it has this many accounts and
// endpoints together, or at this age, so that idle ones cost the collector nothing.
const (
	cacheGeneration = 200_000
	cacheAge        = 30 * time.Second
)

// accountCache holds the settings that publishing matches against. An entry may
// be stale: the commit compares its version with the row's.
type accountCache struct {
	mu         sync.Mutex
	young, old map[webhook.AccountKey]*webhook.Account
	weight     int       // of young
	born       time.Time // young was
}

func (c *accountCache) get(key webhook.AccountKey) *webhook.Account {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn(time.Now())
	account := c.young[key]
	if account == nil {
		if account = c.old[key]; account != nil {
			c.add(account)
		}
	}
	return account
}

// put keeps account, unless a newer version is there.
func (c *accountCache) put(account *webhook.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range [...]*webhook.Account{c.young[account.Key], c.old[account.Key]} {
		if other != nil && other.Version > account.Version {
			return
		}
	}
	c.add(account)
}

func (c *accountCache) add(account *webhook.Account) {
	c.remove(account.Key)
	c.turn(time.Now())
	c.young[account.Key] = account
	c.weight += 1 + len(account.Endpoints())
}

// turn starts a new generation if one is due.
func (c *accountCache) turn(now time.Time) {
	age := now.Sub(c.born)
	if age > 2*cacheAge {
		c.young = nil
	}
	if age > cacheAge || c.weight > cacheGeneration {
		c.young, c.old, c.weight, c.born = map[webhook.AccountKey]*webhook.Account{}, c.young, 0, now
	}
}

func (c *accountCache) remove(key webhook.AccountKey) {
	if account := c.young[key]; account != nil {
		c.weight -= 1 + len(account.Endpoints())
	}
	delete(c.young, key)
	delete(c.old, key)
}

// forget drops an entry that has proved stale.
func (c *accountCache) forget(stale *webhook.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young[stale.Key] == stale || c.old[stale.Key] == stale {
		c.remove(stale.Key)
	}
}
