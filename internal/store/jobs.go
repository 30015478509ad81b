package store

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const jobColumns = "id, account, kind, selection, total, done, at_endpoint, at_event, finished_at"

func scanJob(r row) (*webhook.Job, error) {
	var job webhook.Job
	var selection string
	var finishedAt int64
	if err := r.Scan(&job.ID.Stamp, &job.ID.Account, &job.Kind, &selection, &job.Total, &job.Done, &job.AtEndpoint, &job.AtEvent, &finishedAt); err != nil {
		return nil, err
	}
	job.FinishedAt = moment(finishedAt)
	return &job, json.Unmarshal([]byte(selection), &job.Selection)
}

func (c *change) insertJob(job *webhook.Job) error {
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
			running, err := collect(c.tx, stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND account = ? AND kind = ?", job.ID.Account, string(job.Kind)), scanJob)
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

// RunningJobs returns some unfinished jobs after an id, oldest first.
func (s *Store) RunningJobs(ctx context.Context, after webhook.Stamp) ([]*webhook.Job, error) {
	return collect(s.db.reader(ctx), stmt("SELECT "+jobColumns+" FROM jobs WHERE finished_at = 0 AND id > ? ORDER BY id LIMIT 100", after), scanJob)
}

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
		// Only the first to take this step counts.
		current, err := one(c.tx, stmt("SELECT "+jobColumns+" FROM jobs WHERE id = ?", job.ID.Stamp), scanJob)
		if err != nil || current.AtEndpoint != job.AtEndpoint || current.AtEvent != job.AtEvent || !current.FinishedAt.IsZero() {
			return orChanged(err)
		}
		if work != nil {
			done, err := work(c, account)
			if next.Done += done; err != nil {
				return err
			}
		}
		if !next.FinishedAt.IsZero() {
			var rest int64
			if job.Kind == webhook.JobReorder {
				rest, err = c.finishReordering(job)
			}
			next.Done += rest
			next.Total = next.Done
		}
		if err == nil {
			_, err = c.tx.exec("UPDATE jobs SET at_endpoint = ?, at_event = ?, done = ?, total = ?, finished_at = ? WHERE id = ?",
				next.AtEndpoint, next.AtEvent, next.Done, max(next.Total, next.Done), millis(next.FinishedAt), job.ID.Stamp)
		}
		return err
	})
	if webhook.HasCode(err, webhook.CodeConflict) {
		return nil
	}
	return err
}

func orChanged(err error) error {
	if err != nil {
		return err
	}
	return webhook.Refuse(webhook.CodeConflict, "", "the job has moved on")
}
