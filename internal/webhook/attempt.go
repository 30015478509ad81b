package webhook

import (
	"strconv"
	"time"
)

// MaxResponseBody is how much of a receiver's reply is kept.
const MaxResponseBody = 4 << 10

// Trigger says why an attempt was made.
type Trigger string

// The triggers.
const (
	TriggerFirst    Trigger = "first"
	TriggerRetry    Trigger = "retry"
	TriggerProbe    Trigger = "probe"    // checks whether an outage is over
	TriggerRecovery Trigger = "recovery" // a retry pulled forward after an outage
	TriggerReplay   Trigger = "replay"
	TriggerResend   Trigger = "resend"
	TriggerTest     Trigger = "test"
)

// Verdict is what an attempt says about its endpoint.
type Verdict uint8

// The verdicts.
const (
	Accepted  Verdict = iota // any 2xx
	Rejected                 // the receiver works, and did not take this event
	Down                     // DNS, connection or TLS error, timeout, 502, 503, 504
	Throttled                // 429
	Gone                     // 410
	OurFault                 // no descriptors, or our proxy or resolver is unreachable
)

// Result is what came of one request.
type Result struct {
	Verdict  Verdict
	Status   int    // zero when no reply came
	Error    string // in plain words; never holds a URL's path, query or credentials
	Duration time.Duration
	// RetryAfter is what a 429 or 503 asked for, at most MaxRetryAfter.
	RetryAfter time.Duration
	Body       []byte // the start of the reply, as it came
	Location   string // where a 3xx pointed
	Signature  string // the signature header that was sent
}

// MaxRetryAfter is the longest that a receiver can hold its endpoint.
const MaxRetryAfter = time.Hour

// Attempt is the record of one request to a receiver.
type Attempt struct {
	ID       ID // its stamp is when it began, to within Lag
	Lag      time.Duration
	Event    Stamp
	Endpoint Stamp
	Revision int64 // the version of the endpoint's settings that it used
	Sequence int64
	Trigger  Trigger
	Fence    Fence // of the lease that it was made under; not stored
	Result
}

// SentAt returns the time that the request was signed with.
func (a *Attempt) SentAt() time.Time { return a.ID.Stamp.Time().Add(a.Lag) }

// Summary says in a few words why the attempt failed.
func (r *Result) Summary() string {
	if r.Error != "" {
		return r.Error
	}
	return "status " + strconv.Itoa(r.Status)
}
