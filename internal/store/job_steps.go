package store

import (
	"context"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// endpointsPerStep is how many endpoints with nothing to do one step passes over.
const endpointsPerStep = 200

// work is one step's writes, under the account's lock. It returns how many deliveries it changed.
type work func(c *change, account *webhook.Account) (int64, error)

// findStep reads a job's next rows, outside the writer, and moves the job past them.
func (s *Store) findStep(ctx context.Context, job *webhook.Job) (webhook.ID, work, error) {
	if job.Kind == webhook.JobErase {
		step, err := s.findErasable(ctx, job)
		return job.ID, step, err
	}
	q := s.db.reader(ctx)
	c := stmt("SELECT id, account FROM endpoints WHERE id >= ?", job.AtEndpoint)
	c.join(selectedEndpoints(job, "id"))
	c.add(" ORDER BY id LIMIT ?", endpointsPerStep)
	endpoints, err := collect(q, c, scanID)
	if err != nil {
		return webhook.ID{}, nil, err
	}
	for _, endpoint := range endpoints {
		if endpoint.Stamp != job.AtEndpoint {
			job.AtEndpoint, job.AtEvent = endpoint.Stamp, 0
		}
		find := s.findWaiting
		if job.Kind == webhook.JobReplay {
			find = s.findReplay
		}
		if step, err := find(ctx, job, endpoint); step != nil || err != nil {
			return endpoint, step, err
		}
		job.AtEndpoint, job.AtEvent = endpoint.Stamp+1, 0
	}
	if len(endpoints) < endpointsPerStep {
		job.FinishedAt = time.Now()
	}
	return webhook.ID{Account: job.ID.Account}, nil, nil
}

func selectedEndpoints(job *webhook.Job, idColumn string) (c clause) {
	if job.ID.Account != 0 {
		c.and("endpoints.account = ?", job.ID.Account)
	}
	if job.Endpoint != 0 {
		c.and(idColumn+" = ?", job.Endpoint)
	}
	if job.Kind == webhook.JobReplay && job.Endpoint == 0 {
		c.and("endpoints.status <> 'disabled' AND endpoints.status <> 'deleted'")
	}
	return c
}

// selectedEvents bounds a job to its time range. A replay or a cancelling
// leaves alone what is published after it began.
func selectedEvents(job *webhook.Job, column string) clause {
	c := within(column, job.Since, job.Until)
	if job.Kind == webhook.JobReplay || job.Kind == webhook.JobCancel {
		c.and(column+" < ?", job.ID.Stamp)
	}
	return c
}

// findWaiting finds the next step of a job that works on the queue.
func (s *Store) findWaiting(ctx context.Context, job *webhook.Job, endpoint webhook.ID) (work, error) {
	c := stmt("SELECT event FROM queue WHERE endpoint = ? AND event > ?", endpoint.Stamp, job.AtEvent)
	c.join(selectedEvents(job, "event"))
	c.add(" ORDER BY event LIMIT ?", stepRows)
	events, err := collect(s.db.reader(ctx), c, scalar[webhook.Stamp])
	if err != nil || len(events) == 0 {
		return nil, err
	}
	if job.Kind == webhook.JobReorder && len(events) < stepRows {
		return nil, nil // its last step takes these, or new events would keep it going
	}
	first, last := events[0], events[len(events)-1]
	job.AtEvent = last
	return func(c *change, account *webhook.Account) (int64, error) {
		rows, err := collect(c.tx, stmt("SELECT "+queueColumns+" FROM queue WHERE endpoint = ? AND event BETWEEN ? AND ? ORDER BY event", endpoint.Stamp, first, last), scanQueued)
		switch {
		case err != nil:
			return 0, err
		case job.Kind == webhook.JobReorder:
			return c.reorder(account, endpoint, rows)
		case job.Kind == webhook.JobDelete:
			return c.remove(rows, webhook.Skipped, webhook.ReasonDeleted)
		default:
			rows = slices.DeleteFunc(rows, func(d *webhook.Delivery) bool {
				replayedSince := d.Origin == webhook.TriggerReplay && d.QueuedAt > job.QueuedBy
				return replayedSince || d.Origin == webhook.TriggerTest || !webhook.TypeMatches(job.Type, d.Type)
			})
			return c.remove(rows, webhook.Skipped, webhook.ReasonCancelled)
		}
	}, nil
}

var (
	// selectHead passes over events that are yet to be erased, so that no replay sends them to a later endpoint.
	selectHead = &bulk{statement: "SELECT " + headColumns + ` FROM events e WHERE e.id = ? AND e.account = ?
		AND e.id + 0 > (SELECT erased FROM accounts WHERE id = e.account) LIMIT 1`}
	deleteEnded = &bulk{statement: "DELETE FROM deliveries WHERE event = ? AND endpoint = ?"}
)

func eventArgs(ids []webhook.Stamp, account webhook.AccountKey) []values {
	args := make([]values, len(ids))
	for i, id := range ids {
		args[i] = values{int64(id), int64(account)}
	}
	return args
}

// CountJob returns how many deliveries a job would change if it ran now.
func (s *Store) CountJob(ctx context.Context, job *webhook.Job, subscriber *webhook.Endpoint) (total int64, err error) {
	var c clause
	switch {
	case job.Kind == webhook.JobErase:
		return one(s.db.reader(ctx), stmt(`SELECT CAST(coalesce(sum((SELECT count(*) FROM queue WHERE endpoint = e.id)
			+ (SELECT count(*) FROM deliveries WHERE endpoint = e.id)), 0) AS BIGINT) FROM endpoints e WHERE account = ?`, job.ID.Account), scalar[int64])
	case job.All && (subscriber.Filter != "" || len(subscriber.Channels) > 0):
		return s.countMatches(ctx, *job, subscriber.ID)
	case job.All:
		c = stmt(`SELECT type, count(*) FROM events WHERE account = ? AND test = 0
			AND NOT EXISTS (SELECT 1 FROM queue WHERE event = events.id AND endpoint = ? AND class > 0)`, job.ID.Account, job.Endpoint)
		c.join(selectedEvents(job, "id"))
		c.add(" GROUP BY type")
	case job.Kind == webhook.JobReplay:
		c = stmt(`SELECT '', count(*) FROM endpoints CROSS JOIN deliveries d
			WHERE d.endpoint = endpoints.id AND d.state IN (2, 3) AND d.reason <> ?`, string(webhook.ReasonCancelled))
		c.join(ofType("d.type || ''", job.Type))
	default:
		c = stmt("SELECT '', count(*) FROM endpoints CROSS JOIN queue d WHERE d.endpoint = endpoints.id AND d.class > 0")
		c.join(ofType("d.type", job.Type))
	}
	if !job.All {
		c.join(selectedEndpoints(job, "endpoints.id"))
		c.join(selectedEvents(job, "d.event"))
	}
	err = s.db.reader(ctx).query(c.text, func(r row) error {
		var eventType string
		var n int64
		err := r.Scan(&eventType, &n)
		if !job.All || subscriber.Subscribes(eventType) && webhook.TypeMatches(job.Type, eventType) {
			total += n
		}
		return err
	}, c.args...)
	return total, err
}
