package publish

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

var seedEvents = []string{
	`{"account":"a","type":"t","data":{"z":1, "a":2,"z":4}}`,
	` { "data" : [9007199254740993,1.10,1e308,"<b>&\u0000\ud800"], "type":"a.b", "\u0061ccount":"\u00e9" } `,
	`{"account":"a","type":"t","data":null,"idempotency_key":"k","ordering_key":"o","reference":"r","priority":"low","channels":["c"],"occurred_at":1}`,
	`{"account":"a","type":"t","data":1,"api_version":"v2","versions":{"v1":{}}}`,
	`{"account":"a","account":"b","type":"t","data":1}`,
	`{"account":"a","type":"t","data":01}`, `{"account":1}`, `null`, `[]`,
}

func FuzzEvent(f *testing.F) {
	for _, event := range seedEvents {
		f.Add([]byte(event))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r := Parse(body)
		if body = bytes.TrimPrefix(body, []byte("\ufeff")); json.Valid(body) && isMalformed(r.Err) && shallow(body) {
			t.Errorf("valid JSON is called malformed: %v", r.Err)
		}
		agreesWithTheStandardLibrary(t, r, body)
	})
}

func FuzzBatch(f *testing.F) {
	for _, event := range seedEvents {
		f.Add([]byte(`{"events":[` + event + `,` + seedEvents[0] + `]}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		requests, err := ParseBatch(body)
		if body = bytes.TrimPrefix(body, []byte("\ufeff")); err != nil {
			if _, refusal := errors.AsType[*webhook.Error](err); !refusal || json.Valid(body) && isMalformed(err) && shallow(body) {
				t.Errorf("refused with %v", err)
			}
			return
		}
		var judged struct{ Events []json.RawMessage }
		if err := json.Unmarshal(body, &judged); err != nil || len(judged.Events) != len(requests) {
			t.Fatalf("%d events, of %d: %v", len(requests), len(judged.Events), err)
		}
		for i, r := range requests {
			if alone := Parse(judged.Events[i]); (alone.Err == nil) != (r.Err == nil) {
				t.Errorf("event %d: %v in a batch, and %v alone", i, r.Err, alone.Err)
			}
			agreesWithTheStandardLibrary(t, r, judged.Events[i])
		}
	})
}

func isMalformed(err error) bool {
	refusal, ok := errors.AsType[*webhook.Error](err)
	return ok && refusal.Code == webhook.CodeMalformed
}

// shallow leaves out what only the limit on depth refuses.
func shallow(body []byte) bool {
	return bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) <= webhook.MaxDataDepth
}

func agreesWithTheStandardLibrary(t *testing.T, r *Request, body []byte) {
	t.Helper()
	if r.Err != nil {
		if _, refusal := errors.AsType[*webhook.Error](r.Err); !refusal {
			t.Errorf("%v is no refusal, so it would be a 500", r.Err)
		}
		return
	}
	var want struct {
		Account, Type, Reference string
		Key                      string `json:"idempotency_key"`
		OrderingKey              string `json:"ordering_key"`
		Channels                 []string
		Data                     json.RawMessage
	}
	err, e := json.Unmarshal(body, &want), r.Event
	if err != nil || e.Account != want.Account || e.Type != want.Type || e.Reference != want.Reference || r.IdempotencyKey != want.Key ||
		e.OrderingKey != want.OrderingKey || !slices.Equal(e.Channels, want.Channels) || !bytes.Equal(e.Data, want.Data) {
		t.Errorf("read as %+v; want %+v: %v", r, want, err)
	}
}
