// Package receiver is the receiving side of Doorbell's webhooks.
//
// A [Handler] verifies deliveries. An [Inbox] stores them in your database, drops
// duplicates, and works them off in a transaction that your code shares, so that
// each event takes effect exactly once. [Inbox.Reconcile] fills the same inbox
// from the catch-up feed, with whatever no delivery brought.
package receiver

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/doorbellhq/doorbell/internal/rawjson"
)

// Message is an event, whether it was delivered or read from the feed.
type Message struct {
	// ID is the same on every attempt, replay and read.
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Account   string    `json:"account"`
	CreatedAt time.Time `json:"created_at"`
	// OccurredAt and APIVersion are zero unless the publisher set them.
	OccurredAt time.Time `json:"occurred_at,omitzero"`
	APIVersion string    `json:"api_version,omitzero"`
	// Test marks a sample. See [Handler.AcceptTests].
	Test bool `json:"test,omitzero"`
	// Data is the bytes that were published.
	Data json.RawMessage `json:"data,omitzero"`
}

// parseDelivery reads a body that is known to be signed, with the given id.
func parseDelivery(id string, body []byte) (m Message, err error) {
	// The sender has validated the data, and doing so again would cost ten times as much as the signature.
	rest, lifted := rawjson.Lift(body, rawjson.InEvent)
	if json.Unmarshal(rest, &m) != nil || m.ID != id || m.CreatedAt.IsZero() || m.Data == nil {
		return m, errors.New(`the body is not an event's envelope: the endpoint's format must be "snapshot" or "thin"`)
	}
	m.Data = lifted.Restore(m.Data)
	return m, nil
}
