// Package receiver is the receiving side of Doorbell's webhooks.
//
// A [Handler] verifies deliveries. An [Inbox] stores them in your database, drops
// duplicates, and works them off in a transaction that your code shares, so that
// each event takes effect exactly once. [Inbox.Reconcile] fills the same inbox
// from the catch-up feed, with whatever no delivery brought.
package receiver

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"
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
	if decodeEnvelope(body, &m) != nil || m.ID != id || m.CreatedAt.IsZero() || m.Data == nil {
		return m, errors.New(`the body is not an event's envelope: the endpoint's format must be "snapshot" or "thin"`)
	}
	return m, nil
}

// decodeEnvelope cuts the data out before it decodes. The sender has validated
// it, and doing so again would cost ten times as much as the signature.
func decodeEnvelope(body []byte, m *Message) error {
	const name = `,"data":`
	head, rest, _ := bytes.Cut(body, []byte(name))
	size := containerSize(rest)
	// If the head is no object by itself, that name was inside another field.
	if size == 0 || !json.Valid(slices.Concat(head, []byte("}"))) {
		return json.Unmarshal(body, m)
	}
	err := json.Unmarshal(slices.Concat(head, rest[size:]), m)
	m.Data = rest[:size:size]
	return err
}

// containerSize returns the length of the object or array that text starts with, or 0.
func containerSize(text []byte) int {
	for i, depth := 0, 0; i < len(text) && (depth > 0 || text[i] == '{' || text[i] == '['); i++ {
		switch text[i] {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		}
	}
	return 0
}
