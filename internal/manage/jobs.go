package manage

import (
	"context"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const countPatience = 2 * time.Second

// Bulk picks deliveries to replay or cancel. Empty fields pick all.
type Bulk struct {
	Account, Endpoint, Type string
	Since, Until            time.Time // bound when the events were published
	All                     bool      // replay delivered events too; needs Endpoint
	DryRun                  bool      // only count
}

// Replay queues failed and skipped deliveries again, at low priority.
func (s *Session) Replay(ctx context.Context, bulk Bulk) (*webhook.Job, error) {
	return s.startJob(ctx, Manage, webhook.JobReplay, bulk)
}

// ReplayEndpoint is Replay for an endpoint that must exist.
func (s *Session) ReplayEndpoint(ctx context.Context, bulk Bulk) (*webhook.Job, error) {
	if _, err := s.id(Manage, webhook.KindEndpoint, bulk.Endpoint); err != nil {
		return nil, err
	}
	return s.Replay(ctx, bulk)
}

// Cancel skips waiting deliveries.
func (s *Session) Cancel(ctx context.Context, bulk Bulk) (*webhook.Job, error) {
	return s.startJob(ctx, Manage, webhook.JobCancel, bulk)
}

func (s *Session) startJob(ctx context.Context, p Permission, kind webhook.JobKind, bulk Bulk) (*webhook.Job, error) {
	in, err := s.account(p, bulk.Account)
	if err != nil {
		return nil, err
	}
	selection := webhook.Selection{Account: in.name, Type: bulk.Type, Since: bulk.Since, Until: bulk.Until, All: bulk.All}
	if selection.Endpoint, err = s.filterID(p, &in, webhook.KindEndpoint, bulk.Endpoint); err != nil {
		return nil, err
	}
	if bulk.Type != "" {
		if err := webhook.CheckPattern("type", bulk.Type); err != nil {
			return nil, err
		}
	}
	if !bulk.Until.IsZero() && bulk.Until.Before(bulk.Since) {
		return nil, webhook.Invalid("until", "is before since")
	}
	var route webhook.Route
	if selection.Endpoint != 0 {
		if route, err = s.route(ctx, p, bulk.Endpoint); err != nil {
			return nil, err
		}
		if selection.Account = route.Account.Name; kind == webhook.JobReplay && route.Endpoint.Status == webhook.Disabled && !bulk.DryRun {
			return nil, webhook.Refuse(webhook.CodeConflict, "endpoint", "is disabled; enable it, then replay")
		}
	}
	job, err := s.planJob(ctx, kind, in.key, selection, route.Endpoint, bulk.DryRun)
	if err != nil || bulk.DryRun {
		return job, err
	}
	return job, s.store.StartJob(s.audited(ctx, "deliveries."+string(kind), webhook.KindJob, &job.ID, describe(job)), job, s.isCustomer())
}

// planJob returns a job with its total, not yet stored. A dry run's has no stamp.
func (s *Session) planJob(ctx context.Context, kind webhook.JobKind, account webhook.AccountKey, selection webhook.Selection, ep *webhook.Endpoint, dryRun bool) (job *webhook.Job, err error) {
	job = &webhook.Job{Kind: kind, Selection: selection}
	if job.ID, err = s.store.IDAfterEvents(ctx, account); err != nil {
		return nil, err
	}
	if dryRun {
		job.Total, err = s.store.CountJob(ctx, job, ep)
		job.ID.Stamp = 0
		return job, err
	}
	// The total only shows progress, so a count that takes long must not hold up the job.
	counting, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	if job.Total, err = s.store.CountJob(counting, job, ep); counting.Err() != nil {
		err = ctx.Err()
	}
	return job, err
}

// Job returns a job with its progress.
func (s *Session) Job(ctx context.Context, text string) (*webhook.Job, error) {
	id, err := s.id(Read, webhook.KindJob, text)
	if err != nil {
		return nil, err
	}
	return s.store.Job(ctx, id)
}

// Jobs lists jobs.
func (s *Session) Jobs(ctx context.Context, account string, page store.Page) (store.List[*webhook.Job], error) {
	in, err := s.account(Read, account)
	if err != nil {
		return store.List[*webhook.Job]{}, err
	}
	return s.store.ListJobs(ctx, in.key, page)
}

// describe says for the audit log what a job selects.
func describe(job *webhook.Job) string {
	text := fmt.Sprint(job.Total, " deliveries")
	if job.Endpoint != 0 {
		text += " to " + webhook.KindEndpoint.Format(webhook.ID{Stamp: job.Endpoint, Account: job.ID.Account})
	}
	if job.Type != "" {
		text += " of type " + job.Type
	}
	if !job.Since.IsZero() {
		text += " since " + job.Since.Format(webhook.TimeLayout)
	}
	if !job.Until.IsZero() {
		text += " until " + job.Until.Format(webhook.TimeLayout)
	}
	return text
}
