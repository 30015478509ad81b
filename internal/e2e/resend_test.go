package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestAResendThatSucceedsDropsTheRetry(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		endpoint := n.subscribe("a", r, object{"retry_schedule": []string{"3s"}})
		event := n.publish("a", "t", "1")
		n.awaitAttempts("", 1)
		as[api.Resent](n.call("POST", "/v1/events/"+event.ID+"/resend?endpoint="+endpoint.ID, nil), http.StatusAccepted)
		n.awaitDeliveries("state=succeeded", 1)

		// With its longer gap, this event's retry comes after the dropped one would have.
		n.changeEndpoint(endpoint.ID, object{"retry_schedule": []string{"3.7s"}})
		n.publish("a", "t", "2")
		n.awaitDeliveries("state=succeeded", 2)
		var sequences []int
		for _, h := range r.got() {
			sequences = append(sequences, h.sequence)
		}
		if !slices.Equal(sequences, []int{1, 1, 2, 2}) {
			t.Errorf("requests by sequence: %v", sequences)
		}
		if attempts := n.attempts("event=" + event.ID); len(attempts) != 2 || attempts[1].Trigger != "resend" {
			t.Errorf("attempts: %+v", attempts)
		}
	})
}

func TestAResendThatFailsChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		good, bad := newReceiver(t, nil), newReceiver(t, answer(http.StatusInternalServerError))
		done, waiting := n.subscribe("a", good, nil), n.subscribe("a", bad, object{"retry_schedule": []string{"1h"}})
		event := n.publish("a", "t", "1")
		n.awaitAttempts("", 2)
		before := n.deliveries("")

		good.play(answer(http.StatusInternalServerError))
		resent := as[api.Resent](n.call("POST", "/v1/events/"+event.ID+"/resend", nil), http.StatusAccepted)
		if !slices.Equal(resent.Endpoints, []string{done.ID, waiting.ID}) {
			t.Errorf("resent to %v", resent.Endpoints)
		}
		n.awaitAttempts("", 4)
		after := n.deliveries("")
		if len(after) != 2 || after[0].State != "succeeded" || after[1].State != "pending" || *after[1].Reason != "retry" || after[1].NextAttemptAt != before[1].NextAttemptAt {
			t.Errorf("before: %+v\nafter: %+v", before, after)
		}
		if wait := time.Time(after[1].NextAttemptAt).Sub(time.Time(event.CreatedAt)); wait < time.Hour || wait > 72*time.Minute+patience {
			t.Errorf("the retry is due after %v, want an hour and up to 20%%", wait)
		}
	})
}

func TestAResendReachesFailedDeliveriesAndNewEndpoints(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, late, n := newReceiver(t, refuseFirst(1)), newReceiver(t, nil), in.start()
		n.subscribe("a", r, object{"retry_schedule": []string{}})
		event := n.publish("a", "t", "1")
		resend := "/v1/events/" + event.ID + "/resend"
		n.awaitDeliveries("state=failed", 1)
		as[api.Resent](n.call("POST", resend, nil), http.StatusAccepted)
		if d := n.awaitDeliveries("state=succeeded", 1)[0]; d.Reason != nil || d.Attempts != 2 {
			t.Errorf("delivery: %+v", d)
		}

		as[api.Resent](n.call("POST", resend+"?endpoint="+n.subscribe("a", late, nil).ID, nil), http.StatusAccepted)
		n.awaitDeliveries("state=succeeded", 2)
		numberedInOrder(t, late.got(), []string{event.ID})

		n.call("POST", resend+"?endpoint="+n.subscribe("b", late, nil).ID, nil).refused(404, webhook.CodeNotFound, "")
	})
}
