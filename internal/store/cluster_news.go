package store

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// A commit that concerns other nodes carries a row of news. It only says where to
// look: whoever reads it takes the rest from the tables, as they then are.

const (
	// keptNews is how many commits a node may fall behind before it must sweep.
	keptNews = 8192
	trimNews = 256
	// maxNewsPayload is the largest data that is read with the news; the rest is read when sent.
	maxNewsPayload = 16 << 10
)

type news struct {
	Queued    []queuedNews         `json:"q,omitzero"`
	Published []webhook.AccountKey `json:"p,omitzero"`
	Accounts  []webhook.AccountKey `json:"accounts,omitzero"`
	Reread    []webhook.ID         `json:"reread,omitzero"`
	Paused    bool                 `json:"paused,omitzero"` // or resumed
	Catalog   bool                 `json:"catalog,omitzero"`
	Job       bool                 `json:"job,omitzero"`
	Missed    bool                 `json:"missed,omitzero"` // something has gone untold
}

// queuedNews names a row of the queue.
type queuedNews struct {
	Account  webhook.AccountKey `json:"a"`
	Endpoint webhook.Stamp      `json:"t"`
	Event    webhook.Stamp      `json:"e"`
	QueuedAt int64              `json:"q"`
	Fresh    bool               `json:"f,omitzero"` // it is likely to be sent at once
}

func (n *news) add(next *news) {
	n.Queued, n.Published = append(n.Queued, next.Queued...), append(n.Published, next.Published...)
	n.Accounts, n.Reread = append(n.Accounts, next.Accounts...), append(n.Reread, next.Reread...)
	n.Paused, n.Catalog, n.Job, n.Missed = n.Paused || next.Paused, n.Catalog || next.Catalog, n.Job || next.Job, n.Missed || next.Missed
}

func (n *news) isEmpty() bool {
	return len(n.Queued)+len(n.Published)+len(n.Accounts)+len(n.Reread) == 0 && !n.Paused && !n.Catalog && !n.Job && !n.Missed
}

// alone reports whether no other node can have a use for news.
func (m *membership) alone(now time.Time) bool {
	return !m.peers && *m.lease.ServingAt(now) == webhook.AllShards
}

var (
	insertNews = &bulk{statement: "INSERT INTO news (node, number, body) VALUES (?, ?, ?)"}
	deleteNews = &bulk{statement: "DELETE FROM news WHERE node = ? AND number = ?"}
)

// writeNews draws a number even if the commit then fails. Readers take a gap as news that they missed.
func (c *change) writeNews() error {
	s, now := c.store, time.Now()
	m := s.membership.Load()
	if !s.isNode() || c.heard || m.alone(now) {
		return nil
	}
	n := c.news(m.lease.ServingAt(now))
	if n.isEmpty() {
		return nil
	}
	body, err := json.Marshal(n)
	s.writer.numbering.Lock()
	c.numbered = true
	s.writer.lastNews++
	number := s.writer.lastNews
	c.tx.apply(insertNews, []values{{int64(s.node), number, body}}, nil)
	if number > keptNews && number%trimNews == 0 {
		var old []values
		for i := range int64(trimNews) {
			old = append(old, values{int64(s.node), number - keptNews - i})
		}
		c.tx.apply(deleteNews, old, nil)
	}
	return err
}

// endNews lets the next number be drawn, so that news lands in order.
func (c *change) endNews(rolledBack bool) {
	if !c.numbered {
		return
	}
	w := c.store.writer
	defer w.numbering.Unlock()
	if rolledBack {
		w.lastNews--
	} else {
		w.newsWritten.Raise()
	}
}

func (c *change) news(serving *webhook.Shards) *news {
	n := &news{Reread: c.Reread, Paused: c.Paused != nil, Catalog: c.catalogChanged, Job: c.JobStarted, Missed: c.Uncertain}
	for _, queued := range c.Queued {
		if d := queued.Delivery; !serving.Has(d.Endpoint.Account) {
			n.Queued = append(n.Queued, queuedNews{d.Endpoint.Account, d.Endpoint.Stamp, d.Event, d.QueuedAt, d.Payload != nil && d.Size <= maxNewsPayload})
		}
	}
	for _, published := range c.Published {
		n.Published = append(n.Published, published.Event.ID.Account)
	}
	slices.Sort(n.Published)
	n.Published = slices.Compact(n.Published)
	for _, account := range c.Accounts {
		n.Accounts = append(n.Accounts, account.Key)
	}
	return n
}

var (
	selectQueued  = &bulk{statement: "SELECT " + queueColumns + " FROM queue WHERE event = ? AND endpoint = ? AND queued_at = ? LIMIT 1"}
	selectVersion = &bulk{statement: "SELECT id, version FROM accounts WHERE id = ?", byID: true}
)

// hear makes other nodes' commits look like this node's own. It runs on the writer,
// so that no outcome can commit between reading a delivery and handing it to its lane.
func (c *change) hear(n *news) error {
	c.heard = true
	c.Reread, c.Elsewhere, c.CatalogStale, c.JobStarted, c.Uncertain = n.Reread, n.Published, n.Catalog, n.Job, n.Missed
	if n.Paused {
		paused, err := readPaused(c.tx)
		if c.Paused = &paused; err != nil {
			return err
		}
	}
	for _, key := range n.Accounts {
		if cached := c.store.accounts.get(key); cached != nil {
			c.store.accounts.forget(cached)
		}
	}
	serving := c.store.Lease().ServingAt(c.now)
	queued := slices.DeleteFunc(slices.Clone(n.Queued), func(q queuedNews) bool { return !serving.Has(q.Account) })
	changed := slices.DeleteFunc(slices.Clone(n.Accounts), func(key webhook.AccountKey) bool { return !serving.Has(key) })
	rows, payloads := c.readQueued(queued)
	keys := slices.Clone(changed)
	for _, q := range queued {
		keys = append(keys, q.Account)
	}
	accounts, err := c.readAccounts(keys)
	if err != nil {
		return err
	}
	for _, key := range changed {
		if accounts[key] != nil {
			c.Accounts = append(c.Accounts, accounts[key])
		}
	}
	for _, d := range *rows {
		account := accounts[d.Endpoint.Account]
		if ep := account.Endpoint(d.Endpoint.Stamp); ep != nil && d.Class != webhook.ClassBlocked {
			d.Payload = payloads[d.EventID()]
			c.handOff(account, ep, d)
		}
	}
	return nil
}

// readQueued reads those of the deliveries that still wait. Its results are filled by the next flush.
func (c *change) readQueued(queued []queuedNews) (*[]*webhook.Delivery, map[webhook.ID]*webhook.Event) {
	var args []values
	var endpoints []webhook.Stamp
	var events []webhook.ID
	for _, q := range queued {
		args, endpoints = append(args, values{int64(q.Event), int64(q.Endpoint), q.QueuedAt}), append(endpoints, q.Endpoint)
		if q.Fresh {
			events = append(events, webhook.ID{Stamp: q.Event, Account: q.Account})
		}
	}
	var rows []*webhook.Delivery
	c.tx.lookup(selectQueued, args, func(r row) error {
		d, err := scanQueued(r)
		rows = append(rows, d)
		return err
	})
	payloads := map[webhook.ID]*webhook.Event{}
	c.tx.lookup(selectEvent, idArgs(slices.Compact(events)), func(r row) error {
		e, err := scanEvent(r)
		payloads[e.ID] = e
		return err
	})
	c.readLanes(endpoints...)
	return &rows, payloads
}

// readAccounts returns the present settings of accounts, without locking them.
func (c *change) readAccounts(keys []webhook.AccountKey) (map[webhook.AccountKey]*webhook.Account, error) {
	slices.Sort(keys)
	var args []values
	for _, key := range slices.Compact(keys) {
		args = append(args, values{int64(key)})
	}
	versions := map[webhook.AccountKey]int64{}
	c.tx.lookup(selectVersion, args, func(r row) error {
		var key, version int64
		err := r.Scan(&key, &version)
		versions[webhook.AccountKey(key)] = version
		return err
	})
	if err := c.tx.flush(); err != nil {
		return nil, err
	}
	accounts := map[webhook.AccountKey]*webhook.Account{}
	for key, version := range versions {
		account, err := c.accountAt(key, "", version)
		if err != nil {
			return nil, err
		}
		if accounts[key] = account; account.Exists {
			c.store.accounts.put(account)
		}
	}
	return accounts, nil
}
