package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func numberedNames(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("n", i))
	}
	return names
}

func namedValues[Value any](count int, value Value) map[string]Value {
	values := map[string]Value{}
	for _, name := range numberedNames(count) {
		values[name] = value
	}
	return values
}

// shapesOfSize returns versions whose JSON is this long, each of them within the limit on data.
func shapesOfSize(size int) map[string]string {
	shapes := namedValues(5, strings.Repeat("x", size/5-20))
	shapes["n0"] += strings.Repeat("x", size-5*(size/5-20)-5*len(`"n0":"",`)-1)
	return shapes
}

// The limits on data, names, batches and bodies are in publish_test.go.
func TestStatedLimitsFromBothSides(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint, text := "/v1/webhook_endpoints/"+n.subscribe("a", r, nil).ID, func(size int) string { return strings.Repeat("x", size) }
		n.publish("waits", "t", "1")
		event := func(field string, value any) response {
			return n.call("POST", "/v1/events", object{"account": "b", "type": "t", "data": 1, "api_version": "v2", field: value})
		}
		setting := func(field string, value any) response { return n.call("PATCH", endpoint, object{field: value}) }
		for _, limit := range []struct {
			field string
			most  int
			try   func(field string, size int) response
		}{
			{"idempotency_key", 255, func(field string, size int) response { return event(field, text(size)) }},
			{"ordering_key", 255, func(field string, size int) response { return event(field, text(size)) }},
			{"reference", 255, func(field string, size int) response { return event(field, text(size)) }},
			{"api_version", 255, func(field string, size int) response { return event(field, text(size)) }},
			{"channels", 255, func(field string, size int) response { return event(field, []string{text(size)}) }},
			{"channels", 32, func(field string, size int) response { return event(field, numberedNames(size)) }},
			{"versions", 32, func(field string, size int) response { return event(field, namedValues(size, 1)) }},
			{"versions", 4 << 20, func(field string, size int) response { return event(field, shapesOfSize(size)) }},
			{"channels", 100, func(field string, size int) response { return setting(field, numberedNames(size)) }},
			{"headers", 30, func(field string, size int) response { return setting(field, namedValues(size, "x")) }},
			{"external_id", 255, func(field string, size int) response { return setting(field, text(size)) }},
			{"filter", 2000, func(field string, size int) response {
				return setting(field, `type == "`+text(size-len(`type == ""`))+`"`)
			}},
			{"url", 4096, func(field string, size int) response { return setting(field, r.url+"/"+text(size-len(r.url)-1)) }},
			{"grace", 90 * 24 * 3600, func(field string, size int) response {
				return n.call("POST", endpoint+"/rotate_secret", object{field: fmt.Sprint(size, "s")})
			}},
			{"wait", 60_000, func(_ string, size int) response {
				return n.call("GET", fmt.Sprint("/v1/events?account=waits&wait=", size, "ms"), nil)
			}},
			{"limit", 1000, func(_ string, size int) response {
				return n.call("GET", fmt.Sprint("/v1/deliveries?limit=", size), nil)
			}},
		} {
			if at := limit.try(limit.field, limit.most); at.status/100 != 2 {
				t.Errorf("%s of %d: %v", limit.field, limit.most, at)
			}
			if past := limit.try(limit.field, limit.most+1); limit.most == webhook.MaxVersions {
				past.refused(http.StatusRequestEntityTooLarge, webhook.CodeTooLarge, limit.field)
			} else {
				past.refused(http.StatusUnprocessableEntity, webhook.CodeInvalid, limit.field)
			}
		}
	})
}

func TestTheCatalogsLimitsFromBothSides(t *testing.T) {
	n := onSQLite(t).start()
	for length, want := range map[int]int{16 << 20: http.StatusContinue, 16<<20 + 1: http.StatusRequestEntityTooLarge} {
		if _, status := announce(n.client, "/v1/catalog", length); status != want {
			t.Errorf("an import of %d bytes: %d, want %d", length, status, want)
		}
	}
	load := func(types int) response {
		return n.call("POST", "/v1/catalog", object{"openapi": "3.1.0", "info": object{"title": "t", "version": "1"},
			"webhooks": namedValues(types, object{"post": object{"description": "d"}})})
	}
	load(5001).refused(http.StatusUnprocessableEntity, webhook.CodeLimit, "")
	as[object](load(5000), http.StatusOK)
	n.call("PUT", "/v1/event_types/one.more", object{}).refused(http.StatusUnprocessableEntity, webhook.CodeLimit, "")
	as[object](n.call("PUT", "/v1/event_types/n0", object{"description": "changed"}), http.StatusOK)
}

func TestTheLimitOnHeadersFromBothSides(t *testing.T) {
	n := onSQLite(t).start()
	// net/http reads 4 KiB ahead, so the edge lies between these.
	for size, want := range map[int]int{32 << 10: http.StatusOK, 40 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		if reply := n.call("GET", "/healthz", nil, "X-Filler", strings.Repeat("x", size)); reply.status != want {
			t.Errorf("%d bytes: %v; want %d", size, reply, want)
		}
	}
}

func TestAPageEndsOnceItHolds16MiB(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		for range 17 {
			n.publish("a", "t", `"`+strings.Repeat("x", 1<<20-2)+`"`)
		}
		first := get[api.List[struct{}]](n.client, "/v1/events?account=a")
		if len(first.Data) != 16 || !first.HasMore {
			t.Fatalf("the first page has %d events; has_more is %v", len(first.Data), first.HasMore)
		}
		if rest := get[api.List[struct{}]](n.client, "/v1/events?account=a&cursor="+*first.NextCursor); len(rest.Data) != 1 || rest.HasMore {
			t.Errorf("the second page has %d events; has_more is %v", len(rest.Data), rest.HasMore)
		}
	})
}

func TestAPageOfAttemptsEndsOnceItHolds16MiB(t *testing.T) {
	r, n := newReceiver(t, nil), onSQLite(t).start()
	// What counts is what was sent, which here is not the event's data.
	for range 17 {
		n.subscribe("a", r, object{"api_version": "v1"})
	}
	as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", `1,"api_version":"v2","versions":{"v1":"`+strings.Repeat("x", 1<<20-2)+`"}`)), http.StatusAccepted)
	n.awaitDeliveries("state=succeeded", 17)
	first := get[api.List[struct{}]](n.client, "/v1/attempts?account=a")
	if len(first.Data) != 16 || !first.HasMore {
		t.Fatalf("the first page has %d attempts; has_more is %v", len(first.Data), first.HasMore)
	}
	if rest := get[api.List[struct{}]](n.client, "/v1/attempts?account=a&cursor="+*first.NextCursor); len(rest.Data) != 1 || rest.HasMore {
		t.Errorf("the second page has %d attempts; has_more is %v", len(rest.Data), rest.HasMore)
	}
}

func TestTheExcerptOfARejectedRecordFromBothSides(t *testing.T) {
	in := onSQLite(t)
	// No byte takes more room in JSON than this one.
	b, most := newBroker(t, nil), strings.Repeat("\x01", 128<<10)
	b.produce("k", most, most+"\x01")
	n := in.start(func(c *server.Config) { c.Kafka = b.address() + "/events" })
	for i, e := range awaitCount(t, "rejected records", 2, func() []api.Event {
		return list[api.Event](n.client, "/v1/events?account=_operator&order=asc&type="+source.RejectedType)
	}) {
		var record struct {
			Value     string
			Truncated bool
		}
		if check(t, json.Unmarshal(e.Data, &record)); record.Value != most || record.Truncated != (i == 1) {
			t.Errorf("record %d has %d bytes; truncated is %v", i, len(record.Value), record.Truncated)
		}
	}
}

// The other side is in signin_test.go.
func TestALinkAndACookieWorkUntilTheirTimeIsNearlyUp(t *testing.T) {
	in := onSQLite(t)
	n := in.start()
	age := func(by time.Duration) {
		_, err := in.db().Exec("UPDATE sign_ins SET expires_at = expires_at - $1", by.Milliseconds())
		check(t, err)
	}
	link, v := n.portalLink("a", "account"), n.visitor()
	age(14 * time.Minute)
	v.open(link, http.StatusSeeOther)
	age(12*time.Hour - time.Minute)
	v.open("/portal/endpoints", http.StatusOK)
}

func TestHealthCoversTheLast200Attempts(t *testing.T) {
	r, n := newReceiver(t, answer(http.StatusForbidden)), onSQLite(t).start()
	endpoint := n.subscribe("a", r, object{"retry_schedule": []string{}})
	n.publish("a", "t", "1")
	n.awaitDeliveries("state=failed", 1)
	r.play(nil)
	for _, step := range []struct {
		more int
		rate float64
	}{{199, 0.995}, {1, 1}} {
		n.publishMany("a", "t", step.more)
		n.awaitDeliveries("state=pending", 0)
		if h := n.healthOf(endpoint); h.Attempts != 200 || h.SuccessRate != step.rate {
			t.Errorf("%+v; want a rate of %v", h, step.rate)
		}
	}
}
