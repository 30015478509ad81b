package store

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// ErrStale means that the account's settings changed after matching: match again.
var ErrStale = errors.New("the account's settings have changed")

// Publication is an event that has been checked and matched.
type Publication struct {
	Event          *webhook.Event
	IdempotencyKey string
	// SourceKey stands in for it. It names a row or a record, so it needs no
	// account and no fingerprint, and such keys lie together in their index.
	SourceKey string
	Account   *webhook.Account // the settings that Endpoints were matched under
	Endpoints []*webhook.Endpoint
	Warning   string // to count against its type

	Receipt Receipt
	Err     error

	packed      *[]byte
	versions    []byte
	fingerprint []byte
	waiter      *sync.WaitGroup
	arrived     time.Time
}

// Receipt says that an event is on disk.
type Receipt struct {
	ID         webhook.ID
	Deliveries int
	Repeated   bool // its idempotency key had been seen
}

var packBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Publish stores events with their deliveries, and returns when each has a
// receipt or an error. Those of one account keep their order.
func (s *Store) Publish(publications []*Publication) {
	var waiter sync.WaitGroup
	waiter.Add(len(publications))
	now := time.Now()
	for _, p := range publications {
		p.waiter, p.arrived, p.packed = &waiter, now, packBuffers.Get().(*[]byte)
		*p.packed = s2.Encode((*p.packed)[:cap(*p.packed)], p.Event.Data)
		if p.versions = packVersions(p.Event); p.IdempotencyKey != "" {
			p.fingerprint = p.Event.Fingerprint()
		}
	}
	w := s.writer
	w.mu.Lock()
	for _, p := range publications {
		if w.closed {
			p.finish(errClosed)
		} else if !w.publications.add(p) {
			p.finish(errOverloaded)
		}
	}
	if w.publications.crowded() {
		w.beside.crowded.Raise()
	}
	w.mu.Unlock()
	w.wake.Raise()
	waiter.Wait()
}

func (p *Publication) finish(err error) {
	packBuffers.Put(p.packed)
	p.packed, p.Err = nil, err
	p.waiter.Done()
}

type idempotencyKey struct {
	account webhook.AccountKey
	key     string
}

func (p *Publication) key() idempotencyKey {
	if p.IdempotencyKey == "" {
		return idempotencyKey{0, p.SourceKey}
	}
	return idempotencyKey{p.Account.Key, p.IdempotencyKey}
}

// firstUse is the event that an idempotency key was first given with.
type firstUse struct {
	event       webhook.Stamp
	deliveries  int
	fingerprint []byte
}

var (
	selectIdempotency = &bulk{statement: "SELECT account, key, event, deliveries, fingerprint FROM idempotency_keys WHERE account = ? AND key = ? LIMIT 1"}
	upsertIdempotency = &bulk{statement: `INSERT INTO idempotency_keys (account, key, event, deliveries, fingerprint) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (account, key) DO UPDATE SET event = excluded.event, deliveries = excluded.deliveries, fingerprint = excluded.fingerprint`}
)

// readForPublishing reads sequence numbers, ordering keys and idempotency keys.
// The map that it returns is filled by the next flush.
func (c *change) readForPublishing(publications []*Publication) map[idempotencyKey]firstUse {
	endpoints := make([]webhook.Stamp, 0, 2*len(publications))
	var orderKeys []orderKey
	var args []values
	for _, p := range publications {
		for _, ep := range p.Endpoints {
			endpoints = append(endpoints, ep.ID.Stamp)
			if key := ep.OrderKey(p.Event.OrderingKey); key != "" {
				orderKeys = append(orderKeys, orderKey{ep.ID, key})
			}
		}
		if key := p.key(); key.key != "" {
			args = append(args, values{int64(key.account), key.key})
		}
	}
	c.reserveLanes(endpoints)
	c.readKeys(orderKeys)
	known, oldest := map[idempotencyKey]firstUse{}, webhook.StampAt(c.now.Add(-webhook.IdempotencyWindow))
	c.tx.lookup(selectIdempotency, args, func(r row) error {
		var key idempotencyKey
		var use firstUse
		err := r.Scan(&key.account, &key.key, &use.event, &use.deliveries, &use.fingerprint)
		if use.event >= oldest {
			known[key] = use
		}
		return err
	})
	return known
}

func (c *change) publish(publications []*Publication, known map[idempotencyKey]firstUse) {
	events := make([]values, 0, len(publications))
	var keys []values
	for _, p := range publications {
		account, e := p.Account, p.Event
		head, key := c.heads[account.Key], p.key()
		p.Err = nil
		if head == nil || head.version != account.Version {
			c.store.accounts.forget(account)
			p.Err = ErrStale
			continue
		}
		if first, seen := known[key]; seen {
			p.repeat(first)
			continue
		}
		if !account.Exists {
			c.created(account)
		}
		c.Published = append(c.Published, Published{e, head.lastEvent})
		e.ID = webhook.ID{Stamp: c.stamp(head), Account: account.Key}
		p.Receipt = Receipt{ID: e.ID, Deliveries: len(p.Endpoints)}
		events = append(events, eventRow(e, p.versions, *p.packed))
		if key.key != "" {
			known[key] = firstUse{e.ID.Stamp, len(p.Endpoints), p.fingerprint}
			keys = append(keys, values{int64(key.account), key.key, int64(e.ID.Stamp), int64(len(p.Endpoints)), blob(p.fingerprint)})
		}
		c.fanOut(p)
	}
	c.tx.apply(insertEvent, events, nil)
	c.tx.apply(upsertIdempotency, keys, nil)
	c.countMisfits(publications)
}

func (c *change) fanOut(p *Publication) {
	e := p.Event
	head := headOf(e)
	for _, ep := range p.Endpoints {
		d := c.newDelivery(ep, head, webhook.TriggerFirst)
		d.Sequence, d.Payload = c.draw(ep.ID.Stamp), e
		if ep.Status == webhook.Disabled {
			c.end(d, webhook.Skipped, webhook.ReasonDisabled)
		} else {
			c.enqueue(p.Account, ep, d)
		}
	}
}

// created notes that the account has a row from this commit on.
func (c *change) created(account *webhook.Account) {
	stored := *account
	stored.Exists = true
	c.Accounts = append(c.Accounts, &stored)
}

func (p *Publication) repeat(first firstUse) {
	id := webhook.ID{Stamp: first.event, Account: p.Account.Key}
	if !bytes.Equal(first.fingerprint, p.fingerprint) {
		p.Err = webhook.Refuse(webhook.CodeIdempotencyConflict, "idempotency_key", "was used for %s, whose content differs", webhook.KindEvent.Format(id))
		return
	}
	p.Receipt = Receipt{ID: id, Deliveries: first.deliveries, Repeated: true}
}
