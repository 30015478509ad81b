package api

import (
	"net/http"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Delivery is one event on its way to one endpoint.
type Delivery struct {
	Event         string       `json:"event"`
	Endpoint      string       `json:"endpoint"`
	Account       string       `json:"account"`
	Type          string       `json:"type"`
	CreatedAt     webhook.Time `json:"created_at" doc:"When the event was published."`
	Sequence      int64        `json:"sequence"`
	State         string       `json:"state" enum:"pending,succeeded,failed,skipped"`
	Reason        *string      `json:"reason" doc:"Why it failed or was skipped, or what it waits for."`
	Attempts      int          `json:"attempts"`
	NextAttemptAt webhook.Time `json:"next_attempt_at" nullable:"true" doc:"The earliest that it can go, where that is known."`
	LastAttemptAt webhook.Time `json:"last_attempt_at" nullable:"true"`
	LastStatus    *int         `json:"last_status"`
	LastError     *string      `json:"last_error"`
}

func formatID(kind webhook.Kind, stamp webhook.Stamp, account webhook.AccountKey) string {
	return kind.Format(webhook.ID{Stamp: stamp, Account: account})
}

func deliveryOf(d manage.Delivery) Delivery {
	view := Delivery{
		Event: formatID(webhook.KindEvent, d.Event, d.Endpoint.Account), Endpoint: webhook.KindEndpoint.Format(d.Endpoint),
		Account: d.Account, Type: d.Type, CreatedAt: webhook.Time(d.Event.Time()), Sequence: d.Sequence, State: d.State.String(),
		Reason: webhook.OrNull(string(d.Reason)), Attempts: d.Attempts, NextAttemptAt: webhook.Time(d.NextAttempt),
		LastStatus: webhook.OrNull(d.LastStatus), LastError: webhook.OrNull(d.LastError),
	}
	if d.Attempts > 0 {
		view.LastAttemptAt = webhook.Time(d.LastAttempt.Time())
	}
	return view
}

// Attempt is one request to a receiver.
type Attempt struct {
	ID           string       `json:"id"`
	Event        string       `json:"event"`
	Endpoint     string       `json:"endpoint"`
	Account      string       `json:"account"`
	CreatedAt    webhook.Time `json:"created_at"`
	Trigger      string       `json:"trigger" enum:"first,retry,probe,recovery,replay,resend,test"`
	Status       *int         `json:"status" doc:"The reply's HTTP status, if one came."`
	Error        *string      `json:"error"`
	DurationMS   float64      `json:"duration_ms"`
	ResponseBody string       `json:"response_body" doc:"The first 4 KiB."`
	Location     string       `json:"location,omitzero" doc:"Where a redirect pointed. Redirects are not followed."`
	Request      SentRequest  `json:"request"`
}

// SentRequest is what an attempt sent, with credentials masked.
type SentRequest struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// attemptID takes the endpoint for its second half, since the first attempts of one event may share a stamp.
func attemptID(a *webhook.Attempt) string {
	return formatID(webhook.KindAttempt, a.ID.Stamp, webhook.AccountKey(a.Endpoint))
}

func attemptOf(a manage.Attempt) Attempt {
	return Attempt{
		ID: attemptID(a.Attempt), Event: formatID(webhook.KindEvent, a.Event, a.ID.Account),
		Endpoint: formatID(webhook.KindEndpoint, a.Endpoint, a.ID.Account), Account: a.Account, CreatedAt: webhook.Time(a.ID.Stamp.Time()),
		Trigger: string(a.Trigger), Status: webhook.OrNull(a.Status), Error: webhook.OrNull(a.Error), DurationMS: milliseconds(a.Duration),
		ResponseBody: string(a.Body), Location: a.Location, Request: SentRequest{a.Request.URL, a.Request.Headers, string(a.Request.Body)},
	}
}

func (c *call) historyQuery() manage.HistoryQuery {
	return manage.HistoryQuery{Account: c.text("account"), Event: c.text("event"), Endpoint: c.text("endpoint"), State: c.text("state")}
}

func (a *api) historyRoutes() {
	event, endpoint := param{name: "event", doc: "Only this event's."}, param{name: "endpoint", doc: "Only this endpoint's."}

	add(a, route{
		method: http.MethodGet, path: "/v1/deliveries", id: "listDeliveries", permission: manage.Read,
		summary: "List deliveries, in the order of their events. The failed ones are the dead letters.",
		params:  paged(accountParam, event, endpoint, param{name: "state", choices: []string{"pending", "succeeded", "failed", "skipped"}}),
	}, func(c *call) (none List[Delivery], _ error) {
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		deliveries, err := c.session.Deliveries(c, c.historyQuery(), page)
		return listOf(deliveries, deliveryOf), err
	})

	add(a, route{
		method: http.MethodGet, path: "/v1/attempts", id: "listAttempts", permission: manage.Read,
		summary: "List attempts, with what was sent and what came back.", params: paged(accountParam, event, endpoint),
	}, func(c *call) (none List[Attempt], _ error) {
		page := c.page()
		if c.err != nil {
			return none, c.err
		}
		attempts, err := c.session.Attempts(c, c.historyQuery(), page)
		return listOf(attempts, attemptOf), err
	})
}
