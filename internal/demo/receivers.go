package demo

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"
)

// The receiver that is down comes back for the rest of each cycle.
const (
	outageCycle  = 3 * time.Minute
	outageLength = 90 * time.Second
)

// receiver is an endpoint of the sample accounts, with how it behaves.
type receiver struct {
	path, description string
	fields            string // more settings, as JSON members
	answer            func(age time.Duration) (wait time.Duration, status int)
}

func between(low, high time.Duration) time.Duration { return low + rand.N(high-low) }

var receivers = []receiver{
	{"/webhooks/crm", "Down, and then back", `"enabled_events": ["order.created", "order.refunded"]`, func(age time.Duration) (time.Duration, int) {
		if age%outageCycle < outageLength {
			return between(5*time.Millisecond, 20*time.Millisecond), http.StatusServiceUnavailable
		}
		return between(60*time.Millisecond, 140*time.Millisecond), http.StatusOK
	}},
	{"/webhooks/accounting", "Flaky", `"enabled_events": ["order.paid", "order.refunded"], "retry_schedule": ["5s"]`, func(time.Duration) (time.Duration, int) {
		if rand.N(10) < 3 {
			return between(200*time.Millisecond, 400*time.Millisecond), http.StatusInternalServerError
		}
		return between(80*time.Millisecond, 250*time.Millisecond), http.StatusOK
	}},
	{"/webhooks/warehouse", "Slow", `"enabled_events": ["order.paid", "inventory.*"]`, func(time.Duration) (time.Duration, int) {
		return between(time.Second, 4*time.Second), http.StatusOK
	}},
	{"/webhooks/orders", "Healthy", `"enabled_events": ["order.*"]`, func(time.Duration) (time.Duration, int) {
		return between(20*time.Millisecond, 70*time.Millisecond), http.StatusOK
	}},
}

func (r receiver) handler(started time.Time) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		wait, status := r.answer(time.Since(started))
		select {
		case <-time.After(wait):
		case <-request.Context().Done():
		}
		w.WriteHeader(status)
		if status == http.StatusOK {
			fmt.Fprint(w, `{"received": true}`)
		} else {
			fmt.Fprintf(w, `{"error": %q}`, http.StatusText(status))
		}
	}
}
