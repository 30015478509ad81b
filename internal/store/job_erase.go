package store

import (
	"cmp"
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// settleTime is how long after a request has ended its outcome, rollups and notices may still be written.
const settleTime = 15 * time.Second

// DeleteAccount ends an account's keys, sign-ins, endpoints and jobs, takes its
// name, and stores the job that erases the rest. No request that is open now
// lasts longer than timeout. If the account is being erased already, job
// becomes the one that does so.
//
// The job's stamp parts the account's two lives: all that is below it goes, and
// whatever a later use of the name brings is above it.
func (s *Store) DeleteAccount(ctx context.Context, job *webhook.Job, timeout time.Duration) error {
	key := job.ID.Account
	var running []*webhook.Job
	err := s.write(ctx, func(c *change) error {
		account, err := c.lockAccount(key, "")
		if running = nil; err != nil {
			return err
		}
		if !account.Exists {
			running, err = c.runningJobs(key, webhook.JobErase)
			return cmp.Or(err, webhook.NotFound("account"))
		}
		job.QuietAt = millis(c.now.Add(timeout + settleTime))
		if err := c.insertJob(job); err != nil {
			return err
		}
		for _, change := range []clause{
			stmt("UPDATE accounts SET name = '', profile = '', paused = 0, erased = ?, purged = ? WHERE id = ?", job.ID.Stamp, job.ID.Stamp, key),
			stmt("UPDATE endpoints SET status = 'deleted', ask_at = 0 WHERE account = ? AND status <> 'deleted'", key),
			stmt("UPDATE jobs SET finished_at = ? WHERE finished_at = 0 AND account = ? AND kind <> ?", millis(c.now), key, string(webhook.JobErase)),
			stmt("UPDATE misfits SET event = 0, account = 0, error = 'its account has been deleted' WHERE account = ?", key),
			stmt("DELETE FROM sign_ins WHERE account = ?", key),
			stmt("DELETE FROM api_keys WHERE account = ?", key),
		} {
			if _, err := c.tx.exec(change.text, change.args...); err != nil {
				return err
			}
		}
		return c.advance(&webhook.Account{Key: key, Version: account.Version, Erased: job.ID.Stamp})
	})
	if len(running) > 0 && webhook.HasCode(err, webhook.CodeNotFound) {
		*job, err = *running[0], nil
	}
	return err
}

// stage reads the next rows of one kind that an erasure removes, and moves the
// job past them. It returns no work when none are left.
type stage func(e erasure) (work, error)

// erasure is a job that erases an account, for the length of one step.
type erasure struct {
	*webhook.Job
	store *Store
	q     reader
}

// stages are in an order that lets nothing come back: only a row in the queue
// becomes a delivery, and the endpoints, by which late rows are found, go last.
// A running job holds its place in this list.
var stages = []stage{
	erasure.mail,
	erasure.jobs,
	erasure.auditLog,
	eachEndpoint(erasure.queue),
	eachEndpoint(deliveriesIn(webhook.Succeeded)),
	eachEndpoint(deliveriesIn(webhook.Failed)),
	eachEndpoint(deliveriesIn(webhook.Skipped)),
	eachEndpoint(erasure.attempts),
	eventsIn("events_by_account", "test = 0"),
	eventsIn("events_tests", "test = 1"),
	erasure.idempotencyKeys,
	erasure.rejectedRecords,
	erasure.awaitQuiet,
	eachEndpoint(erasure.operatorNotices),
	erasure.mail,
	erasure.rollups,
	eachEndpoint(erasure.revisions),
	erasure.endpoints,
}

// findErasable is findStep for an erasure.
func (s *Store) findErasable(ctx context.Context, job *webhook.Job) (work, error) {
	for ; job.Stage < len(stages); job.Stage, job.AtEndpoint, job.AtEvent = job.Stage+1, 0, 0 {
		if step, err := stages[job.Stage](erasure{job, s, s.db.reader(ctx)}); step != nil || err != nil {
			return step, err
		}
	}
	job.FinishedAt = time.Now()
	return nil, nil
}

// progressOnly is the work of a step that has only moved its job on.
func progressOnly(*change, *webhook.Account) (int64, error) { return 0, nil }

// ownEndpoints returns some of the erased endpoints, from AtEndpoint on.
func (e erasure) ownEndpoints(limit int) ([]webhook.Stamp, error) {
	src := e.below("id", "endpoints", "endpoints_by_account", e.AtEndpoint)
	src.page.Limit = limit - 1
	return collect(e.q, e.store.db.top(src), scalar[webhook.Stamp])
}

// eachEndpoint runs a stage with AtEndpoint at each of the erased endpoints in turn.
func eachEndpoint(find stage) stage {
	return func(e erasure) (work, error) {
		endpoints, err := e.ownEndpoints(endpointsPerStep)
		if err != nil {
			return nil, err
		}
		for _, endpoint := range endpoints {
			if endpoint != e.AtEndpoint {
				e.AtEndpoint, e.AtEvent = endpoint, 0
			}
			if step, err := find(e); step != nil || err != nil {
				return step, err
			}
			e.AtEndpoint, e.AtEvent = endpoint+1, 0
		}
		if len(endpoints) < endpointsPerStep {
			return nil, nil
		}
		return progressOnly, nil
	}
}

// awaitQuiet rests the job until the requests that were open have left all their traces.
func (e erasure) awaitQuiet() (work, error) {
	endpoints, err := e.ownEndpoints(1)
	if err != nil || len(endpoints) == 0 || e.ResumeAt != 0 {
		return nil, err
	}
	e.ResumeAt = e.QuietAt
	return progressOnly, nil
}
