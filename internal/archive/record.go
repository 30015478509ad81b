package archive

import (
	"bytes"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Record is one line: an event and what became of it, under the API's names.
type Record struct {
	ID        string       `json:"id"`
	CreatedAt webhook.Time `json:"created_at"`
	Event
	Test       bool       `json:"test,omitzero"`
	Deliveries []Delivery `json:"deliveries"`
	Attempts   []Attempt  `json:"attempts"`
}

// Event is what was published.
type Event struct {
	Account     string         `json:"account"`
	Type        string         `json:"type"`
	Priority    string         `json:"priority"`
	OrderingKey string         `json:"ordering_key,omitzero"`
	Reference   string         `json:"reference,omitzero"`
	APIVersion  string         `json:"api_version,omitzero"`
	OccurredAt  webhook.Time   `json:"occurred_at,omitzero"`
	Channels    []string       `json:"channels,omitzero"`
	Versions    jsontext.Value `json:"versions,omitzero"` // exactly as published
	Data        jsontext.Value `json:"data,omitzero"`     // likewise
}

// Delivery is how the event ended at one endpoint.
type Delivery struct {
	Endpoint      string       `json:"endpoint"`
	Sequence      int64        `json:"sequence"`
	State         string       `json:"state"`
	Reason        *string      `json:"reason"`
	Attempts      int          `json:"attempts"`
	LastAttemptAt webhook.Time `json:"last_attempt_at"`
	LastStatus    *int         `json:"last_status"`
	LastError     *string      `json:"last_error"`
}

// Attempt is one request to a receiver.
type Attempt struct {
	ID           string       `json:"id"`
	Endpoint     string       `json:"endpoint"`
	CreatedAt    webhook.Time `json:"created_at"`
	Trigger      string       `json:"trigger"`
	Status       *int         `json:"status"`
	Error        *string      `json:"error"`
	DurationMS   float64      `json:"duration_ms"`
	ResponseBody string       `json:"response_body"`
	// ResponseBytes is set if the body is not UTF-8, which a JSON string cannot hold.
	ResponseBytes []byte `json:"response_body_base64,omitzero"`
	Location      string `json:"location,omitzero"`
}

func recordOf(h *store.History) *Record {
	e := h.Event
	r := &Record{ID: webhook.KindEvent.Format(e.ID), CreatedAt: webhook.Time(e.ID.Stamp.Time()), Test: e.Test, Event: Event{
		Account: e.Account, Type: e.Type, Priority: e.Priority.String(), OrderingKey: e.OrderingKey, Reference: e.Reference,
		APIVersion: e.APIVersion, OccurredAt: webhook.Time(e.OccurredAt), Channels: e.Channels, Versions: e.Versions, Data: e.Data,
	}}
	for _, d := range h.Deliveries {
		view := Delivery{
			Endpoint: webhook.KindEndpoint.Format(d.Endpoint), Sequence: d.Sequence, State: d.State.String(), Reason: webhook.OrNull(string(d.Reason)),
			Attempts: d.Attempts, LastStatus: webhook.OrNull(d.LastStatus), LastError: webhook.OrNull(d.LastError),
		}
		if d.Attempts > 0 {
			view.LastAttemptAt = webhook.Time(d.LastAttempt.Time())
		}
		r.Deliveries = append(r.Deliveries, view)
	}
	for _, a := range h.Attempts {
		view := Attempt{
			ID:        webhook.KindAttempt.Format(webhook.ID{Stamp: a.ID.Stamp, Account: webhook.AccountKey(a.Endpoint)}),
			Endpoint:  webhook.KindEndpoint.Format(webhook.ID{Stamp: a.Endpoint, Account: e.ID.Account}),
			CreatedAt: webhook.Time(a.ID.Stamp.Time()), Trigger: string(a.Trigger), Status: webhook.OrNull(a.Status), Error: webhook.OrNull(a.Error),
			DurationMS: float64(a.Duration/time.Microsecond) / 1000, ResponseBody: string(a.Body), Location: a.Location,
		}
		if !utf8.Valid(a.Body) {
			view.ResponseBytes = a.Body
		}
		r.Attempts = append(r.Attempts, view)
	}
	return r
}

// Line returns the record as it stands in a file, with its newline.
func (r *Record) Line() ([]byte, error) {
	rest := *r
	rest.Versions, rest.Data = nil, nil // the encoder would rewrite them
	line, err := json.Marshal(&rest, webhook.Lenient)
	if err != nil {
		return nil, err
	}
	if line = line[:len(line)-1]; r.Versions != nil {
		line, err = appendExact(line, "versions", r.Versions)
	}
	if err == nil {
		line, err = appendExact(line, "data", r.Data)
	}
	return append(line, "}\n"...), err
}

// appendExact adds a member with a value's own bytes. If those would break the
// line, or strict parsers by a lone surrogate, they go in a string beside a tame copy.
func appendExact(line []byte, name string, value jsontext.Value) ([]byte, error) {
	line = append(line, `,"`+name+`":`...)
	if !bytes.ContainsAny(value, "\r\n") && value.IsValid(jsontext.AllowDuplicateNames(true)) {
		return append(line, value...), nil
	}
	line, err := jsontext.AppendFormat(line, value, webhook.Lenient)
	if err != nil {
		return nil, err
	}
	return jsontext.AppendQuote(append(line, `,"`+name+`_text":`...), value)
}

func parseRecord(line []byte) (*Record, error) {
	var stored struct {
		Record
		VersionsText string `json:"versions_text"`
		DataText     string `json:"data_text"`
	}
	err := json.Unmarshal(line, &stored, webhook.Lenient)
	if stored.VersionsText != "" {
		stored.Versions = jsontext.Value(stored.VersionsText)
	}
	if stored.DataText != "" {
		stored.Data = jsontext.Value(stored.DataText)
	}
	return &stored.Record, err
}
