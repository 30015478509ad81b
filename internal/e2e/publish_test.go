package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// atOnce makes one call many times together.
func atOnce(c *client, count int, method, path string, body any) []response {
	c.t.Helper()
	replies, errs := make([]response, count), make([]error, count)
	var callers sync.WaitGroup
	for i := range count {
		callers.Go(func() { replies[i], errs[i] = c.try(method, path, body) })
	}
	callers.Wait()
	check(c.t, errors.Join(errs...))
	return replies
}

func eventIDs(c *client, query string) (ids []string) {
	c.t.Helper()
	for _, event := range list[api.Event](c, "/v1/events?"+query) {
		ids = append(ids, event.ID)
	}
	return ids
}

func batchJSON(events ...string) string { return `{"events":[` + strings.Join(events, ",") + `]}` }

func TestAnEventReadsBackWithAllItsFields(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		receipt := as[api.Receipt](n.call("POST", "/v1/events", object{
			"account": "a", "type": "repo/push:v1", "data": []int{1}, "priority": "low", "ordering_key": "k", "reference": "ord_7", "api_version": "v2", "occurred_at": 1700000000,
		}), http.StatusAccepted)
		want := fmt.Sprintf(`{"id":%q,"type":"repo/push:v1","account":"a","created_at":%s,"priority":"low","ordering_key":"k","reference":"ord_7",`+
			`"api_version":"v2","occurred_at":"2023-11-14T22:13:20.000Z","data":[1]}`+"\n", receipt.ID, receipt.CreatedAt.Append(nil))
		if got := n.call("GET", "/v1/events/"+receipt.ID, nil); string(got.body) != want || receipt.Deliveries != 0 {
			t.Errorf("got %v, want %s", got, want)
		}
	})
}

func TestOneIdempotencyKeyMakesOneEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("a", r, nil)
		event := object{"account": "a", "type": "t", "data": 1, "idempotency_key": "k"}
		statuses, receipts := map[int]int{}, map[api.Receipt]bool{}
		for _, reply := range atOnce(n.client, 50, "POST", "/v1/events", event) {
			statuses[reply.status]++
			receipts[as[api.Receipt](reply, reply.status)] = true
		}
		if statuses[202] != 1 || statuses[200] != 49 || len(receipts) != 1 {
			t.Fatalf("statuses %v, receipts %v", statuses, receipts)
		}

		n.restart()
		first := as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", "k"), http.StatusOK)
		other := as[api.Receipt](n.call("POST", "/v1/events", eventJSON("b", "t", "1"), "Idempotency-Key", "k"), http.StatusAccepted)
		if !receipts[first] || other.ID == first.ID {
			t.Errorf("repeated %+v, in another account %+v, at first %v", first, other, receipts)
		}
		for _, differing := range []string{eventJSON("a", "t", "2"), eventJSON("a", "u", "1"), eventJSON("a", "t", `1,"priority":"high"`)} {
			n.call("POST", "/v1/events", differing, "Idempotency-Key", "k").refused(409, webhook.CodeIdempotencyConflict, "idempotency_key")
		}
		n.call("POST", "/v1/events", event, "Idempotency-Key", "another").refused(422, webhook.CodeInvalid, "idempotency_key")

		next := n.publish("a", "t", "1")
		n.awaitDeliveries("state=succeeded", 2)
		if numberedInOrder(t, r.got(), []string{first.ID, next.ID}); len(r.got()) != 2 {
			t.Errorf("%d requests", len(r.got()))
		}
	})
}

func TestAnIdempotencyKeyIsForgottenAfterItsWindow(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, db := in.start(), in.db()
		repeat := func(age time.Duration, status int) {
			_, err := db.Exec("UPDATE idempotency_keys SET event = $1", int64(webhook.StampAt(time.Now().Add(-age))))
			check(t, err)
			as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", "k"), status)
		}
		repeat(0, http.StatusAccepted)
		repeat(71*time.Hour, http.StatusOK)
		repeat(73*time.Hour, http.StatusAccepted)
	})
}

func TestEachEventOfABatchFaresAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("a", r, nil)
		keyed := func(data string) string { return eventJSON("a", "t", data+`,"idempotency_key":"k"`) }
		results := as[api.BatchReceipt](n.call("POST", "/v1/events/batch", batchJSON(
			keyed("1"), eventJSON("b", "t", "2"), eventJSON("a", "no spaces", "3"), `7`, keyed("1"), keyed("4"),
			`{"account":"a\u0000","type":"t","data":5}`, eventJSON("a", "t", "6"),
		)), http.StatusOK).Data

		var got []string
		for _, result := range results {
			if result.Error != nil {
				got = append(got, fmt.Sprint(result.Error.Status, " ", result.Error.Field))
			} else {
				got = append(got, fmt.Sprint(result.Account, " ", result.Deliveries))
			}
		}
		if want := []string{"a 1", "b 0", "422 type", "422 ", "a 1", "409 idempotency_key", "422 account", "a 1"}; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
		ids := []string{results[0].ID, results[7].ID}
		if stored := eventIDs(n.client, "account=a&order=asc"); results[4].ID != ids[0] || !slices.Equal(stored, ids) {
			t.Errorf("stored %v, want %v; the repeat got %s", stored, ids, results[4].ID)
		}
		numberedInOrder(t, r.await(2), ids)

		if empty := n.call("POST", "/v1/events/batch", batchJSON()); empty.status != 200 || string(empty.body) != `{"data":[]}`+"\n" {
			t.Error(empty)
		}
	})
}

func TestLimitsFromBothSides(t *testing.T) {
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	name := strings.Repeat("n", webhook.MaxName)
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe(name, r, nil)
		for i, data := range []string{text(webhook.MaxData), nested(webhook.MaxDataDepth)} {
			as[api.Receipt](n.call("POST", "/v1/events", eventJSON(name, name, data), "Idempotency-Key", fmt.Sprint(name[1:], i)), http.StatusAccepted)
			if got := r.await(i + 1)[i].Data; string(got) != data {
				t.Errorf("%d bytes arrived of %d", len(got), len(data))
			}
		}
		n.call("POST", "/v1/events", eventJSON("a", "t", text(webhook.MaxData+1))).refused(413, webhook.CodeTooLarge, "data")
		n.call("POST", "/v1/events", eventJSON("a", "t", nested(webhook.MaxDataDepth+1))).refused(422, webhook.CodeInvalid, "data")
		n.call("POST", "/v1/events", eventJSON(name+"n", "t", "1")).refused(422, webhook.CodeInvalid, "account")
		n.call("POST", "/v1/events", eventJSON("a", name+"n", "1")).refused(422, webhook.CodeInvalid, "type")

		events := slices.Repeat([]string{eventJSON("a", "t", "1")}, publish.MaxBatchEvents+1)
		n.call("POST", "/v1/events/batch", batchJSON(events...)).refused(413, webhook.CodeTooLarge, "events")
		as[api.BatchReceipt](n.call("POST", "/v1/events/batch", batchJSON(events[1:]...)), http.StatusOK)
		if stored := len(eventIDs(n.client, "account=a&limit=1000")); stored != publish.MaxBatchEvents {
			t.Errorf("%d events are stored", stored)
		}
	})
}

// announce sends the head of a POST, and returns the first reply: 100 if the server wants the body.
func announce(c *client, path string, length int) (net.Conn, int) {
	c.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	check(c.t, err)
	c.t.Cleanup(func() { conn.Close() })
	check(c.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: doorbell\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", path, c.key, length)
	check(c.t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(c.t, err)
	defer reply.Body.Close()
	return conn, reply.StatusCode
}

func TestLargeBodiesAreRefusedBeforeTheyAreRead(t *testing.T) {
	n := onSQLite(t).start()
	for path, limit := range map[string]int{"/v1/events": publish.MaxBody, "/v1/events/batch": 16 << 20, "/v1/webhook_endpoints": 256 << 10} {
		for length, want := range map[int]int{limit: http.StatusContinue, limit + 1: http.StatusRequestEntityTooLarge} {
			if _, status := announce(n.client, path, length); status != want {
				t.Errorf("%s with %d bytes: %d, want %d", path, length, status, want)
			}
		}
	}
}

func TestChunkedBodiesHaveTheSameLimit(t *testing.T) {
	n := onSQLite(t).start()
	event := eventJSON("a", "t", "1")
	for length, want := range map[int]int{publish.MaxBody: http.StatusAccepted, publish.MaxBody + 1: http.StatusRequestEntityTooLarge} {
		unsized := io.MultiReader(strings.NewReader(event + strings.Repeat(" ", length-len(event))))
		request, err := http.NewRequestWithContext(t.Context(), "POST", n.url+"/v1/events", unsized)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+adminKey)
		reply, err := n.http.Do(request)
		check(t, err)
		if reply.Body.Close(); reply.StatusCode != want {
			t.Errorf("%d bytes: %d, want %d", length, reply.StatusCode, want)
		}
	}
}

func TestOverloadGets503WithRetryAfter(t *testing.T) {
	n := onSQLite(t).start()
	var uploads []net.Conn
	for status := http.StatusContinue; status == http.StatusContinue && len(uploads) < 32; {
		var conn net.Conn
		conn, status = announce(n.client, "/v1/events/batch", publish.MaxBatchBody)
		uploads = append(uploads, conn)
	}
	reply := n.call("POST", "/v1/events", eventJSON("a", "t", "1"))
	if reply.refused(503, webhook.CodeOverloaded, ""); reply.header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	for _, conn := range uploads {
		conn.Close()
	}
	await(t, "publishing to work again", func() bool {
		return n.call("POST", "/v1/events", eventJSON("a", "t", "1")).status == http.StatusAccepted
	})
	if stored := eventIDs(n.client, ""); len(stored) != 1 {
		t.Errorf("stored: %v", stored)
	}
}

func TestManyPublishersAndReaders(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const publishers, each = 64, 10
		n := in.start()
		receivers := make([]*receiver, 4)
		for account := range receivers {
			receivers[account] = newReceiver(t, nil)
			n.subscribe(fmt.Sprint(account), receivers[account], nil)
		}
		expect := func(status int, method, path, body string) {
			if reply, err := n.try(method, path, body); err != nil || reply.status != status {
				t.Errorf("%v: %v", reply, err)
			}
		}
		var publishing atomic.Int32
		var callers sync.WaitGroup
		publishing.Store(publishers)
		for i := range publishers {
			callers.Go(func() {
				defer publishing.Add(-1)
				for range each {
					expect(http.StatusAccepted, "POST", "/v1/events", eventJSON(fmt.Sprint(i%len(receivers)), "t", "1"))
				}
			})
		}
		for _, path := range []string{"/v1/deliveries?account=0&limit=10", "/v1/attempts?limit=10", "/v1/webhook_endpoints?sort=backlog"} {
			callers.Go(func() {
				for publishing.Load() > 0 {
					expect(http.StatusOK, "GET", path, "")
				}
			})
		}
		// Keeps to the end of one account's events, as a consumer that catches up does.
		var followed []string
		for cursor, last := "", false; !last; {
			last = publishing.Load() == 0
			for more := true; more; {
				page := get[api.List[api.Event]](n.client, "/v1/events?account=0&order=asc&limit=7&cursor="+cursor)
				if more = page.HasMore; more {
					cursor = *page.NextCursor
				}
				for _, event := range page.Data {
					if more || last {
						followed = append(followed, event.ID)
					}
				}
			}
		}
		callers.Wait()

		n.awaitDeliveries("state=pending", 0)
		for account, r := range receivers {
			ids := eventIDs(n.client, fmt.Sprint("order=asc&limit=1000&account=", account))
			if numberedInOrder(t, r.got(), ids); len(ids) != publishers*each/len(receivers) || len(r.got()) != len(ids) {
				t.Errorf("account %d has %d events and got %d requests", account, len(ids), len(r.got()))
			}
			if account == 0 && !slices.Equal(followed, ids) {
				t.Errorf("paging while publishing read %d events of %d, or in another order", len(followed), len(ids))
			}
		}
	})
}
