package store

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (s *Store) sealEndpoint(ep *webhook.Endpoint) ([]byte, error) {
	text, err := json.Marshal(ep)
	return s.vault.seal(ep.ID, text), err
}

func (s *Store) openEndpoint(id webhook.ID, account string, version int64, sealed []byte) (*webhook.Endpoint, error) {
	ep := &webhook.Endpoint{ID: id, Account: account, Version: version}
	text, err := s.vault.open(id, sealed)
	if err == nil {
		err = json.Unmarshal(text, ep)
	}
	if err == nil {
		ep.Target, err = url.Parse(ep.URL)
	}
	if err != nil {
		return nil, fmt.Errorf("the settings of %s cannot be read", webhook.KindEndpoint.Format(id))
	}
	return ep, nil
}

// CreateEndpoint stores ep, if admit finds room for it in its account.
func (s *Store) CreateEndpoint(ctx context.Context, ep *webhook.Endpoint, admit func(*webhook.Account) error) error {
	return s.write(ctx, func(c *change) error {
		account, err := c.lockAccount(s.AccountKey(ep.Account), ep.Account)
		if err != nil {
			return err
		}
		if err := admit(account); err != nil {
			return err
		}
		ep.ID, ep.URLVersion = webhook.ID{Stamp: c.stamp(c.heads[account.Key]), Account: account.Key}, 1
		if _, err := c.tx.exec("INSERT INTO lanes (endpoint, account) VALUES (?, ?)", ep.ID.Stamp, account.Key); err != nil {
			return err
		}
		return c.putEndpoint(account, ep)
	})
}

// ChangeEndpoint lets edit change a copy of an endpoint, and stores it with all
// that follows from the change. edit must replace slices and maps, not alter them.
func (s *Store) ChangeEndpoint(ctx context.Context, id webhook.ID, edit func(*webhook.Account, *webhook.Endpoint) error) (changed *webhook.Endpoint, err error) {
	err = s.write(ctx, func(c *change) error {
		account, old, err := c.lockEndpoint(id)
		if err != nil {
			return err
		}
		next := *old
		if err := edit(account, &next); err != nil {
			return err
		}
		changed = &next
		if err := c.follow(old, changed); err != nil {
			return err
		}
		return c.putEndpoint(account, changed)
	})
	return changed, err
}

// follow does what a change of settings entails.
func (c *change) follow(old, next *webhook.Endpoint) error {
	switch {
	case next.Status != webhook.Disabled:
		next.DisabledReason = ""
	case old.Status != webhook.Disabled:
		if next.DisabledReason == "" {
			next.DisabledReason = webhook.DisabledByHand
		}
		c.raise(webhook.Notice{Kind: webhook.NoticeDisabled, Endpoint: next.ID, Detail: string(next.DisabledReason)})
	}
	if next.URL != old.URL {
		next.URLVersion++
	}
	if next.URL != old.URL || old.Status == webhook.Disabled && next.Status != webhook.Disabled {
		next.Epoch++
		c.readLanes(next.ID.Stamp)
		if err := c.tx.flush(); err != nil {
			return err
		}
		before := c.lanes[next.ID.Stamp].condition
		afresh := webhook.Condition{Proven: before.Proven, Trouble: before.Afresh(c.now)}
		if err := c.writeConditions(map[webhook.ID]webhook.Condition{next.ID: afresh}); err != nil {
			return err
		}
	}
	if next.Ordering == old.Ordering && slices.Equal(c.store.ladderOf(next), c.store.ladderOf(old)) {
		return nil
	}
	return c.startReordering(next)
}

// DeleteEndpoint stops an endpoint at once, forgets its credentials, and
// returns the job that ends its waiting deliveries.
func (s *Store) DeleteEndpoint(ctx context.Context, job *webhook.Job) error {
	return s.write(ctx, func(c *change) error {
		account, old, err := c.lockEndpoint(webhook.ID{Stamp: job.Endpoint, Account: job.ID.Account})
		if err != nil {
			return err
		}
		gone := old.WithoutCredentials()
		gone.Status = webhook.Deleted
		if err := c.putEndpoint(account, gone); err != nil {
			return err
		}
		if err := c.writeConditions(map[webhook.ID]webhook.Condition{gone.ID: {}}); err != nil {
			return err
		}
		return c.insertJob(job)
	})
}

func (c *change) lockEndpoint(id webhook.ID) (*webhook.Account, *webhook.Endpoint, error) {
	account, err := c.lockAccount(id.Account, "")
	if err != nil {
		return nil, nil, err
	}
	if account.Endpoint(id.Stamp) == nil {
		return nil, nil, webhook.NotFound("endpoint")
	}
	return account, account.Endpoint(id.Stamp), nil
}

func (c *change) putEndpoint(account *webhook.Account, ep *webhook.Endpoint) error {
	ep.Version, ep.UpdatedAt = account.Version+1, c.now.UTC().Truncate(time.Millisecond)
	sealed, err := c.store.sealEndpoint(ep)
	if err != nil {
		return err
	}
	revision, err := c.store.sealEndpoint(ep.WithoutCredentials())
	if err != nil {
		return err
	}
	c.tx.apply(upsertEndpoint, []values{{int64(ep.ID.Stamp), int64(account.Key), string(ep.Status), ep.Version, askAt(ep), sealed}}, nil)
	c.tx.apply(insertRevision, []values{{int64(ep.ID.Stamp), ep.Version, int64(account.Key), int64(c.stamp(c.heads[account.Key])), revision}}, nil)
	return c.advance(account.With(ep))
}

var (
	upsertEndpoint = &bulk{statement: `INSERT INTO endpoints (id, account, status, version, ask_at, settings) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, version = excluded.version, ask_at = excluded.ask_at, settings = excluded.settings`}
	insertRevision = &bulk{statement: "INSERT INTO endpoint_revisions (endpoint, version, account, since, settings) VALUES (?, ?, ?, ?, ?)"}
)

// Route returns an endpoint with its account and condition, as they are now.
func (s *Store) Route(ctx context.Context, id webhook.ID) (webhook.Route, error) {
	account, err := s.CurrentAccount(ctx, id.Account)
	if err != nil {
		return webhook.Route{}, err
	}
	route := webhook.Route{Account: account, Endpoint: account.Endpoint(id.Stamp)}
	if route.Endpoint == nil {
		return route, webhook.NotFound("endpoint")
	}
	err = s.db.reader(ctx).query("SELECT proven, trouble FROM lanes WHERE endpoint = ?", func(r row) error {
		var proven int64
		var trouble string
		err := r.Scan(&proven, &trouble)
		if err == nil {
			route.Condition, err = parseCondition(proven, trouble)
		}
		return err
	}, id.Stamp)
	return route, err
}

// EndpointFilter picks endpoints. Zero fields pick all.
type EndpointFilter struct {
	Account   webhook.AccountKey
	Status    webhook.Status
	Failing   *bool
	Only      *webhook.Stamp // just this endpoint
	ByBacklog bool           // largest first, in place of newest first
}

// ListedEndpoint is an endpoint with its condition.
type ListedEndpoint struct {
	*webhook.Endpoint
	FailingSince time.Time
	Backlog      int64 // counted only when sorting by it
}

// ListEndpoints returns a page of endpoints.
func (s *Store) ListEndpoints(ctx context.Context, filter EndpointFilter, page Page) (List[ListedEndpoint], error) {
	backlog := "0"
	if filter.ByBacklog {
		backlog = "(SELECT count(*) FROM queue WHERE endpoint = e.id)"
	}
	// In the order of the lanes, the few that fail are found through their index.
	id := "e.id"
	if filter.Failing != nil && *filter.Failing {
		id = "l.endpoint"
	}
	c := stmt("SELECT * FROM (SELECT " + backlog + " AS backlog, " + id + ` AS id, e.account, a.name, e.version, e.settings, l.failing_since
		FROM endpoints e JOIN accounts a ON a.id = e.account JOIN lanes l ON l.endpoint = e.id WHERE e.status <> 'deleted'`)
	if filter.Account != 0 {
		c.and("e.account = ?", filter.Account)
	}
	if filter.Only != nil {
		c.and("e.id = ?", *filter.Only)
	}
	if filter.Status != "" {
		c.and("e.status = ?", string(filter.Status))
	}
	if filter.Failing != nil && *filter.Failing {
		c.and("l.failing_since > 0")
	} else if filter.Failing != nil {
		c.and("l.failing_since = 0")
	}
	c.add(") listed WHERE TRUE")
	order := []string{"id"}
	if filter.ByBacklog {
		order = []string{"backlog", "id"}
	}
	c.join(page.after(order...))
	c.join(page.orderBy(order...))
	return list(s.db.reader(ctx), c, page, func(r row) (item ListedEndpoint, at Cursor, err error) {
		var id webhook.ID
		var account string
		var version, failingSince int64
		var sealed []byte
		if err := r.Scan(&item.Backlog, &id.Stamp, &id.Account, &account, &version, &sealed, &failingSince); err != nil {
			return item, at, err
		}
		if at = (Cursor{int64(id.Stamp)}); filter.ByBacklog {
			at = Cursor{item.Backlog, int64(id.Stamp)}
		}
		item.FailingSince = moment(failingSince)
		item.Endpoint, err = s.openEndpoint(id, account, version, sealed)
		return item, at, err
	})
}
