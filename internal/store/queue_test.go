package store_test

import (
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestExpiryFailsOnlyWhatWaitedTooLongAndTellsOnce(t *testing.T) {
	onRigs(t, webhook.OrderedByKey, func(t *testing.T, r *rig) {
		const old = stepSize + 5
		r.publish("a", old)
		cutoff := r.nextMillisecond()
		young := r.publish("a", 2)
		r.must(r.Expire(t.Context(), r.endpoint.ID, 0, cutoff, webhook.ReasonExpired))
		r.wantTally(tally{"expired": old, "pending": 2})
		r.wantSendable(young[0])

		notices, err := r.DueNotices(t.Context(), time.Now().Add(time.Minute))
		if r.must(err); len(notices) != 1 || notices[0].Kind != webhook.NoticeExpired || notices[0].Count != old {
			t.Errorf("%d notices, want one of %d expired: %+v", len(notices), old, notices)
		}
	})
}

func TestAReplayStartsTheWaitAfresh(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		r.publish("", 3)
		cutoff := r.nextMillisecond()
		r.must(r.Expire(t.Context(), r.endpoint.ID, 0, cutoff, webhook.ReasonExpired))
		r.wantTally(tally{"expired": 3})
		r.startJob(webhook.JobReplay, webhook.Selection{})
		r.finishJobs()
		r.must(r.Expire(t.Context(), r.endpoint.ID, 0, cutoff, webhook.ReasonExpired))
		r.wantTally(tally{"pending": 3})
	})
}

// A replay that follows the enabling would miss deliveries that failed after it.
func TestDisablingFailsNothingOnceTheEndpointIsEnabledAgain(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		r.publish("", 3)
		r.setStatus(webhook.Disabled)
		disabledAt := r.nextMillisecond()
		r.setStatus(webhook.Enabled)
		r.must(r.Expire(t.Context(), r.endpoint.ID, 0, disabledAt, webhook.ReasonDisabled))
		r.wantTally(tally{"pending": 3})

		r.setStatus(webhook.Disabled)
		r.must(r.Expire(t.Context(), r.endpoint.ID, 0, disabledAt, webhook.ReasonDisabled))
		r.wantTally(tally{"endpoint_disabled": 3})
	})
}
