package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type publishArchive struct {
	remote
	All    bool `help:"Publish the whole archive, which is needed if there is no filter."`
	DryRun bool `help:"Only say how many events would be published."`
}

func (*publishArchive) Help() string {
	return `Each becomes a new event, and goes to the endpoints that match it now. A second run within 72 hours makes no doubles.

Examples:

  doorbell archive publish --archive ./archive --account acct_1 --state failed --dry-run
  doorbell archive publish --archive ./archive --type 'order.*' --since 2027-01-02 --until 2027-01-03`
}

func (p *publishArchive) Run(ctx context.Context, c *archiveCommand) error {
	from, filter, err := c.open()
	if err != nil {
		return err
	}
	if filter == (archive.Filter{}) && !p.All && !p.DryRun {
		return usageError("that would send every archived event to its customer again; give a filter such as --account, or --all")
	}
	if now := time.Now(); filter.Until.IsZero() || filter.Until.After(now) {
		filter.Until = now // what we publish may itself be archived while we read
	}
	run := &republishing{}
	if !p.DryRun {
		if run.client, err = p.patientClient(ctx); err != nil {
			return err
		}
	}
	extent, err := from.Extent(ctx, filter)
	if err != nil {
		return err
	}
	run.bar.start("Going through the archive", extent)
	if err = from.Search(ctx, filter, run.bar.step, func(r *archive.Record) error { return run.add(ctx, r) }); err == nil {
		err = run.flush(ctx)
	}
	run.bar.clear()
	return run.report(err)
}

// A batch is sent once it reaches either. Its last event may add 5 MiB, of the 16 that the API takes.
const (
	batchEvents = 250
	batchBytes  = 4 << 20
)

// republishing sends one batch at a time, which keeps the order.
type republishing struct {
	client *client.Client // nil in a dry run
	bar    progress
	batch  []*archive.Record
	bytes  int

	published, refused, notices int64
}

func (r *republishing) add(ctx context.Context, record *archive.Record) error {
	switch {
	case record.Account == webhook.OperatorAccount:
		r.notices++
	case r.client == nil:
		r.published++
	default:
		record.Deliveries, record.Attempts = nil, nil
		r.batch, r.bytes = append(r.batch, record), r.bytes+len(record.Data)+len(record.Versions)
		if len(r.batch) >= batchEvents || r.bytes >= batchBytes {
			return r.flush(ctx)
		}
	}
	return nil
}

func (r *republishing) flush(ctx context.Context) error {
	if len(r.batch) == 0 {
		return nil
	}
	events := make([]client.NewEvent, len(r.batch))
	for i, e := range r.batch {
		events[i] = client.NewEvent{
			Account: e.Account, Type: e.Type, Data: []byte(e.Data), Versions: []byte(e.Versions), IdempotencyKey: "archive:" + e.ID, Priority: e.Priority,
			OrderingKey: e.OrderingKey, Channels: e.Channels, APIVersion: e.APIVersion, Reference: e.Reference, OccurredAt: time.Time(e.OccurredAt),
		}
		if events[i].OccurredAt.IsZero() {
			events[i].OccurredAt = time.Time(e.CreatedAt)
		}
	}
	results, err := r.client.PublishBatch(ctx, events)
	for i, result := range results {
		if result.Receipt != nil {
			r.published++
		} else if result.Error != nil {
			r.refused++
			r.bar.clear()
			note("%s was refused: %v", r.batch[i].ID, result.Error)
		}
	}
	r.batch, r.bytes = nil, 0
	return err
}

func (r *republishing) report(err error) error {
	if err != nil {
		return fmt.Errorf("stopped after %s, and can be run again: %w", counted(r.published, "event"), err)
	}
	if r.client == nil {
		fmt.Printf("Would publish %s.\n", counted(r.published, "event"))
	} else {
		fmt.Printf("Published %s.\n", counted(r.published, "event"))
	}
	if r.notices > 0 {
		fmt.Printf("Left out %s to the operator, which only Doorbell publishes.\n", counted(r.notices, "notice"))
	}
	if r.refused > 0 {
		return someRefused(r.published, fmt.Errorf("the server refused %s", counted(r.refused, "event")))
	}
	return nil
}
