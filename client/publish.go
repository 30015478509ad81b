package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// The server's limits on a batch.
const (
	maxBatchEvents = 1000
	maxBatchBytes  = 16<<20 - 64
)

// NewEvent is an event to publish. Account, Type and Data are required.
type NewEvent struct {
	Account string `json:"account"`
	Type    string `json:"type"`
	// Data is any JSON value. It is delivered byte for byte, less the space around it.
	Data json.RawMessage `json:"data,omitzero"`
	// IdempotencyKey makes one event of all publishes that have it within 72 hours.
	// Without it a random one covers this call's own retries.
	IdempotencyKey string    `json:"idempotency_key,omitzero"`
	Priority       string    `json:"priority,omitzero"` // high, normal or low
	OrderingKey    string    `json:"ordering_key,omitzero"`
	Channels       []string  `json:"channels,omitzero"`
	APIVersion     string    `json:"api_version,omitzero"`
	OccurredAt     time.Time `json:"occurred_at,omitzero"`
	Reference      string    `json:"reference,omitzero"` // your own id of the object, to search by
	// Versions is a JSON object of the data in older shapes, by version.
	Versions json.RawMessage `json:"versions,omitzero"`
}

// Receipt says that an event is on disk.
type Receipt struct {
	ID         string    `json:"id"`
	Account    string    `json:"account"`
	Type       string    `json:"type"`
	CreatedAt  time.Time `json:"created_at"`
	Deliveries int       `json:"deliveries"`       // how many endpoints it goes to
	Warning    string    `json:"warning,omitzero"` // its data does not fit its type's schema
}

// BatchResult is a receipt, or the reason that there is none.
type BatchResult struct {
	*Receipt
	Error *Error `json:"error,omitzero"`
}

// encoded is an event as it is sent. It points to its payloads, which an encoder would respell.
type encoded struct {
	fields, versions, data []byte
	result                 *BatchResult
}

func encode(e NewEvent) (encoded, *Error) {
	out := encoded{versions: e.Versions, data: e.Data}
	switch {
	case len(e.Data) == 0:
		return out, invalid(http.StatusUnprocessableEntity, "missing_field", "data", "is required")
	case !json.Valid(e.Data):
		return out, invalid(http.StatusBadRequest, "malformed_json", "data", "is not valid JSON")
	case len(e.Versions) > 0 && !json.Valid(e.Versions):
		return out, invalid(http.StatusBadRequest, "malformed_json", "versions", "is not valid JSON")
	}
	if e.Data, e.Versions = nil, nil; e.IdempotencyKey == "" {
		e.IdempotencyKey = newKey()
	}
	var err error
	if out.fields, err = json.Marshal(&e); err != nil {
		return out, invalid(http.StatusUnprocessableEntity, "invalid_field", "occurred_at", "must be between the years 1 and 9999")
	}
	if out.size() > maxBatchBytes {
		return out, invalid(http.StatusRequestEntityTooLarge, "too_large", "data", "is too large")
	}
	return out, nil
}

// newKey begins with the time, so that the server's index of keys grows at one end.
func newKey() string { return fmt.Sprintf("%x-%s", time.Now().UnixMilli(), rand.Text()[:20]) }

// invalid refuses as the server would, where sending the event would spoil its batch.
func invalid(status int, code, field, detail string) *Error {
	return &Error{Status: status, Code: code, Field: field, Detail: field + ": " + detail, Title: http.StatusText(status), Type: "about:blank"}
}

func (e encoded) size() int {
	return len(e.fields) + len(e.versions) + len(e.data) + len(`,"versions":,"data":,`)
}

func (e encoded) appendTo(body []byte) []byte {
	if body = append(body, e.fields[:len(e.fields)-1]...); len(e.versions) > 0 {
		body = append(append(body, `,"versions":`...), e.versions...)
	}
	return append(append(append(body, `,"data":`...), e.data...), '}')
}

// Publish returns once the event is on disk.
func (c *Client) Publish(ctx context.Context, event NewEvent) (*Receipt, error) {
	e, refusal := encode(event)
	if refusal != nil {
		return nil, refusal
	}
	return call[Receipt](ctx, c, post("/v1/events").withBytes(e.appendTo(make([]byte, 0, e.size()))).repeatableIf(true))
}

// PublishBatch publishes any number of events in order, in as few calls as the
// server allows. It returns a result for each; one that is refused stops no other.
//
// With an error it has stopped early. Events whose result is still empty may or
// may not be stored, and can be published again safely only if they have an IdempotencyKey.
func (c *Client) PublishBatch(ctx context.Context, events []NewEvent) ([]BatchResult, error) {
	results := make([]BatchResult, len(events))
	batch, size := make([]encoded, 0, min(len(events), maxBatchEvents)), 0
	for i, event := range events {
		e, refusal := encode(event)
		if e.result = &results[i]; refusal != nil {
			e.result.Error = refusal
			continue
		}
		if len(batch) == maxBatchEvents || size+e.size() > maxBatchBytes {
			if err := c.settle(ctx, batch); err != nil {
				return results, err
			}
			batch, size = batch[:0], 0
		}
		batch, size = append(batch, e), size+e.size()
	}
	return results, c.settle(ctx, batch)
}

// settle repeats those events that the server could not take, until each has a result.
func (c *Client) settle(ctx context.Context, batch []encoded) error {
	for pause := (backoff{limit: c.retryFor}); len(batch) > 0; {
		err := c.tryBatch(ctx, batch)
		if !Temporary(err) {
			return err
		}
		batch = slices.DeleteFunc(batch, func(e encoded) bool { return *e.result != BatchResult{} })
		if err := pause.wait(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) tryBatch(ctx context.Context, batch []encoded) error {
	size := len(`{"events":[]}`)
	for _, e := range batch {
		size += e.size()
	}
	body := append(make([]byte, 0, size), `{"events":[`...)
	for _, e := range batch {
		body = append(e.appendTo(body), ',')
	}
	reply, err := try[page[BatchResult]](ctx, c, post("/v1/events/batch").withBytes(append(body[:len(body)-1], "]}"...)))
	if err != nil {
		return err
	}
	if len(reply.Data) != len(batch) || slices.Contains(reply.Data, BatchResult{}) {
		return fmt.Errorf("%s did not answer as Doorbell does: not every event has a result", c.base)
	}
	for i, result := range reply.Data {
		if result.Error != nil && result.Error.Status == http.StatusServiceUnavailable {
			result.Error.RetryAfter, err = time.Second, result.Error // as a whole call's 503 asks
		} else {
			*batch[i].result = result
		}
	}
	return err
}
