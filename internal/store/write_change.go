package store

import (
	"maps"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Changes is what one commit did, as far as sending is concerned. A listener
// takes the fields in order.
type Changes struct {
	Paused    *bool              // all sending was paused or resumed
	Reread    []webhook.ID       // endpoints whose queue rows were removed or moved
	Accounts  []*webhook.Account // have new settings
	Settled   []*webhook.Outcome
	Queued    []Queued
	Published []Published
	// Elsewhere are accounts that have published on another node.
	Elsewhere    []webhook.AccountKey
	CatalogStale bool // another node has changed it
	JobStarted   bool
	// Uncertain means that a commit may have landed unheard of.
	Uncertain bool

	// The rest is only for metrics.
	Undelivered map[Ending]int
	Took        time.Duration // zero for one that wrote nothing
	Failed      bool
}

// Ending is how a delivery ended.
type Ending struct {
	State  webhook.State
	Reason webhook.Reason
}

// Published is a new event, with the last stamp that its account had drawn.
type Published struct {
	Event    *webhook.Event
	Previous webhook.Stamp
}

// Queued is a delivery that can be sent once it is due.
type Queued struct {
	webhook.Route
	Delivery *webhook.Delivery
}

// change is one transaction. It first reads, under its accounts' locks, the
// counters that it will need; finish writes them back with the new rows.
type change struct {
	Changes
	store *Store
	tx    tx
	now   time.Time

	heads   map[webhook.AccountKey]*head
	lanes   map[webhook.Stamp]*laneRow
	keys    map[orderKey]*keyLine
	queued  []values
	ended   []values
	replays []values // that have ended without success
	notices map[noticeKey]*webhook.Notice
	fences  map[uint8]webhook.Fence // nil where there are no leases

	catalogChanged bool
	numbered       bool // it has drawn a number for its news
	heard          bool // it only reads what other nodes have written
}

// head is an account's locked row.
type head struct {
	version   int64
	lastEvent webhook.Stamp
	moved     bool
}

var (
	lockAccount  = &bulk{statement: "SELECT id, version, last_event FROM accounts WHERE id = ?", lock: "FOR UPDATE", byID: true}
	updateHead   = &bulk{statement: "UPDATE accounts SET last_event = ? WHERE id = ?", byID: true}
	insertQueued = &bulk{statement: `INSERT INTO queue (event, endpoint, queued_at, account, sequence, class, due, type, size, priority, order_key, origin)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`}
	insertEnded = &bulk{statement: "INSERT INTO deliveries (event, endpoint, account, sequence, state, reason, type) VALUES (?, ?, ?, ?, ?, ?, ?)"}
)

func newChange(s *Store) *change {
	return &change{store: s, now: time.Now(), heads: map[webhook.AccountKey]*head{}, lanes: map[webhook.Stamp]*laneRow{}}
}

// lock locks accounts, always in the same order. It creates those that come with a name.
func (c *change) lock(accounts map[webhook.AccountKey]string) { c.lockWith(lockAccount, accounts) }

func (c *change) lockWith(lock *bulk, accounts map[webhook.AccountKey]string) {
	var missing, all []values
	for _, key := range slices.Sorted(maps.Keys(accounts)) {
		if name := accounts[key]; name != "" {
			missing = append(missing, values{int64(key), name})
		}
		all = append(all, values{int64(key)})
	}
	c.tx.apply(insertAccount, missing, nil)
	c.tx.lookup(lock, all, func(r row) error {
		var key, version, lastEvent int64
		err := r.Scan(&key, &version, &lastEvent)
		c.heads[webhook.AccountKey(key)] = &head{version: version, lastEvent: webhook.Stamp(lastEvent)}
		return err
	})
}

// lockAccount locks one account, creating it if it has a name, and returns its settings.
func (c *change) lockAccount(key webhook.AccountKey, name string) (*webhook.Account, error) {
	if c.heads[key] == nil {
		c.lock(map[webhook.AccountKey]string{key: name})
		if err := c.tx.flush(); err != nil {
			return nil, err
		}
	}
	head := c.heads[key]
	if head == nil {
		return &webhook.Account{Key: key}, nil
	}
	return c.accountAt(key, name, head.version)
}

// accountAt returns an account's settings, from memory if it has that version.
func (c *change) accountAt(key webhook.AccountKey, name string, version int64) (*webhook.Account, error) {
	if cached := c.store.accounts.get(key); cached != nil && cached.Exists && cached.Version == version {
		return cached, nil
	}
	return c.store.loadAccount(c.tx, key, name)
}

// stamp draws an account's next stamp. Under its lock they rise in commit
// order, so catching up skips nothing.
func (c *change) stamp(account *head) webhook.Stamp {
	account.lastEvent, account.moved = c.store.stamps.Next(c.now, account.lastEvent), true
	return account.lastEvent
}

// newDelivery returns e's delivery to ep, yet to be numbered and queued.
func (c *change) newDelivery(ep *webhook.Endpoint, e *eventHead, origin webhook.Trigger) *webhook.Delivery {
	now := c.now.UnixMilli()
	return &webhook.Delivery{
		Position: webhook.Position{Class: webhook.FirstClass(e.priority), Due: now, Event: e.id},
		Endpoint: ep.ID,
		Type:     e.eventType,
		Size:     e.size,
		Priority: e.priority,
		OrderKey: ep.OrderKey(e.orderingKey),
		Origin:   origin,
		QueuedAt: now,
	}
}

// enqueue adds d to the queue. Its lane, and its key if it has one, must have been read.
func (c *change) enqueue(account *webhook.Account, ep *webhook.Endpoint, d *webhook.Delivery) {
	if d.OrderKey != "" && !c.claimKey(d) {
		d.Class = webhook.ClassBlocked
	} else {
		c.handOff(account, ep, d)
	}
	c.queued = append(c.queued, values{int64(d.Event), int64(ep.ID.Stamp), d.QueuedAt, int64(ep.ID.Account), d.Sequence,
		int64(d.Class), d.Due, d.Type, int64(d.Size), int64(d.Priority), d.OrderKey, string(d.Origin)})
}

func (c *change) handOff(account *webhook.Account, ep *webhook.Endpoint, d *webhook.Delivery) {
	route := webhook.Route{Account: account, Endpoint: ep, Condition: c.lanes[ep.ID.Stamp].condition}
	c.Queued = append(c.Queued, Queued{route, d})
}

// end records how a delivery that is not in the queue ended.
func (c *change) end(d *webhook.Delivery, state webhook.State, why webhook.Reason) {
	c.ended = append(c.ended, values{int64(d.Event), int64(d.Endpoint.Stamp), int64(d.Endpoint.Account), d.Sequence, int64(state), string(why), d.Type})
	if state != webhook.Succeeded {
		if c.Undelivered == nil {
			c.Undelivered = map[Ending]int{}
		}
		c.Undelivered[Ending{state, why}]++
		if d.Origin == webhook.TriggerReplay {
			c.replays = append(c.replays, values{int64(d.Event), int64(d.Endpoint.Stamp)})
		}
	}
	if state == webhook.Failed {
		kind := webhook.NoticeFailed
		if why == webhook.ReasonExpired {
			kind = webhook.NoticeExpired
		}
		c.raise(webhook.Notice{Kind: kind, Endpoint: d.Endpoint, Count: 1, Detail: string(why)})
	}
}

// writeRows writes the deliveries that were queued or ended so far.
func (c *change) writeRows() {
	c.tx.apply(insertQueued, c.queued, nil)
	c.tx.apply(insertEnded, c.ended, nil)
	c.tx.apply(keepSuccess, c.replays, nil)
	c.queued, c.ended, c.replays = nil, nil, nil
}

func (c *change) finish() error {
	if err := c.releaseKeys(); err != nil {
		return err
	}
	var heads []values
	for key, head := range c.heads {
		if head.moved {
			heads = append(heads, values{int64(head.lastEvent), int64(key)})
		}
	}
	c.tx.apply(updateHead, heads, nil)
	c.writeSequences()
	c.writeRows()
	c.writeNotices()
	return c.writeNews()
}
