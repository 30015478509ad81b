package store_test

import (
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestReorderingEndsWhileEventsKeepComing(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		first := r.publish("a", 3)[0]
		r.setOrdering(webhook.OrderedByKey)
		for steps := 0; r.step(); steps++ {
			if r.publish("a", 1); steps > 20 {
				t.Fatal("the job chases new events, and holds the endpoint for as long as they come")
			}
		}
		route, err := r.Route(t.Context(), r.endpoint.ID)
		if r.must(err); route.Endpoint.Reordering {
			t.Error("the endpoint is still held")
		}
		r.wantSendable(first)
	})
}

func TestReorderingKeepsOrderWhenTheFirstOfAKeyEndsMeanwhile(t *testing.T) {
	onRigs(t, webhook.Unordered, func(_ *testing.T, r *rig) {
		events := r.publish("a", stepSize+10)
		open := r.sendable()[0]
		r.setOrdering(webhook.OrderedByKey)
		r.publish("a", 1) // finds its key free, since no earlier row has it yet
		r.step()
		r.settle(open, webhook.Succeeded)
		r.finishJobs()
		r.settle(r.wantSendable(events[1])[0], webhook.Succeeded)
		r.wantSendable(events[2])
	})
}

func TestAFailureDoesNotUnblockWhatReorderingBlocked(t *testing.T) {
	onRigs(t, webhook.OrderedByKey, func(_ *testing.T, r *rig) {
		events := r.publish("a", 2)
		r.settle(r.wantSendable(events[0])[0], webhook.Failed)
		open := r.wantSendable(events[1])[0]
		r.startJob(webhook.JobReplay, webhook.Selection{})
		r.finishJobs()
		r.setOrdering(webhook.Unordered)
		r.setOrdering(webhook.OrderedByKey)
		r.finishJobs()
		r.settle(open, webhook.Pending)
		r.settle(r.wantSendable(events[0])[0], webhook.Succeeded)
		r.wantSendable(events[1])
	})
}

func TestEveryChangeOfOrderingAppliesToTheBacklog(t *testing.T) {
	onRigs(t, webhook.Unordered, func(_ *testing.T, r *rig) {
		a, b, keyless := r.publish("a", stepSize+1), r.publish("b", 2), r.publish("", 2)
		r.setOrdering(webhook.OrderedByEndpoint)
		r.step()
		r.setOrdering(webhook.OrderedByKey) // half way through the last change
		r.finishJobs()
		r.wantSendable(a[0], b[0], keyless[0], keyless[1])
		r.setOrdering(webhook.OrderedByEndpoint)
		r.finishJobs()
		r.wantSendable(a[0])
		r.setOrdering(webhook.Unordered)
		r.finishJobs()
		r.wantSendable(append(append(a, b...), keyless...)...)
	})
}
