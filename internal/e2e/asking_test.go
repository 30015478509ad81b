package e2e

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
)

func TestHangingHandshakesHoldUpOnlyTheirOwnAccount(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const hanging = 18
		var asked atomic.Int64
		release := make(chan struct{})
		slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			asked.Add(1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}))
		t.Cleanup(slow.Close)
		n, willing := in.start(), newGateway(t, nil, consenting)
		for i := range hanging {
			n.createEndpoint(object{"account": "slow", "url": slow.URL + "/" + strconv.Itoa(i)})
		}
		willing.endpoint(n.client, nil)
		n.config.RequireHandshake = true
		n.restart()
		n.publish("a", "t", "1")
		n.awaitDeliveries("state=succeeded", 1)
		await(t, "two asks to be open", func() bool { return asked.Load() >= 2 })
		if open := asked.Load(); open != 2 {
			t.Errorf("one account has had %d asks, want 2", open)
		}
		close(release)
		await(t, "the rest to be asked", func() bool { return asked.Load() >= hanging })
	})
}
