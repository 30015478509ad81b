package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (c *client) readKey(account string) api.Key {
	c.t.Helper()
	return as[api.Key](c.call("POST", "/v1/api_keys", object{"role": "account_read", "account": account}), http.StatusCreated)
}

func (c *client) asCustomer(account string) *client { return c.withKey(c.readKey(account).Key) }

// eventStream reads server-sent events.
type eventStream struct {
	t      *testing.T
	body   io.Closer
	lines  *bufio.Reader
	lastID string
}

// follow returns once the stream has said where it starts.
func (c *client) follow(query, lastID string) *eventStream {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), "GET", c.url+"/v1/events/stream?"+query, nil)
	check(c.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Last-Event-Id": {lastID}}
	reply, err := c.http.Do(request)
	check(c.t, err)
	c.t.Cleanup(func() { reply.Body.Close() })
	if reply.Header.Get("Content-Type") != "text/event-stream" {
		c.t.Fatalf("following %s: %s", query, reply.Status)
	}
	s := &eventStream{t: c.t, body: reply.Body, lines: bufio.NewReader(reply.Body)}
	s.message()
	return s
}

func (s *eventStream) message() (data []string) {
	s.t.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		check(s.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); field {
		case "":
			return data
		case "id":
			s.lastID = value
		case "data":
			data = append(data, value)
		}
	}
}

func (s *eventStream) next() (event api.Event) {
	s.t.Helper()
	var data []string
	for data == nil {
		data = s.message()
	}
	if check(s.t, json.Unmarshal([]byte(strings.Join(data, "\n")), &event)); event.ID != s.lastID {
		s.t.Fatalf("%s came under the id %s", event.ID, s.lastID)
	}
	return event
}

func (s *eventStream) wantEnd() {
	s.t.Helper()
	if rest, err := io.ReadAll(s.lines); err != nil || strings.Contains(string(rest), "data:") {
		s.t.Errorf("the stream ends with %q, %v", rest, err)
	}
}

func TestCatchingUpSkipsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const publishers, each = 4, 40
		n := in.start()
		endpoint := n.subscribe("a", newReceiver(t, nil), object{"status": "paused"})
		after := n.publish("a", "order.paid", "0").ID
		stream, family := n.follow("account=a", ""), n.follow("account=a&type=order.*", "")
		var busy sync.WaitGroup
		defer busy.Wait()
		repeat := func(method, path string, body func(i int) string) {
			busy.Go(func() {
				for i := range each {
					if r, err := n.try(method, path, body(i)); err != nil || r.status/100 != 2 {
						t.Errorf("%v, %v", r, err)
					}
				}
			})
		}
		for range publishers {
			repeat("POST", "/v1/events", func(i int) string { return eventJSON("a", []string{"order.paid", "user.made"}[i%2], "1") })
		}
		repeat("POST", "/v1/events", func(int) string { return eventJSON("other", "order.paid", "1") })
		repeat("PATCH", "/v1/webhook_endpoints/"+endpoint.ID, func(i int) string { return fmt.Sprintf(`{"description":"%d"}`, i) })

		var polled, streamed, orders []string
		for at := after; len(polled) < publishers*each; at = polled[len(polled)-1] {
			page := get[api.List[api.Event]](n.client, "/v1/events?limit=7&wait=50s&after="+at).Data
			if len(page) == 0 {
				t.Fatalf("nothing came after %d events", len(polled))
			}
			for _, e := range page {
				polled, streamed = append(polled, e.ID), append(streamed, stream.next().ID)
				if len(streamed)%50 == 0 {
					stream.body.Close()
					stream = n.follow("after="+after, stream.lastID)
				}
				if e.Type == "order.paid" {
					orders = append(orders, family.next().ID)
				}
			}
		}
		all := eventIDs(n.client, "account=a&order=asc")[1:]
		if !slices.Equal(polled, all) || !slices.Equal(streamed, all) || !slices.Equal(orders, eventIDs(n.client, "type=order.*&after="+after)) {
			t.Errorf("stored %v\npolled %v\nstreamed %v\norders %v", all, polled, streamed, orders)
		}
	})
}

func TestAStreamResumesFromItsStartAndKeepsLineBreaks(t *testing.T) {
	n := onSQLite(t).start()
	start := n.follow("account=new", "").lastID
	n.publish("new", "t", "{\n  \"a\": \"\\n\",\n\n\"b\":\r\n1.10\r}")
	if got := n.follow("", start).next().Data; string(got) != "{\n  \"a\": \"\\n\",\n\n\"b\":\n1.10\n}" {
		t.Errorf("data: %q", got)
	}
	if page := get[api.List[api.Event]](n.client, "/v1/events?account=quiet&wait=20ms"); len(page.Data) != 0 {
		t.Errorf("a wait with no news: %+v", page)
	}
	for _, path := range []string{"/v1/events?after=", "/v1/events/stream?after="} {
		n.asCustomer("other").call("GET", path+start, nil).refused(404, webhook.CodeNotFound, "")
		n.call("GET", path+"nonsense", nil).refused(422, webhook.CodeInvalid, "after")
	}
}

func TestAReaderThatTakesNothingHoldsUpNobody(t *testing.T) {
	n := onSQLite(t).start()
	n.follow("account=a", "")
	late, prompt := n.follow("account=a", ""), n.follow("account=a", "")
	var ids []string
	for range 12 { // more than the sockets hold
		id := n.publish("a", "t", `"`+strings.Repeat("x", 900_000)+`"`).ID
		if prompt.message(); prompt.lastID != id {
			t.Fatalf("%s came, want %s", prompt.lastID, id)
		}
		ids = append(ids, id)
	}
	for _, id := range ids {
		if late.message(); late.lastID != id {
			t.Fatalf("%s came late, want %s", late.lastID, id)
		}
	}
	start := time.Now()
	if n.stop(); time.Since(start) > 8*time.Second {
		t.Errorf("the stop took %s", time.Since(start))
	}
	prompt.wantEnd()
}

func TestFeedsAreCappedAndEndWithTheirKey(t *testing.T) {
	n := onSQLite(t).start()
	key := n.readKey("a")
	customer := n.withKey(key.Key)
	var streams []*eventStream
	for range 49 {
		streams = append(streams, customer.follow("", ""))
	}
	// One of the two is the fiftieth feed, and the other one too many.
	waits := make(chan response, 2)
	for range 2 {
		go func() {
			r, _ := customer.try("GET", "/v1/events?wait=50s", nil) // no status fails below
			waits <- r
		}()
	}
	(<-waits).refused(429, webhook.CodeRateLimited, "")
	customer.call("GET", "/v1/events/stream", nil).refused(429, webhook.CodeRateLimited, "")
	n.asCustomer("other").follow("", "")

	as[api.Key](n.call("DELETE", "/v1/api_keys/"+key.ID, nil), http.StatusOK)
	(<-waits).refused(401, webhook.CodeUnauthorized, "")
	for _, stream := range streams {
		stream.wantEnd()
	}
	n.asCustomer("a").follow("", "")
}
