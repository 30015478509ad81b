package webhook

import (
	"cmp"
	"time"
)

// State is how far a delivery has come.
type State uint8

// The states. Their numbers are stored.
const (
	Pending State = iota
	Succeeded
	Failed
	Skipped
)

var stateNames = [...]string{"pending", "succeeded", "failed", "skipped"}

func (s State) String() string { return stateNames[s] }

// ParseState reads a state's name.
func ParseState(name string) (State, error) {
	for s, known := range stateNames {
		if name == known {
			return State(s), nil
		}
	}
	return Pending, Invalid("state", "must be pending, succeeded, failed or skipped")
}

// Reason says why a delivery ended as it did, what it waits for, or why an
// endpoint was disabled.
type Reason string

// Why a delivery ended without success.
const (
	ReasonExhausted Reason = "retries_exhausted"
	ReasonOutage    Reason = "outage" // the breaker held it for its ladder's span
	ReasonExpired   Reason = "expired"
	ReasonDisabled  Reason = "endpoint_disabled"
	ReasonDeleted   Reason = "endpoint_deleted"
	ReasonCancelled Reason = "cancelled"
)

// What a pending delivery waits for.
const (
	WaitSending    Reason = "sending"
	WaitRetry      Reason = "retry"
	WaitBreaker    Reason = "breaker"
	WaitRetryAfter Reason = "retry_after"
	WaitRateLimit  Reason = "rate_limit"
	WaitPaused     Reason = "paused"
	WaitConsent    Reason = "handshake"
	WaitOrdering   Reason = "ordering_key"
	WaitOwnFault   Reason = "sender_fault"
	WaitBacklog    Reason = "backlog"
)

// Why an endpoint was disabled.
const (
	DisabledByHand  Reason = "manual"
	DisabledGone    Reason = "gone"
	DisabledFailing Reason = "failing"
)

// Class is a line within an endpoint's queue.
type Class uint8

// The classes. Their numbers are stored.
const (
	ClassManual Class = iota // resends and tests
	ClassHigh
	ClassNormal
	ClassLow
	ClassHighRetry
	ClassNormalRetry
	ClassLowRetry
	// ClassBlocked waits behind another delivery of its ordering key, and is never read by a lane.
	ClassBlocked
)

// FirstClass returns the class in which a delivery of priority p starts.
func FirstClass(p Priority) Class { return ClassHigh + Class(p) }

// RetryClass returns the class in which a delivery of priority p waits after a failure.
func RetryClass(p Priority) Class { return ClassHighRetry + Class(p) }

// IsFirst reports whether the class holds deliveries that have spent no ladder step.
func (c Class) IsFirst() bool { return ClassHigh <= c && c <= ClassLow }

// IsRetry reports whether the class holds deliveries that have failed before.
func (c Class) IsRetry() bool { return ClassHighRetry <= c && c <= ClassLowRetry }

// Position is a delivery's place in its endpoint's queue.
type Position struct {
	Class Class
	Due   int64 // Unix milliseconds
	Event Stamp
}

// Compare orders positions as the queue does.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Class, q.Class), cmp.Compare(p.Due, q.Due), cmp.Compare(p.Event, q.Event))
}

// Next returns the lowest position above p.
func (p Position) Next() Position {
	p.Event++
	return p
}

// DueAt returns when a delivery at p may go, if it has failed before.
func (p Position) DueAt() time.Time {
	if !p.Class.IsRetry() {
		return time.Time{}
	}
	return time.UnixMilli(p.Due)
}

// Delivery is one event on its way to one endpoint: a row of the queue.
type Delivery struct {
	Position
	Endpoint ID
	Sequence int64
	Type     string
	Size     int // of the event's data
	Priority Priority
	OrderKey string
	Origin   Trigger // first, replay, resend or test
	QueuedAt int64   // names this stay in the queue: Unix milliseconds, or a stamp for a resend or test
	TriedAt  int64   // Unix milliseconds of the last failure, or zero
	Step     int     // ladder steps spent
	Pulled   bool    // a recovery has already pulled this step forward
	// Payload is the event if it is at hand, and nil if it must be read.
	Payload *Event
}

// EventID returns the id of the delivery's event.
func (d *Delivery) EventID() ID { return ID{d.Event, d.Endpoint.Account} }

// Outcome is what must be stored after an attempt.
type Outcome struct {
	Delivery Delivery // as it stands afterwards
	State    State    // Pending if it goes back to the queue
	Reason   Reason
	Attempt  *Attempt
}

// Condition is what a lane has learnt of its endpoint and keeps over a restart.
type Condition struct {
	// Proven is the endpoint's URLVersion that has answered 2xx.
	Proven int64
	Trouble
}

// Trouble is zero for a healthy endpoint.
type Trouble struct {
	// FailingSince is the first failure since the last success.
	FailingSince time.Time `json:"failing_since,omitzero"`
	// Failed holds up to five different events that have failed since.
	Failed      []Stamp `json:"failed,omitzero"`
	Down        bool    `json:"down,omitzero"` // it does not answer, as opposed to rejecting
	BreakerOpen bool    `json:"breaker_open,omitzero"`
	Announced   bool    `json:"announced,omitzero"` // a notice has told of this outage
	// HoldUntil is what the receiver asked for with Retry-After.
	HoldUntil time.Time `json:"hold_until,omitzero"`
	// RecoveredAt is set while retries from before it are being pulled forward.
	RecoveredAt time.Time `json:"recovered_at,omitzero"`
}

// Afresh returns what is left of t when an endpoint gets a new URL or is
// enabled: waiting retries are due, and a notice of recovery may still be owed.
func (t Trouble) Afresh(now time.Time) Trouble {
	return Trouble{RecoveredAt: now, Announced: t.Announced}
}

// Route says where a delivery goes, as of the commit or read that found it.
type Route struct {
	Account   *Account
	Endpoint  *Endpoint
	Condition Condition
}

// Scan asks for an endpoint's waiting deliveries in queue order.
type Scan struct {
	Endpoint ID
	From     Position
	Through  Class
	Limit    int
	// MaxPayload is the largest data to bring along; zero brings none.
	MaxPayload int
}
