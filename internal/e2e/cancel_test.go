package e2e

import (
	"net/http"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestCancelledDeliveriesStayOutOfADefaultReplay(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", r, object{"status": "paused"})
		n.subscribe("other", r, object{"status": "paused"})
		orders := n.publishMany("acme", "order.paid", 3)
		kept := n.publish("acme", "user.created", "0").ID
		n.publish("other", "order.paid", "0")

		n.runJob(cancelPath, object{"account": "acme", "type": "order.*"}, 3)
		n.awaitReason("state=skipped", 3, webhook.ReasonCancelled)
		n.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		n.runJob(replayPathOf(endpoint), nil, 0)
		n.awaitDeliveries("state=pending&account=acme", 0)
		wantArrivals(t, r.got(), kept)

		n.runJob(replayPathOf(endpoint), object{"which": "all", "type": "order.paid"}, 3)
		n.awaitDeliveries("state=succeeded", 4)
		wantArrivalsInAnyOrder(t, r.got()[1:], orders...)
		n.awaitDeliveries("state=pending&account=other", 1)
	})
}

func TestCancellingWhileRequestsAreOpen(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		release := make(chan struct{})
		r, n := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if holdUntil(release)(w, h); h.sequence == 2 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}), in.start()
		endpoint := n.subscribe("acme", r, object{"max_concurrency": 2})
		events := n.publishMany("acme", "order.paid", 20)
		r.await(2)
		n.runJob(cancelPath, object{"endpoint": endpoint.ID}, 20)
		close(release)
		n.awaitAttempts("endpoint="+endpoint.ID, 2)

		// The success counts; the failure is not retried.
		last := n.publish("acme", "order.paid", "0").ID
		if d := n.awaitDeliveries("state=succeeded", 2)[0]; d.Event != events[0] || d.Reason != nil {
			t.Errorf("delivery: %+v", d)
		}
		n.awaitReason("state=skipped", 19, webhook.ReasonCancelled)
		n.awaitDeliveries("endpoint="+endpoint.ID, 21)
		wantArrivalsInAnyOrder(t, r.got(), events[0], events[1], last)
	})
}

func TestDeletingAnEndpointEndsItsBacklogOverARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const backlog = 1600
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		endpoint := n.subscribe("acme", r, object{"max_concurrency": 1, "timeout": "30s"})
		path := "/v1/webhook_endpoints/" + endpoint.ID
		first := n.publishMany("acme", "order.paid", backlog)[0]
		r.await(1)
		if dry := as[api.Deletion](n.call("DELETE", path+"?dry_run=true", nil), http.StatusOK); dry.Deleted || dry.Job.Total != backlog {
			t.Errorf("dry run: %+v", dry)
		}

		deletion := as[api.Deletion](n.call("DELETE", path, nil), http.StatusOK)
		n.call("GET", path, nil).refused(http.StatusNotFound, webhook.CodeNotFound, "")
		await(t, "the job's first step", func() bool { return get[api.Job](n.client, "/v1/jobs/"+*deletion.Job.ID).Done > 0 })
		close(release)
		n.restart()
		n.awaitJob(deletion.Job, backlog)
		n.awaitDeliveries("state=pending", 0)
		n.awaitReason("state=skipped", backlog-1, webhook.ReasonDeleted)
		wantArrivals(t, r.got(), first)
	})
}
