package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/client"
)

// A job is watched closely at first, since most are done at once.
const (
	firstJobPoll = 10 * time.Millisecond
	jobPoll      = 200 * time.Millisecond
)

// jobFlags pick the deliveries that a job changes.
type jobFlags struct {
	session
	Account  string `help:"Only this account's."`
	Endpoint string `help:"Only this endpoint's." placeholder:"ID"`
	Type     string `help:"Only this type, or a family such as order.*."`
	period
	All    bool `help:"Needed if there is no filter."`
	DryRun bool `help:"Only count."`
	NoWait bool `help:"Start the job, and do not wait for its end."`
}

type startJob func(*client.Client, context.Context, client.Selection) (*client.Job, error)

func (f *jobFlags) run(ctx context.Context, verb, done string, start startJob) (err error) {
	picked := client.Selection{Account: f.Account, Endpoint: f.Endpoint, Type: f.Type, DryRun: f.DryRun}
	if picked.Since, picked.Until, err = f.bounds(); err != nil {
		return err
	}
	if picked == (client.Selection{}) && !f.All {
		return usageError("that would %s the deliveries of every account; give a filter such as --account, or --all, or --dry-run", verb)
	}
	return ask(f.session, func(d *client.Client) (*client.Job, error) {
		job, err := start(d, ctx, picked)
		if err != nil || f.NoWait {
			return job, err
		}
		return f.await(ctx, job)
	}, func(job *client.Job) {
		switch {
		case job.DryRun:
			say("Would %s %s.", verb, counted(job.Total, "delivery"))
		case job.State == "done":
			say(done, counted(job.Done, "delivery"))
		default:
			say("Started %s, to %s %s.", job.ID, verb, counted(job.Total, "delivery"))
		}
	})
}

func (f *jobFlags) await(ctx context.Context, job *client.Job) (*client.Job, error) {
	doorbell, err := f.dial(f.Data, retryPatiently)
	if err != nil || job.State == "done" {
		return job, err
	}
	var bar progress
	bar.start(job.ID, job.Total)
	defer bar.clear()
	for id, gap := job.ID, firstJobPoll; job.State != "done"; gap = min(2*gap, jobPoll) {
		time.Sleep(gap)
		before := job.Done
		if job, err = doorbell.Job(ctx, id); err != nil {
			return nil, fmt.Errorf("%s goes on in the server, but is no longer watched: %w", id, err)
		}
		bar.add(job.Done - before)
	}
	return job, nil
}

type replayCommand struct {
	jobFlags
	Which string `help:"undelivered is failed and skipped; all is every event that --endpoint subscribes to." enum:"undelivered,all" default:"undelivered"`
}

func (*replayCommand) Help() string {
	return `Examples:

  doorbell replay --account acct_1 --since 2d --dry-run
  doorbell replay --endpoint ep_01JH… --which all --since 2027-01-02`
}

func (c *replayCommand) Run(ctx context.Context) error {
	start := (*client.Client).Replay
	if c.Which == "all" {
		if c.Endpoint == "" || c.Account != "" {
			return usageError("--which all needs --endpoint, and takes no --account")
		}
		start = func(d *client.Client, ctx context.Context, s client.Selection) (*client.Job, error) {
			return d.ReplayEndpoint(ctx, s.Endpoint, client.EndpointReplay{Which: c.Which, Type: s.Type, Since: s.Since, Until: s.Until, DryRun: s.DryRun})
		}
	}
	return c.run(ctx, "replay", "Queued %s again.", start)
}

type cancelCommand struct{ jobFlags }

func (*cancelCommand) Help() string {
	return `Examples:

  doorbell cancel --type order.paid --since 30m --dry-run
  doorbell cancel --endpoint ep_01JH…`
}

func (c *cancelCommand) Run(ctx context.Context) error {
	return c.run(ctx, "cancel", "Cancelled %s.", (*client.Client).Cancel)
}
