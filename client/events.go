package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"strings"
	"time"
)

// Event is a stored event.
type Event struct {
	ID          string          `json:"id"`
	Type        string          `json:"type"`
	Account     string          `json:"account"`
	CreatedAt   time.Time       `json:"created_at"`
	Priority    string          `json:"priority"`
	OrderingKey string          `json:"ordering_key,omitzero"`
	Reference   string          `json:"reference,omitzero"`
	APIVersion  string          `json:"api_version,omitzero"`
	OccurredAt  time.Time       `json:"occurred_at,omitzero"`
	Channels    []string        `json:"channels,omitzero"`
	Test        bool            `json:"test,omitzero"`
	Versions    json.RawMessage `json:"versions,omitzero"`
	Data        json.RawMessage `json:"data"` // exactly as published
}

// EventQuery picks events. A field that is left empty picks all.
type EventQuery struct {
	Account      string
	Type         string // a type, or a family such as "order.*"
	Reference    string
	Since, Until time.Time
	Undelivered  bool   // only those with a delivery that is pending, failed or skipped
	After        string // an event's id: its account's later events, oldest first, skipping none
	Paging
}

// Events lists events, newest first.
func (c *Client) Events(ctx context.Context, q EventQuery) iter.Seq2[*Event, error] {
	return list[Event](ctx, c, get("/v1/events").paged(q.Paging).where("account", q.Account, "type", q.Type, "reference", q.Reference,
		"created[gte]", timeText(q.Since), "created[lt]", timeText(q.Until), "delivery_success", when(q.Undelivered, "false"), "after", q.After))
}

// Event reads an event.
func (c *Client) Event(ctx context.Context, id string) (*Event, error) {
	return call[Event](ctx, c, get("/v1/events"+segment(id)))
}

// Routing is what became of an event at one endpoint.
type Routing struct {
	Endpoint string    `json:"endpoint"`
	URL      string    `json:"url,omitzero"` // empty if the endpoint has been deleted
	Matched  bool      `json:"matched"`
	Reason   string    `json:"reason,omitzero"` // why not: created_later, type, channel, filter or filter_error
	Detail   string    `json:"detail,omitzero"`
	Delivery *Delivery `json:"delivery,omitzero"`
}

// Routing says what became of an event at each of its account's endpoints.
func (c *Client) Routing(ctx context.Context, event string) ([]Routing, error) {
	reply, err := call[page[Routing]](ctx, c, get("/v1/events"+segment(event)+"/routing"))
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}

// Resent says where an event is being sent again.
type Resent struct {
	Event     string   `json:"event"`
	Endpoints []string `json:"endpoints"`
}

// Resend sends an event once more: to one endpoint, or with "" to all that have a delivery of it.
func (c *Client) Resend(ctx context.Context, event, endpoint string) (*Resent, error) {
	return call[Resent](ctx, c, post("/v1/events"+segment(event)+"/resend").where("endpoint", endpoint))
}

// Feed is one account's events, in the order of publishing.
type Feed struct {
	Account string // an account's own key implies it
	Type    string // a type or a family; empty for all
	// After is the id of the last event handled, or a [Client.FeedPosition]. Empty is now.
	After string
	// OnBreak, if set, hears of each failure that is about to be retried.
	OnBreak func(error)
}

// FeedPosition returns the end of an account's feed, to follow it from later.
func (c *Client) FeedPosition(ctx context.Context, account string) (string, error) {
	for pause := (backoff{limit: c.retryFor}); ; {
		position, err := c.tryFeedPosition(ctx, account)
		if !Temporary(err) {
			return position, err
		}
		if err := pause.wait(ctx, err); err != nil {
			return "", err
		}
	}
}

func (c *Client) tryFeedPosition(ctx context.Context, account string) (string, error) {
	response, err := c.open(ctx, get("/v1/events/stream").where("account", account))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	line, err := bufio.NewReader(io.LimitReader(response.Body, 256)).ReadString('\n')
	if err != nil {
		return "", c.unreachable(ctx, err)
	}
	position, found := strings.CutPrefix(strings.TrimSpace(line), "id: ")
	if !found {
		return "", fmt.Errorf("%s did not answer as Doorbell does", c.base)
	}
	return position, nil
}

// Follow yields an account's events as they are published, and skips none. Once
// it has its position it outlasts any break. It ends with an error: the
// context's, or a refusal, such as "gone" if retention has taken events not yet read.
func (c *Client) Follow(ctx context.Context, feed Feed) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		var err error
		after := feed.After
		if after == "" {
			after, err = c.FeedPosition(ctx, feed.Account)
		}
		// It polls, because server-sent events cannot carry a carriage return in the data.
		poll := get("/v1/events").where("account", feed.Account, "type", feed.Type, "wait", "25s", "limit", "1000")
		for pause := (backoff{limit: math.MaxInt64}); err == nil; {
			var events *page[*Event]
			if events, err = try[page[*Event]](ctx, c, poll.where("after", after)); err == nil {
				for _, event := range events.Data {
					if after = event.ID; !yield(event, nil) {
						return
					}
				}
				if pause.gap = 0; len(events.Data) == 0 {
					err = pause.wait(ctx, io.EOF) // a server that is stopping answers at once
				}
			} else if Temporary(err) {
				if feed.OnBreak != nil {
					feed.OnBreak(err)
				}
				err = pause.wait(ctx, err)
			}
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		yield(nil, err)
	}
}
