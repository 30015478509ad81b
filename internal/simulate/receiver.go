package simulate

import (
	"net/http"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Latency is how long a working receiver takes to answer, and Timeout how long
// one that hangs is waited for.
const (
	Latency = 100 * time.Millisecond
	Timeout = 15 * time.Second
)

// Request is an attempt as it begins.
type Request struct {
	*lane.Flight
	To   *Endpoint
	At   time.Duration // since the start
	Open int           // at this endpoint, this one included
}

// Receiver decides at once what will come of a request, and after how long.
type Receiver func(Request) webhook.Result

// Reply returns what the sender makes of a status that comes after [Latency].
func Reply(status int) webhook.Result {
	result := webhook.Result{Verdict: webhook.Rejected, Status: status, Duration: Latency}
	switch {
	case status/100 == 2:
		result.Verdict = webhook.Accepted
	case status == http.StatusGone:
		result.Verdict = webhook.Gone
	case status == http.StatusTooManyRequests:
		result.Verdict = webhook.Throttled
	case http.StatusBadGateway <= status && status <= http.StatusGatewayTimeout:
		result.Verdict = webhook.Down
	}
	return result
}

// Refusal is the result at a port where nothing listens.
func Refusal() webhook.Result {
	return webhook.Result{Verdict: webhook.Down, Error: "the connection was refused", Duration: Latency / 10}
}

// Hang is the result at a receiver that never answers.
func Hang() webhook.Result {
	return webhook.Result{Verdict: webhook.Down, Error: "timeout", Duration: Timeout}
}

// Always answers every request alike.
func Always(result webhook.Result) Receiver { return func(Request) webhook.Result { return result } }

// FailsUntil fails the requests that begin before a time, and accepts the rest.
func FailsUntil(recovery time.Duration, failure webhook.Result) Receiver {
	return func(r Request) webhook.Result {
		if r.At < recovery {
			return failure
		}
		return Reply(http.StatusOK)
	}
}
