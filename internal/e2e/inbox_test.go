package e2e

import (
	"context"
	"database/sql"
	"errors"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	receiving "github.com/doorbellhq/doorbell/receiver"
)

var largestData = `"` + strings.Repeat("x", 1<<20-2) + `"`

// inboxUser has an inbox, and notes the messages that it works on.
type inboxUser struct {
	*receiving.Inbox
	t *testing.T

	mu   sync.Mutex
	seen []receiving.Message
}

// newInboxUser uses a database of the same kind as the installation's.
func newInboxUser(in *installation) *inboxUser {
	dialect, db := receiving.SQLite, in.db()
	if in.Database != "" {
		dialect = receiving.PostgreSQL
	} else {
		var err error
		db, err = sql.Open("sqlite", "file:"+in.t.TempDir()+"/db?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)")
		check(in.t, err)
		in.t.Cleanup(func() { db.Close() })
	}
	inbox, err := receiving.Open(in.t.Context(), db, dialect, receiving.Options{})
	check(in.t, err)
	c := &inboxUser{Inbox: inbox, t: in.t}
	c.background(func(ctx context.Context) {
		inbox.Run(ctx, func(_ context.Context, _ *sql.Tx, m receiving.Message) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.seen = append(c.seen, m)
			return nil
		})
	})
	return c
}

func (c *inboxUser) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	c.t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func (c *inboxUser) follow(feed receiving.Feed) (stop func()) {
	return c.background(func(ctx context.Context) {
		if err := c.Reconcile(ctx, feed); err != nil {
			c.t.Error(err)
		}
	})
}

func (c *inboxUser) await(count int) []receiving.Message {
	c.t.Helper()
	return awaitCount(c.t, "messages", count, func() []receiving.Message {
		c.mu.Lock()
		defer c.mu.Unlock()
		return slices.SortedFunc(slices.Values(c.seen), func(a, b receiving.Message) int { return strings.Compare(a.ID, b.ID) })
	})
}

func TestTheFeedAndDeliveriesMakeTheSameMessages(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, c, delivered := in.start(), newInboxUser(in), make(chan receiving.Message, 10)
		web := httptest.NewUnstartedServer(nil)
		endpoint := n.createEndpoint(object{"account": "a", "url": "http://" + web.Listener.Addr().String(), "signature": "ed25519", "enabled_events": []string{"order.*"}})
		handler, err := receiving.NewHandler(func(ctx context.Context, m receiving.Message) error {
			delivered <- m
			return nil
		}, endpoint.PublicKey)
		check(t, err)
		web.Config.Handler = handler
		web.Start()
		defer web.Close()

		const data = "{\"z\":1,  \"a\":9007199254740993,\r\n\"data\":1.10, \"s\":\"<b>\\u0000\\\"} é😀\"}"
		n.call("POST", "/v1/events", `{"account":"a","type":"order.paid","api_version":"2","occurred_at":1700000000,"data":`+data+`}`)
		n.publishMany("a", "orders", 450)
		n.publish("b", "order.paid", "0")
		c.follow(receiving.Feed{URL: n.url + "/", Key: n.readKey("a").Key + "\n", Types: []string{"order.*"}, Client: n.http})
		c.await(1)
		n.publish("a", "order.big", largestData)
		n.publish("a", "order.empty", "null")
		read := c.await(3)
		if string(read[0].Data) != data || read[0].APIVersion != "2" || read[0].OccurredAt.Unix() != 1700000000 {
			t.Errorf("%+v", read[0])
		}
		n.awaitDeliveries("state=succeeded", 3)
		for range 3 {
			if m := <-delivered; !slices.ContainsFunc(read, func(r receiving.Message) bool { return reflect.DeepEqual(r, m) }) {
				t.Errorf("the feed has nothing like %.200v", m)
			}
		}
		for _, key := range []string{"wrong", adminKey} {
			if err := c.Reconcile(t.Context(), receiving.Feed{URL: n.url, Key: key, Client: n.http}); err == nil {
				t.Errorf("the key %q was followed", key)
			}
		}
	})
}

func TestTheReconcilerGetsPastAGap(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, c := in.start(), newInboxUser(in)
		feed := receiving.Feed{URL: n.url, Key: n.readKey("a").Key, Client: n.http}
		n.subscribe("a", newReceiver(t, nil), object{"enabled_events": []string{"held"}, "status": "paused"})
		n.publish("a", "read", "1")
		stop := c.follow(feed)
		c.await(1)
		stop()

		// Retention spares the event that waits, so a gap lies on both sides of it.
		n.publish("a", "lost", "2")
		n.publish("a", "held", "3")
		lost := n.publish("a", "lost", "4")
		n.stop()
		n = in.start(withRetention(100 * time.Millisecond))
		awaitGone(n, lost.ID)
		n.stop()
		n = in.start()
		feed.URL, feed.Client = n.url, n.http
		if err := c.Reconcile(t.Context(), feed); !errors.Is(err, receiving.ErrGap) {
			t.Fatalf("got %v, want ErrGap", err)
		}

		var calls atomic.Int32
		feed.OnGap = func(context.Context) error {
			if calls.Add(1) == 1 {
				return errors.New("not yet")
			}
			return nil
		}
		c.follow(feed)
		c.await(2)
		n.publish("a", "fresh", "5")
		if got := c.await(3); got[1].Type != "held" || got[2].Type != "fresh" || calls.Load() != 2 {
			t.Errorf("%v after %d calls of OnGap", got, calls.Load())
		}
	})
}
