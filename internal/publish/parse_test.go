package publish

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func withData(data string) string { return `{"account":"a","type":"t","data":` + data + `}` }

func TestParseReadsEveryField(t *testing.T) {
	got := Parse([]byte("\ufeff" + `{ "data" : {"b": 1} , "\u0061ccount":"\u00e9 x", "type":"a.b", "idempotency_key":"k", "priority":"high",
		"ordering_key":"o", "reference":"r", "api_version":"v", "occurred_at":"2027-01-02T10:00:00.1239+01:00" }` + "\r\n"))
	want := &Request{IdempotencyKey: "k", Event: webhook.Event{
		Account: "é x", Type: "a.b", Priority: webhook.High, OrderingKey: "o", Reference: "r", APIVersion: "v",
		OccurredAt: time.Date(2027, 1, 2, 9, 0, 0, 123e6, time.UTC), Data: []byte(`{"b": 1}`),
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNullIsAsGoodAsLeftOut(t *testing.T) {
	got := Parse([]byte(withData(`null,"idempotency_key":null,"priority":null,"ordering_key":null,"reference":null,"api_version":null,"occurred_at":null`)))
	want := &Request{Event: webhook.Event{Account: "a", Type: "t", Priority: webhook.Normal, NoPriority: true, Data: []byte("null")}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func wantRefusal(t *testing.T, body string, err error, code webhook.Code, field string) {
	t.Helper()
	if refusal, ok := errors.AsType[*webhook.Error](err); !ok || refusal.Code != code || refusal.Field != field || len(refusal.Error()) > 1000 {
		t.Errorf("%.80q: got %.200v, want %s of %q", body, err, code, field)
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	for _, c := range []struct {
		body  string
		code  webhook.Code
		field string
	}{
		{``, webhook.CodeMalformed, ""},
		{`account=a&type=t`, webhook.CodeMalformed, ""},
		{withData("1") + withData("2"), webhook.CodeMalformed, ""},
		{withData("NaN"), webhook.CodeMalformed, "data"},
		{withData("\"a\nb\""), webhook.CodeMalformed, "data"},
		{withData(strings.Repeat("[", 20_000)), webhook.CodeMalformed, "data.0.0.0"},
		{`null`, webhook.CodeInvalid, ""},
		{"[" + withData("1") + "]", webhook.CodeInvalid, ""},
		{`{}`, webhook.CodeMissing, "account"},
		{`{"account":"a","type":null,"data":1}`, webhook.CodeMissing, "type"},
		{`{"account":"a","type":"t"}`, webhook.CodeMissing, "data"},
		{`{"account":7,"type":"t","data":1}`, webhook.CodeInvalid, "account"},
		{`{"account":"\ud800","type":"t","data":1}`, webhook.CodeInvalid, "account"},
		{`{"account":"a\u0085","type":"t","data":1}`, webhook.CodeInvalid, "account"},
		{`{"account":"_operator","type":"t","data":1}`, webhook.CodeInvalid, "account"},
		{`{"Account":"a","type":"t","data":1}`, webhook.CodeUnknownField, "Account"},
		{withData(`1,"` + strings.Repeat("é", 5000) + `":1`), webhook.CodeUnknownField, strings.Repeat("é", 100)},
		{withData(`1,"d\u0061ta":2`), webhook.CodeInvalid, "data"},
		{withData(`1,"priority":"HIGH"`), webhook.CodeInvalid, "priority"},
		{withData(`1,"occurred_at":1798880400000`), webhook.CodeInvalid, "occurred_at"},
		{withData("\"\xc3\""), webhook.CodeInvalid, "data"},
	} {
		wantRefusal(t, c.body, Parse([]byte(c.body)).Err, c.code, c.field)
	}
}

func TestABatchIsOneArray(t *testing.T) {
	for body, code := range map[string]webhook.Code{
		`{}`: webhook.CodeMissing, `{"events":null}`: webhook.CodeInvalid, `{"events":{}}`: webhook.CodeInvalid,
		`{"events":[],"events":[]}`: webhook.CodeInvalid, `{"events":[`: webhook.CodeMalformed,
	} {
		_, err := ParseBatch([]byte(body))
		wantRefusal(t, body, err, code, "events")
	}
}

// randomJSON nests exactly depth levels, among strings that look like structure.
func randomJSON(r *rand.Rand, depth int) string {
	scalars := []string{`1.10`, `-0`, `1e400`, `9007199254740993`, `null`, `"[{"`, `"]}"`, `"\\"`, `"\"["`, `"\ud800\u0000"`, `"é🔔"`}
	scalar, space := scalars[r.IntN(len(scalars))], []string{"", " ", "\r\n\t"}[r.IntN(3)]
	switch {
	case depth == 0:
		return scalar
	case r.IntN(2) == 0:
		return "[" + space + randomJSON(r, min(depth-1, r.IntN(2))) + "," + randomJSON(r, depth-1) + space + "]"
	default:
		return `{"k":` + scalar + "," + space + `"k"` + space + ":" + randomJSON(r, depth-1) + "}"
	}
}

func TestDataKeepsItsBytesUpToTheDepthLimit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		depth := []int{0, 1, 5, webhook.MaxDataDepth - 1, webhook.MaxDataDepth, webhook.MaxDataDepth + 1}[r.IntN(6)]
		data := randomJSON(r, depth)
		batch, err := ParseBatch([]byte(`{"events":[` + withData(data) + `, 7, ` + withData(data) + `]}`))
		if err != nil || len(batch) != 3 || batch[1].Err == nil {
			t.Fatalf("%s: %d events (%v)", data, len(batch), err)
		}
		for _, got := range []*Request{Parse([]byte(withData(data))), batch[0], batch[2]} {
			if depth > webhook.MaxDataDepth {
				wantRefusal(t, data, got.Err, webhook.CodeInvalid, "data")
			} else if got.Err != nil || string(got.Event.Data) != data {
				t.Fatalf("%s is read as %s (%v)", data, got.Event.Data, got.Err)
			}
		}
	}
}

// encoding/json is the judge of what is JSON and of what it says.
func TestDamagedBodiesAreRefusedOrReadRight(t *testing.T) {
	const damage = "{}[]\",:\\ 0e-u\x00\xff"
	r, accepted := rand.New(rand.NewPCG(3, 4)), 0
	for range 20_000 {
		body := []byte(withData(randomJSON(r, r.IntN(4))))
		body[r.IntN(len(body))] = damage[r.IntN(len(damage))]
		got := Parse(body)
		if _, isRefusal := errors.AsType[*webhook.Error](got.Err); got.Err != nil && !isRefusal || webhook.HasCode(got.Err, webhook.CodeMalformed) == json.Valid(body) {
			t.Fatalf("%q: %v", body, got.Err)
		}
		if got.Err != nil {
			continue
		}
		accepted++
		var want struct {
			Account, Type string
			Data          json.RawMessage
		}
		if err := json.Unmarshal(body, &want); err != nil || !utf8.Valid(body) || got.Event.Account != want.Account || got.Event.Type != want.Type || string(got.Event.Data) != string(want.Data) {
			t.Fatalf("%q is read as %+v (%v)", body, got.Event, err)
		}
	}
	if accepted < 500 {
		t.Errorf("only %d were accepted", accepted)
	}
}
