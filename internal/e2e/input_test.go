package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// storedRows counts what a refused call must leave alone.
func storedRows(in *installation) (rows int) {
	in.t.Helper()
	check(in.t, in.db().QueryRow(`SELECT (SELECT count(*) FROM accounts) + (SELECT count(*) FROM events) + (SELECT count(*) FROM idempotency_keys)
		+ (SELECT count(*) FROM endpoint_revisions) + (SELECT count(*) FROM queue) + (SELECT count(*) FROM jobs)`).Scan(&rows))
	return rows
}

func TestBadEventsNameTheFieldAndStoreNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		for _, field := range []string{"account", "type", "idempotency_key", "ordering_key", "reference", "api_version", "priority", "occurred_at"} {
			for _, value := range []any{"a\x00b", "a\nb", strings.Repeat("x", 256), true, []int{}, -1} {
				event := object{"account": "a", "type": "t", "data": 1}
				event[field] = value
				n.call("POST", "/v1/events", event).refused(422, webhook.CodeInvalid, field)
			}
		}
		n.call("POST", "/v1/events", `{"account":"a","type":"t"}`).refused(422, webhook.CodeMissing, "data")
		n.call("POST", "/v1/events", eventJSON("a", "t", `1,"payload":1`)).refused(422, webhook.CodeUnknownField, "payload")
		n.call("POST", "/v1/events", eventJSON("a", "t", "\"\xff\"")).refused(422, webhook.CodeInvalid, "data")
		n.call("POST", "/v1/events", eventJSON("a", "t", "{'a':1}")).refused(400, webhook.CodeMalformed, "data")
		n.call("POST", "/v1/events", "").refused(400, webhook.CodeMalformed, "")
		n.call("POST", "/v1/events?account=a", eventJSON("a", "t", "1")).refused(422, webhook.CodeUnknownField, "account")
		for _, key := range []string{"a\tb", "\xff", strings.Repeat("k", 256)} {
			n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", key).refused(422, webhook.CodeInvalid, "Idempotency-Key")
		}

		good := eventJSON("a", "t", "1")
		n.call("POST", "/v1/events/batch", "{}").refused(422, webhook.CodeMissing, "events")
		n.call("POST", "/v1/events/batch", `{"events":[`+good+`],"atomic":true}`).refused(422, webhook.CodeUnknownField, "atomic")
		n.call("POST", "/v1/events/batch", `{"events":[`+good).refused(400, webhook.CodeMalformed, "events")
		n.call("POST", "/v1/events/batch", batchJSON(good), "Idempotency-Key", "k").refused(422, webhook.CodeInvalid, "Idempotency-Key")
		if rows := storedRows(in); rows != 0 {
			t.Errorf("%d rows were stored", rows)
		}
	})
}

func TestBadEndpointsNameTheFieldAndStoreNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		path := "/v1/webhook_endpoints/" + n.subscribe("a", r, nil).ID
		before := storedRows(in)
		for field, values := range map[string][]any{
			"account":         {"a\x00", "a\nb", 7},
			"url":             {"localhost/hooks", "ftp://localhost", "http://", "http://localhost:99999", r.url + "/\x00", r.url + "/a\nb", r.url + "/%zz", r.url + "/" + strings.Repeat("x", 4096), 7},
			"enabled_events":  {"order.*", []string{}, []string{"order*"}, []string{"*.paid"}, []string{""}, []string{"a\x00"}},
			"description":     {"a\x00", strings.Repeat("x", 2001), 7},
			"metadata":        {"text", []int{}, object{"a\x00": "b"}},
			"status":          {"deleted", "", true},
			"ordering":        {"fifo"},
			"timeout":         {"999ms", "31s", "soon", "15", 15, "-1s"},
			"retry_schedule":  {"5s,5m", []string{"0s"}, []string{"4d", "4d"}},
			"max_concurrency": {0, -1, 10_001, 1.5, "5", 1e30},
			"rate_limit":      {-1, 1e7, "5"},
		} {
			for _, value := range values {
				fields := object{"account": "b", "url": r.url}
				fields[field] = value
				n.call("POST", "/v1/webhook_endpoints", fields).refused(422, webhook.CodeInvalid, field)
				n.call("PATCH", path, object{field: value}).refused(422, webhook.CodeInvalid, field)
			}
		}
		for _, secret := range []any{"whsec_", "whsec_c2hvcnQ=", "not base64 at all, though long enough", 7} {
			n.call("POST", "/v1/webhook_endpoints", object{"account": "b", "url": r.url, "secret": secret}).refused(422, webhook.CodeInvalid, "secret")
		}
		n.call("POST", "/v1/webhook_endpoints", object{"url": r.url}).refused(422, webhook.CodeMissing, "account")
		n.call("POST", "/v1/webhook_endpoints", object{"account": "b"}).refused(422, webhook.CodeMissing, "url")
		n.call("PATCH", path, object{"url": nil}).refused(422, webhook.CodeMissing, "url")
		n.call("PATCH", path, object{"account": "b"}).refused(422, webhook.CodeInvalid, "account")
		n.call("PATCH", path, object{"events": nil}).refused(422, webhook.CodeUnknownField, "events")
		n.call("PATCH", path, object{"metadata": object{"n": 1}}).refused(422, webhook.CodeInvalid, "metadata.n")
		n.call("PATCH", path, object{"retry_schedule": []string{"5s", "often"}}).refused(422, webhook.CodeInvalid, "retry_schedule.1")
		n.call("PATCH", path, `{"description":"a","description":"b"}`).refused(400, webhook.CodeMalformed, "description")
		n.call("PATCH", path, "{\"description\":\"\xff\"}").refused(400, webhook.CodeMalformed, "description")
		for _, body := range []string{"[]", "null", "7"} {
			n.call("PATCH", path, body).refused(422, webhook.CodeInvalid, "")
		}
		if rows := storedRows(in); rows != before {
			t.Errorf("%d rows were stored", rows-before)
		}
	})
}

func TestBadQueriesNameTheParameter(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		common := []string{"limit=0", "limit=1001", "limit=ten", "cursor=!", "cursor=AAAA", "order=up", "account=", "account=%00", "account=%ff", "account=a&account=b"}
		for path, queries := range map[string][]string{
			"events":            {"type=order*", "reference=%00", "created[gte]=yesterday", "created[lt]=2027-01-02", "created[gte]=1798880400000"},
			"deliveries":        {"state=dead", "event=7", "endpoint=evt_01JH5Y0V3M7Q2R7T9W4X6Z1B3C"},
			"attempts":          {"event=%00", "endpoint=ep_"},
			"webhook_endpoints": {"status=deleted", "failing=maybe", "sort=url"},
		} {
			for _, query := range append(queries, common...) {
				name, _, _ := strings.Cut(query, "=")
				n.call("GET", "/v1/"+path+"?"+query, nil).refused(422, webhook.CodeInvalid, name)
			}
			n.call("GET", "/v1/"+path+"?acount=a", nil).refused(422, webhook.CodeUnknownField, "acount")
			// Any 16 bytes are a place in the list.
			for _, cursor := range []string{strings.Repeat("_", 22), "f" + strings.Repeat("_", 21), "g" + strings.Repeat("A", 21)} {
				get[object](n.client, "/v1/"+path+"?cursor="+cursor)
			}
		}
	})
}

func TestUnknownThingsAre404(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		bare := strings.TrimPrefix(n.publish("a", "t", "1").ID, "evt_")
		for _, id := range []string{"", "%00", "%ff", bare + "0", strings.Repeat("Z", 26), strings.Repeat("0", 26), "1" + bare[1:], bare[:20] + "000000"} {
			for _, call := range []string{
				"GET /v1/events/evt_%s", "POST /v1/events/evt_%s/resend", "GET /v1/jobs/job_%s",
				"GET /v1/webhook_endpoints/ep_%s", "PATCH /v1/webhook_endpoints/ep_%s", "DELETE /v1/webhook_endpoints/ep_%s", "GET /v1/webhook_endpoints/ep_%s/health",
			} {
				method, path, _ := strings.Cut(fmt.Sprintf(call, id), " ")
				n.call(method, path, "{}").refused(404, webhook.CodeNotFound, "")
			}
		}
		n.call("GET", "/v1/nothing", nil).refused(404, webhook.CodeNotFound, "")
		reply := n.call("PUT", "/v1/events", nil)
		if reply.refused(405, webhook.CodeMethod, ""); reply.header.Get("Allow") != "GET, POST" {
			t.Errorf("Allow: %s", reply.header.Get("Allow"))
		}
	})
}

func TestOnlyFourPathsNeedNoKey(t *testing.T) {
	n := onSQLite(t).start()
	public := map[string]bool{"/healthz": true, "/readyz": true, "/openapi.json": true, "/v1/meta": true}
	for path, item := range loadDocument(n.client).Paths.Map() {
		for method := range item.Operations() {
			for _, key := range []string{"", adminKey + "x"} {
				if reply := n.withKey(key).call(method, path, nil); public[path] {
					as[object](reply, http.StatusOK)
				} else if path == "/v1/handshakes/{id}" { // its token stands in for a key
					reply.refused(404, webhook.CodeNotFound, "")
				} else if reply.refused(401, webhook.CodeUnauthorized, ""); reply.header.Get("WWW-Authenticate") != "Bearer" {
					t.Errorf("%v has no challenge", reply)
				}
			}
		}
	}
}
