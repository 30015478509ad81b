package store

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const jobColumns = "id, account, kind, selection, total, done, stage, at_endpoint, at_event, resume_at, finished_at"

func scanJob(r row) (*webhook.Job, error) {
	var job webhook.Job
	var selection string
	var finishedAt int64
	if err := r.Scan(&job.ID.Stamp, &job.ID.Account, &job.Kind, &selection, &job.Total, &job.Done, &job.Stage, &job.AtEndpoint, &job.AtEvent, &job.ResumeAt, &finishedAt); err != nil {
		return nil, err
	}
	job.FinishedAt = moment(finishedAt)
	return &job, json.Unmarshal([]byte(selection), &job.Selection)
}

// insertJob draws the job's stamp anew: under its account's lock, if that is
// held, so that it is above all that the account has.
func (c *change) insertJob(job *webhook.Job) error {
	if head := c.heads[job.ID.Account]; head != nil {
		job.ID.Stamp = c.stamp(head)
	} else {
		job.ID.Stamp = c.store.stamps.Next(c.now, 0)
	}
	selection, err := json.Marshal(job.Selection)
	if err != nil {
		return err
	}
	c.JobStarted = true
	_, err = c.tx.exec("INSERT INTO jobs (id, account, kind, selection, total) VALUES (?, ?, ?, ?, ?)",
		job.ID.Stamp, job.ID.Account, string(job.Kind), string(selection), job.Total)
	return err
}

// StartJob stores a job. If alone is set, its account must have no other of its kind running.
func (s *Store) StartJob(ctx context.Context, job *webhook.Job, alone bool) error {
	return s.write(ctx, func(c *change) error {
		if alone {
			if _, err := c.lockAccount(job.ID.Account, ""); err != nil {
				return err
			}
			running, err := c.runningJobs(job.ID.Account, job.Kind)
			if err != nil {
				return err
			}
			if len(running) > 0 {
				return webhook.Refuse(webhook.CodeConflict, "", "another %s is still running: %s", job.Kind, webhook.KindJob.Format(running[0].ID))
			}
		}
		if job.Kind == webhook.JobCancel {
			if err := c.stopReplays(job); err != nil {
				return err
			}
		}
		return c.insertJob(job)
	})
}

func (c *change) runningJobs(account webhook.AccountKey, kind webhook.JobKind) ([]*webhook.Job, error) {
	return collect(c.tx, stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND account = ? AND kind = ?", account, string(kind)), scanJob)
}

// stopReplays ends the running replays that a cancelling covers whole, which would go on queueing behind it.
func (c *change) stopReplays(cancel *webhook.Job) error {
	cancel.QueuedBy = millis(c.now)
	running, err := collect(c.tx, stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND kind = ?", string(webhook.JobReplay)), scanJob)
	for i := 0; err == nil && i < len(running); i++ {
		if cancel.Covers(running[i]) {
			_, err = c.tx.exec("UPDATE jobs SET finished_at = ?, total = done WHERE id = ?", millis(c.now), running[i].ID.Stamp)
		}
	}
	return err
}

// Job returns a job.
func (s *Store) Job(ctx context.Context, id webhook.ID) (*webhook.Job, error) {
	job, err := one(s.db.reader(ctx), stmt("SELECT "+jobColumns+" FROM jobs WHERE id = ? AND account = ?", id.Stamp, id.Account), scanJob)
	return job, orNotFound(err, "job")
}

// ListJobs returns a page of an account's jobs, or of all.
func (s *Store) ListJobs(ctx context.Context, account webhook.AccountKey, page Page) (List[*webhook.Job], error) {
	return list(s.db.reader(ctx), s.db.top(ofAccount(jobColumns, "jobs", account, page)), page, func(r row) (*webhook.Job, Cursor, error) {
		job, err := scanJob(r)
		if err != nil {
			return nil, Cursor{}, err
		}
		return job, Cursor{int64(job.ID.Stamp)}, nil
	})
}

// ofAccount reads a table by id, through its index by account if one is given.
func ofAccount(columns, table string, account webhook.AccountKey, page Page) source {
	src := source{columns: columns, table: table, where: page.after("id"), order: []string{"id"}, page: page}
	if account != 0 {
		src.index, src.prefix = table+"_by_account", []equal{{"account", account}}
	}
	return src
}

// RunningJobs returns some unfinished jobs that are not resting, after an id, oldest first.
func (s *Store) RunningJobs(ctx context.Context, after webhook.Stamp) ([]*webhook.Job, error) {
	return collect(s.db.reader(ctx), stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND id > ? AND resume_at <= ? ORDER BY id LIMIT 100",
		after, millis(time.Now())), scanJob)
}

var errMovedOn = webhook.Refuse(webhook.CodeConflict, "", "the job has moved on")

// StepJob takes a job one step further. The step and its progress commit together.
func (s *Store) StepJob(ctx context.Context, job *webhook.Job) error {
	next := *job
	endpoint, work, err := s.findStep(ctx, &next)
	if err != nil {
		return err
	}
	err = s.write(ctx, func(c *change) error {
		account, err := c.lockAccount(endpoint.Account, "")
		if err != nil {
			return err
		}
		// Only the first to take this step counts. An erasure may have taken the job itself.
		counted, err := collect(c.tx, stmt("SELECT done FROM jobs WHERE id = ? AND stage = ? AND at_endpoint = ? AND at_event = ? AND finished_at = 0",
			job.ID.Stamp, job.Stage, job.AtEndpoint, job.AtEvent), scalar[int64])
		if err != nil || len(counted) == 0 {
			return cmp.Or(err, errMovedOn)
		}
		var changed, rest int64
		if work != nil {
			changed, err = work(c, account)
		}
		finished := !next.FinishedAt.IsZero()
		if err == nil && finished && job.Kind == webhook.JobReorder {
			rest, err = c.finishReordering(job)
		}
		if err != nil {
			return err
		}
		done := counted[0] + changed + rest
		total := max(job.Total, done)
		if finished {
			total = done
		}
		_, err = c.tx.exec("UPDATE jobs SET stage = ?, at_endpoint = ?, at_event = ?, resume_at = ?, done = ?, total = ?, finished_at = ? WHERE id = ?",
			next.Stage, next.AtEndpoint, next.AtEvent, next.ResumeAt, done, total, millis(next.FinishedAt), job.ID.Stamp)
		return err
	})
	if webhook.HasCode(err, webhook.CodeConflict) {
		return nil
	}
	return err
}
