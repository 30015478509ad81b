package api

import (
	"net/http"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// NewEvent documents what [publish.Parse] reads.
type NewEvent struct {
	Account        string                    `json:"account" doc:"Your own id for the customer."`
	Type           string                    `json:"type" example:"order.paid"`
	Data           jsontext.Value            `json:"data" doc:"Any JSON value up to 1 MiB and 128 levels. It is delivered byte for byte."`
	IdempotencyKey string                    `json:"idempotency_key,omitzero" doc:"Repeating a key within 72 hours returns the first event. The Idempotency-Key header does the same."`
	Priority       string                    `json:"priority,omitzero" enum:"high,normal,low"`
	OrderingKey    string                    `json:"ordering_key,omitzero" doc:"Endpoints with ordering \"key\" get the events of one key in order."`
	Channels       []string                  `json:"channels,omitzero" doc:"Up to 32. Endpoints with channels get only the events that share one."`
	Versions       map[string]jsontext.Value `json:"versions,omitzero" doc:"The data in older shapes, by version, for pinned endpoints."`
	APIVersion     string                    `json:"api_version,omitzero" doc:"The version of the data's shape."`
	OccurredAt     webhook.Time              `json:"occurred_at,omitzero" doc:"When it happened, if earlier than now."`
	Reference      string                    `json:"reference,omitzero" doc:"Your own id of the object, to search by."`
}

// NewEvents documents what [publish.ParseBatch] reads.
type NewEvents struct {
	Events []NewEvent `json:"events" maxItems:"1000"`
}

// Receipt says that an event is on disk.
type Receipt struct {
	ID         string       `json:"id"`
	Account    string       `json:"account"`
	Type       string       `json:"type"`
	CreatedAt  webhook.Time `json:"created_at"`
	Deliveries int          `json:"deliveries" doc:"How many endpoints it goes to."`
	Warning    string       `json:"warning,omitzero" doc:"Its data does not fit its type's schema."`
}

func receiptOf(r *publish.Request) *Receipt {
	id := r.Receipt.ID
	return &Receipt{webhook.KindEvent.Format(id), r.Event.Account, r.Event.Type, webhook.Time(id.Stamp.Time()), r.Receipt.Deliveries, r.Warning}
}

// appendJSON spares the busiest reply the encoder's reflection.
func (r *Receipt) appendJSON(out []byte) ([]byte, error) {
	if r.Warning != "" {
		type fields Receipt
		return appendJSON(out, (*fields)(r))
	}
	out = append(append(append(out, `{"id":"`...), r.ID...), `","account":`...)
	out, err := jsontext.AppendQuote(out, r.Account)
	out = append(append(append(out, `,"type":"`...), r.Type...), `","created_at":`...)
	out = append(r.CreatedAt.Append(out), `,"deliveries":`...)
	return append(strconv.AppendInt(out, int64(r.Deliveries), 10), '}'), err
}

// BatchResult is a receipt, or the reason that there is none.
type BatchResult struct {
	*Receipt
	Error *Problem `json:"error,omitzero"`
}

// BatchReceipt has a result for each event, in order.
type BatchReceipt struct {
	Data []BatchResult `json:"data"`
}

func (a *api) publishRoutes() {
	add(a, route{
		method: http.MethodPost, path: "/v1/events", id: "publishEvent", permission: manage.Publish,
		summary: "Publish an event. 202 means that it is on disk; 200, that its idempotency key was seen before.",
		body:    reflect.TypeFor[NewEvent](), status: http.StatusAccepted, mayRepeat: true, maxBody: publish.MaxBody,
		overLimit: webhook.Refuse(webhook.CodeTooLarge, "data", "is at most %d bytes (1 MiB), and versions 4 MiB", webhook.MaxData),
	}, a.publishOne)
	add(a, route{
		method: http.MethodPost, path: "/v1/events/batch", id: "publishEvents", permission: manage.Publish,
		summary: "Publish up to 1,000 events, each of which succeeds or fails alone.",
		body:    reflect.TypeFor[NewEvents](), maxBody: publish.MaxBatchBody,
		overLimit: webhook.Refuse(webhook.CodeTooLarge, "events", "a batch is at most %d bytes (16 MiB)", publish.MaxBatchBody),
	}, a.publishBatch)
}

func (a *api) publishOne(c *call) (*Receipt, error) {
	body, err := c.body()
	if err != nil {
		return nil, err
	}
	r := publish.Parse(body)
	if key := c.request.Header.Get("Idempotency-Key"); key != "" && r.Err == nil {
		if r.Err = webhook.CheckText("Idempotency-Key", key, webhook.MaxName); r.IdempotencyKey != "" && r.IdempotencyKey != key {
			r.Err = webhook.Invalid("idempotency_key", "differs from the Idempotency-Key header")
		}
		r.IdempotencyKey = key
	}
	r.Traceparent = c.request.Header.Get("Traceparent")
	if a.Publisher.Publish(c, r); r.Err != nil {
		return nil, r.Err
	}
	if r.Receipt.Repeated {
		c.status = http.StatusOK
	}
	return receiptOf(r), nil
}

func (a *api) publishBatch(c *call) (reply BatchReceipt, _ error) {
	if c.request.Header.Get("Idempotency-Key") != "" {
		return reply, webhook.Invalid("Idempotency-Key", "cannot cover a batch; give each event its idempotency_key")
	}
	body, err := c.body()
	if err != nil {
		return reply, err
	}
	requests, err := publish.ParseBatch(body)
	if err != nil {
		return reply, err
	}
	for _, r := range requests {
		r.Traceparent = c.request.Header.Get("Traceparent")
	}
	a.Publisher.Publish(c, requests...)
	unavailable := 0
	for _, r := range requests {
		if r.Err == nil {
			reply.Data = append(reply.Data, BatchResult{Receipt: receiptOf(r)})
			continue
		}
		problem := problemOf(c.request, r.Err)
		if reply.Data = append(reply.Data, BatchResult{Error: problem}); problem.Status == http.StatusServiceUnavailable {
			unavailable++
		}
	}
	if unavailable > 0 && unavailable == len(requests) {
		return reply, requests[0].Err
	}
	return reply, nil
}
