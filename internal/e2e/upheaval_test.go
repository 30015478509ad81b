package e2e

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

// The seed fixes the calls; how they fall between requests differs from run to run.
func TestNoMixOfChangesLosesOrStrandsADelivery(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acme", r, nil)
		events := n.publishKeyed("a", 1)
		n.awaitDeliveries("state=succeeded", 1) // a proven URL may fail faster
		r.play(func(w http.ResponseWriter, h hook) {
			time.Sleep(time.Duration(h.sequence%4) * 5 * time.Millisecond)
			refuseEveryThirdOnce(w, h)
		})
		random := rand.New(rand.NewPCG(1, 2))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		for range 150 {
			switch random.IntN(9) {
			case 0:
				n.changeEndpoint(endpoint.ID, object{"ordering": pick("none", "key", "endpoint")})
			case 1:
				n.changeEndpoint(endpoint.ID, object{"status": pick("enabled", "enabled", "enabled", "paused", "disabled")})
			case 2:
				as[api.Job](n.call("POST", cancelPath, object{"type": pick("a", "b")}), http.StatusAccepted)
			case 3:
				as[api.Job](n.call("POST", replayPath, object{}), http.StatusAccepted)
			case 4:
				as[api.Resent](n.call("POST", "/v1/events/"+pick(events...)+"/resend", nil), http.StatusAccepted)
			case 5:
				n.sending(pick("pause", "resume", "resume", "resume"), object{})
			default:
				events = append(events, n.publishKeyed(pick("a", "b", "c"), 3)...)
			}
		}
		n.changeEndpoint(endpoint.ID, object{"status": "enabled"})
		n.sending("resume", object{})
		awaitCount(t, "running jobs", 0, func() []api.Job {
			return slices.DeleteFunc(list[api.Job](n.client, "/v1/jobs?limit=1000"), func(job api.Job) bool { return job.State == "done" })
		})
		n.awaitDeliveries("state=pending", 0)

		arrived := map[string]bool{}
		for _, h := range r.got() {
			arrived[h.id] = arrived[h.id] || h.sequence%3 != 0 || h.try > 1
		}
		for i, d := range n.awaitDeliveries("endpoint="+endpoint.ID, len(events)) {
			if d.Event != events[i] || d.Sequence != int64(i+1) || d.State == "succeeded" && !arrived[d.Event] || d.State != "succeeded" && d.Reason == nil {
				t.Errorf("delivery %d: %+v", i+1, d)
			}
		}
	})
}
