package manage

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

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
	job, err := s.planJob(ctx, kind, in.key, selection, route.Endpoint)
	if err != nil || bulk.DryRun {
		return unstarted(job), err
	}
	return job, s.store.StartJob(ctx, job, s.isCustomer())
}

// planJob returns a job with its total, not yet stored.
func (s *Session) planJob(ctx context.Context, kind webhook.JobKind, account webhook.AccountKey, selection webhook.Selection, ep *webhook.Endpoint) (job *webhook.Job, err error) {
	job = &webhook.Job{ID: s.store.NewID(time.Now(), account), Kind: kind, Selection: selection}
	job.Total, err = s.store.CountJob(ctx, job, ep)
	return job, err
}

// unstarted marks a job as a dry run, by taking its stamp.
func unstarted(job *webhook.Job) *webhook.Job {
	job.ID.Stamp = 0
	return job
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
