package store

import (
	"context"
	"errors"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// stepRows is how many rows one step of a big change takes.
const stepRows = 500

const queueColumns = `queue.event, queue.endpoint, queue.queued_at, queue.account, queue.sequence, queue.class, queue.due, queue.type,
	queue.size, queue.priority, queue.order_key, queue.origin, queue.tried_at, queue.step, queue.pulled`

func scanQueuedAnd(r row, more ...any) (*webhook.Delivery, error) {
	var d webhook.Delivery
	var pulled int64
	err := r.Scan(append([]any{&d.Event, &d.Endpoint.Stamp, &d.QueuedAt, &d.Endpoint.Account, &d.Sequence, &d.Class, &d.Due, &d.Type,
		&d.Size, &d.Priority, &d.OrderKey, &d.Origin, &d.TriedAt, &d.Step, &pulled}, more...)...)
	d.Pulled = pulled != 0
	return &d, err
}

func scanQueued(r row) (*webhook.Delivery, error) { return scanQueuedAnd(r) }

// Scan returns a page of an endpoint's queue.
func (s *Store) Scan(ctx context.Context, scan webhook.Scan) ([]*webhook.Delivery, error) {
	q := s.db.reader(ctx)
	rows, err := collect(q, stmt("SELECT "+queueColumns+` FROM queue
		WHERE endpoint = ? AND (class, due, event) >= (?, ?, ?) AND class <= ? AND class < 7 ORDER BY class, due, event LIMIT ?`,
		scan.Endpoint.Stamp, int64(scan.From.Class), scan.From.Due, scan.From.Event, int64(scan.Through), scan.Limit), scanQueued)
	if err != nil {
		return nil, err
	}
	var wanted []webhook.ID
	now, byEvent := time.Now(), map[webhook.Stamp]*webhook.Delivery{}
	for _, d := range rows {
		if d.Size <= scan.MaxPayload && !d.DueAt().After(now) {
			wanted, byEvent[d.Event] = append(wanted, d.EventID()), d
		}
	}
	events, err := s.events(q, wanted)
	if err != nil {
		return nil, err
	}
	for _, e := range events {
		byEvent[e.ID.Stamp].Payload = e
	}
	return rows, nil
}

// Sweep tells found of the first delivery in each class of the queue of each endpoint in shards.
func (s *Store) Sweep(ctx context.Context, shards webhook.Shards, found func(webhook.Route, []webhook.Position)) error {
	type first struct {
		endpoint webhook.ID
		at       webhook.Position
	}
	var endpoint webhook.ID
	var positions []webhook.Position
	for last := (first{}); ; {
		// Each read starts past the last class seen, so a long backlog is skipped, not read.
		rows, err := collect(s.db.reader(ctx), stmt(`SELECT endpoint, account, class, due, event FROM queue
			WHERE (endpoint, class, due) >= (?, ?, 0) AND class < 7 ORDER BY endpoint, class, due, event LIMIT 32`, last.endpoint.Stamp, int64(last.at.Class)+1),
			func(r row) (f first, err error) {
				err = r.Scan(&f.endpoint.Stamp, &f.endpoint.Account, &f.at.Class, &f.at.Due, &f.at.Event)
				return f, err
			})
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return s.announce(ctx, endpoint, positions, found)
		}
		for _, next := range rows {
			if next.endpoint != endpoint {
				if err := s.announce(ctx, endpoint, positions, found); err != nil {
					return err
				}
				endpoint, positions = next.endpoint, nil
			}
			if shards.Has(endpoint.Account) && (len(positions) == 0 || next.at.Class != last.at.Class) {
				positions = append(positions, next.at)
			}
			last = next
		}
	}
}

func (s *Store) announce(ctx context.Context, endpoint webhook.ID, positions []webhook.Position, found func(webhook.Route, []webhook.Position)) error {
	if len(positions) == 0 {
		return nil
	}
	route, err := s.Route(ctx, endpoint)
	if webhook.HasCode(err, webhook.CodeNotFound) {
		return nil // its deletion job will take the rows
	}
	if err == nil {
		found(route, positions)
	}
	return err
}

// Expire fails an endpoint's deliveries that were queued before a time, in small steps.
func (s *Store) Expire(ctx context.Context, endpoint webhook.ID, fence webhook.Fence, queuedBefore time.Time, why webhook.Reason) error {
	for after := webhook.Stamp(0); ; {
		// A shard on its way out sends nothing until this ends, so the rest is left to its next owner.
		if lease := s.Lease(); !lease.Until.IsZero() && !lease.Serving.Has(endpoint.Account) {
			return nil
		}
		c := stmt("SELECT "+queueColumns+" FROM queue WHERE endpoint = ? AND event > ? AND class > 0", endpoint.Stamp, after)
		if why != webhook.ReasonDisabled {
			c.and("event < ?", webhook.StampAt(queuedBefore)) // nothing is queued before it is published
		}
		c.add(" ORDER BY event LIMIT ?", stepRows)
		seen, err := collect(s.db.reader(ctx), c, scanQueued)
		if err != nil || len(seen) == 0 {
			return err
		}
		var old []*webhook.Delivery
		for _, d := range seen {
			if after = d.Event; d.QueuedAt < queuedBefore.UnixMilli() {
				old = append(old, d)
			}
		}
		if len(old) == 0 {
			continue
		}
		err = s.write(ctx, func(c *change) error {
			if err := c.requireFence(endpoint.Account, fence); err != nil {
				return err
			}
			account, err := c.lockAccount(endpoint.Account, "")
			if err != nil {
				return err
			}
			// Once it is enabled again the rest is sent: a replay may already have passed them.
			if ep := account.Endpoint(endpoint.Stamp); why == webhook.ReasonDisabled && (ep == nil || ep.Status != webhook.Disabled) {
				return errOutdated
			}
			_, err = c.remove(old, webhook.Failed, why)
			return err
		})
		if errors.Is(err, errOutdated) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

var errOutdated = webhook.Refuse(webhook.CodeConflict, "", "the endpoint has changed")

// Disable disables an endpoint, unless it was enabled or given a new URL after seen.
func (s *Store) Disable(ctx context.Context, seen *webhook.Endpoint, fence webhook.Fence, why webhook.Reason) error {
	ctx = Audited(ctx, func() webhook.AuditEntry {
		return webhook.AuditEntry{ID: seen.ID, Actor: webhook.ActorDoorbell, Action: "endpoint.disabled", Target: webhook.KindEndpoint.Format(seen.ID), Detail: string(why)}
	})
	err := s.write(ctx, func(c *change) error {
		if err := c.requireFence(seen.ID.Account, fence); err != nil {
			return err
		}
		account, old, err := c.lockEndpoint(seen.ID)
		if err != nil {
			return err
		}
		if old.Epoch != seen.Epoch || old.Status == webhook.Disabled {
			return errOutdated
		}
		next := *old
		next.Status, next.DisabledReason = webhook.Disabled, why
		if err := c.follow(old, &next); err != nil {
			return err
		}
		return c.putEndpoint(account, &next)
	})
	if errors.Is(err, errOutdated) || webhook.HasCode(err, webhook.CodeNotFound) {
		return nil
	}
	return err
}

// Backlog returns how many deliveries wait for an endpoint, and since when the
// one of its oldest event has.
func (s *Store) Backlog(ctx context.Context, endpoint webhook.ID) (waiting int64, since time.Time, err error) {
	err = s.db.reader(ctx).query(`SELECT (SELECT count(*) FROM queue WHERE endpoint = ?),
		coalesce((SELECT queued_at FROM queue WHERE endpoint = ? AND class > 0 ORDER BY event LIMIT 1), 0)`, func(r row) error {
		var queuedAt int64
		err := r.Scan(&waiting, &queuedAt)
		since = moment(queuedAt)
		return err
	}, endpoint.Stamp, endpoint.Stamp)
	return waiting, since, err
}
