package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/client"
)

// scripted answers calls with the replies in turn, and returns the bodies that it got.
func scripted(t *testing.T, replies ...http.HandlerFunc) (*client.Client, func() []string) {
	t.Parallel()
	var mu sync.Mutex
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		bodies = append(bodies, string(body))
		replies[min(len(bodies), len(replies))-1](w, r)
	}))
	t.Cleanup(server.Close)
	c, err := client.New(client.Config{URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return c, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return bodies
	}
}

func reply(status int, retryAfter, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAPublishIsRepeatedWithOneKey(t *testing.T) {
	c, got := scripted(t, hangUp, reply(502, "", "<html>"), reply(202, "", `{"id":"evt_1"}`))
	receipt, err := c.Publish(t.Context(), client.NewEvent{Account: "a", Type: "t", Data: []byte("1")})
	if bodies := got(); err != nil || receipt.ID != "evt_1" || len(bodies) != 3 || bodies[0] != bodies[2] || !strings.Contains(bodies[0], "idempotency_key") {
		t.Errorf("%v after %q", err, bodies)
	}
}

func TestAChangeThatMayBeStoredIsNotRepeated(t *testing.T) {
	c, got := scripted(t, reply(429, "0", "{}"), reply(503, "0", "{}"), hangUp)
	_, first := c.CreateEndpoint(t.Context(), client.NewEndpoint{})
	_, second := c.RotateSecret(t.Context(), "ep_1", client.Rotation{})
	if refusal, ok := errors.AsType[*client.Error](first); !ok || refusal.Status != 503 || !errors.Is(second, client.ErrUnreachable) || len(got()) != 3 {
		t.Errorf("%v and %v, after %d calls", first, second, len(got()))
	}
}

func TestARetryAfterBeyondPatienceEndsTheCall(t *testing.T) {
	c, got := scripted(t, reply(429, "3600", "{}"))
	_, err := c.Status(t.Context())
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.RetryAfter != time.Hour || len(got()) != 1 {
		t.Errorf("%v after %d calls", err, len(got()))
	}
}

func TestABatchRepeatsOnlyWhatWasUnavailable(t *testing.T) {
	const busy = `{"error":{"status":503}}`
	c, got := scripted(t,
		reply(200, "", `{"data":[{"id":"0"},`+busy+`,{"error":{"status":422}},`+busy+`]}`), reply(200, "", `{"data":[{"id":"1"},{"id":"3"}]}`))
	var events []client.NewEvent
	for _, data := range []string{"0", "1", "2", "3", `4,"account":"other"`} {
		events = append(events, client.NewEvent{Account: "a", Type: "t", Data: []byte(data)})
	}
	results, err := c.PublishBatch(t.Context(), events)
	if err != nil || results[0].ID != "0" || results[1].ID != "1" || results[2].Error.Status != 422 || results[3].ID != "3" || results[4].Error.Code != "malformed_json" {
		t.Fatalf("%+v, %v", results, err)
	}
	var calls [2]struct{ Events []client.NewEvent }
	for i, body := range got() {
		if err := json.Unmarshal([]byte(body), &calls[i]); err != nil {
			t.Fatal(err)
		}
	}
	sameKey := func(a, b client.NewEvent) bool { return a.IdempotencyKey == b.IdempotencyKey }
	if first := calls[0].Events; !slices.EqualFunc(calls[1].Events, []client.NewEvent{first[1], first[3]}, sameKey) || sameKey(first[1], first[3]) {
		t.Errorf("sent %q", got())
	}
}
