package store_test

import (
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestJobsGoOnFromTheirLastStepAfterARestart(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		const count = stepSize + 20
		wantProgress := func(id webhook.ID, done int64, finished bool) *webhook.Job {
			t.Helper()
			job, err := r.Job(t.Context(), id)
			if r.must(err); job.Done != done || job.Total != count || job.FinishedAt.IsZero() == finished {
				t.Fatalf("job: %+v; want %d of %d, finished: %t", job, done, count, finished)
			}
			return job
		}
		r.publish("", count)
		cancel := r.startJob(webhook.JobCancel, webhook.Selection{})
		before := wantProgress(cancel, 0, false)
		r.step()
		r.must(r.StepJob(t.Context(), before)) // as after a commit whose answer was lost
		wantProgress(cancel, stepSize, false)
		r.publish("", 1) // after the job began, so not its business
		r.reopen()
		r.finishJobs()
		wantProgress(cancel, count, true)
		r.wantTally(tally{"cancelled": count, "pending": 1})

		replay := r.startJob(webhook.JobReplay, webhook.Selection{All: true})
		r.step()
		wantProgress(replay, stepSize, false)
		r.settle(r.sendable()[1], webhook.Succeeded) // must not be queued once more
		r.reopen()
		r.finishJobs()
		wantProgress(replay, count, true)
		r.wantTally(tally{"pending": count, "succeeded": 1})
	})
}

func TestCancellingTheFirstOfAKeyReleasesTheNext(t *testing.T) {
	onRigs(t, webhook.OrderedByKey, func(_ *testing.T, r *rig) {
		r.publish("a", 2)
		r.startJob(webhook.JobCancel, webhook.Selection{})
		later := r.publish("a", 2)
		r.finishJobs()
		r.wantSendable(later[0])
	})
}

func TestAnOutcomeOfAnEarlierStayLeavesOneDelivery(t *testing.T) {
	onRigs(t, webhook.Unordered, func(_ *testing.T, r *rig) {
		events := r.publish("", 2)
		open := r.sendable()
		r.startJob(webhook.JobCancel, webhook.Selection{})
		r.finishJobs()
		r.nextMillisecond()
		r.startJob(webhook.JobReplay, webhook.Selection{All: true})
		r.finishJobs()
		r.settle(open[0], webhook.Succeeded)
		r.settle(open[1], webhook.Failed)
		r.wantTally(tally{"succeeded": 1, "pending": 1})
		r.wantSendable(events[1])
	})
}

// nextMillisecond returns a time that is after all that was queued, and not after what will be.
func (r *rig) nextMillisecond() time.Time {
	next := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	time.Sleep(time.Until(next))
	return next
}
