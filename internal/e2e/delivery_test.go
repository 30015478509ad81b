package e2e

import (
	"fmt"
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestAnEventIsDeliveredAndRecorded(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acct_9", r, nil)
		event := n.publish("acct_9", "order.paid", `{"id": 7}`)
		if event.Deliveries != 1 || event.Account != "acct_9" || event.Type != "order.paid" {
			t.Errorf("receipt: %+v", event)
		}

		h := r.await(1)[0]
		want := fmt.Sprintf(`{"id":%q,"type":"order.paid","account":"acct_9","created_at":%s,"data":{"id": 7}}`, event.ID, event.CreatedAt.Append(nil))
		if string(h.body) != want || h.id != event.ID || h.sequence != 1 {
			t.Errorf("got %s with %v, want %s", h.body, h.header, want)
		}
		d := n.awaitDeliveries("state=succeeded", 1)[0]
		if d.Event != event.ID || d.Endpoint != endpoint.ID || d.Account != "acct_9" || d.Sequence != 1 || d.Attempts != 1 || *d.LastStatus != 200 || d.Reason != nil {
			t.Errorf("delivery: %+v", d)
		}
		a := n.awaitAttempts("event="+event.ID, 1)[0]
		if a.Trigger != string(webhook.TriggerFirst) || *a.Status != 200 || a.Error != nil || a.Request.Body != want || len(a.Request.Headers) < 4 {
			t.Errorf("attempt: %+v", a)
		}
		for name, value := range a.Request.Headers {
			if h.header.Get(name) != value {
				t.Errorf("the attempt shows %s: %s, but %q was sent", name, value, h.header.Get(name))
			}
		}
	})
}
