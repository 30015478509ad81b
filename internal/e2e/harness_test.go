package e2e

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/cli"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	adminKey      = "admin-key-of-the-tests-0123456789abcdef"
	encryptionKey = "ZW5jcnlwdGlvbi1rZXktb2YtdGhlLXRlc3RzLTAxMjM="
	// patience bounds every wait. Only a failing test spends it.
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		cli.Main()
		return
	}
	// The tests mostly wait, so more than one runs on a core. -parallel overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	// Every server has been stopped by the end, so nothing of one may be left.
	goleak.VerifyTestMain(m)
}

// installation is a place for data, which outlives the servers started on it.
type installation struct {
	t *testing.T
	server.Storage
}

// onBoth runs a test on each database, in parallel with other tests.
func onBoth(t *testing.T, test func(t *testing.T, in *installation)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, onPostgres(t)) })
}

// onSQLite makes the test parallel, and gives it an empty installation.
func onSQLite(t *testing.T) *installation {
	t.Parallel()
	return &installation{t, server.Storage{Data: filepath.Join(t.TempDir(), "data"), EncryptionKey: encryptionKey}}
}

// onPostgres is onSQLite for PostgreSQL.
func onPostgres(t *testing.T) *installation {
	in := onSQLite(t)
	in.Database = pgtest.URL(t)
	return in
}

// db opens the installation's database, to look at what the API does not show.
func (in *installation) db() *sql.DB {
	in.t.Helper()
	driver, source := "pgx", in.Database
	if source == "" {
		driver, source = "sqlite", "file:"+filepath.Join(in.Data, "doorbell.db")+"?_pragma=busy_timeout(30000)"
	}
	db, err := sql.Open(driver, source)
	check(in.t, err)
	in.t.Cleanup(func() { db.Close() })
	return db
}

// config is the default settings, but for --dev, a ladder of three quick retries, and history that is kept for ever.
func (in *installation) config() server.Config {
	const gap = webhook.Duration(50 * time.Millisecond)
	return server.Config{
		Listen: "127.0.0.1:0", Storage: in.Storage, APIKey: adminKey, Dev: true, RetrySchedule: []webhook.Duration{gap, gap, gap},
		Timeout: webhook.Duration(15 * time.Second), DisableAfter: webhook.Duration(5 * webhook.Day), MaxEndpoints: 100,
		History: server.History{Retention: new(webhook.Duration)},
	}
}

// node is a server in this process, with a client that holds the admin key.
type node struct {
	*client
	// config is what the next restart uses.
	config  server.Config
	running *server.Server
}

// start runs a server until the test ends.
func (in *installation) start(tweaks ...func(*server.Config)) *node {
	in.t.Helper()
	n := &node{client: newClient(in.t, "", adminKey), config: in.config()}
	for _, tweak := range tweaks {
		tweak(&n.config)
	}
	in.t.Cleanup(n.stop)
	n.restart()
	return n
}

func (n *node) stop() {
	if n.running == nil {
		return
	}
	// A server waits some seconds for a connection that has not been used yet.
	n.http.CloseIdleConnections()
	if err := n.running.Stop(); err != nil {
		n.t.Errorf("stopping: %v", err)
	}
	n.running = nil
}

// restart stops the server if it runs, and starts it on a new port.
func (n *node) restart() {
	n.t.Helper()
	n.stop()
	running, err := server.Start(n.t.Context(), n.config, "test")
	check(n.t, err)
	n.running, n.url = running, running.URL
}

// object is a request's JSON.
type object map[string]any

// client calls the API. A call that fails ends the test, so other goroutines use try.
type client struct {
	t        *testing.T
	url, key string
	http     *http.Client
}

func newClient(t *testing.T, url, key string) *client {
	c := &client{t, url, key, &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 100}}}
	t.Cleanup(c.http.CloseIdleConnections)
	return c
}

// withKey returns a client that calls with another key.
func (c *client) withKey(key string) *client { return &client{c.t, c.url, key, c.http} }

// response is what the API answered.
type response struct {
	t      *testing.T
	call   string
	status int
	header http.Header
	body   []byte
}

// try sends a string body as it is, and any other as JSON. Headers are names and values in turn.
func (c *client) try(method, path string, body any, headers ...string) (response, error) {
	r := response{t: c.t, call: method + " " + path}
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return r, err
		}
		text = string(encoded)
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(text))
	if err != nil {
		return r, err
	}
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return r, err
	}
	defer reply.Body.Close()
	r.status, r.header = reply.StatusCode, reply.Header
	r.body, err = io.ReadAll(reply.Body)
	return r, err
}

func (c *client) call(method, path string, body any, headers ...string) response {
	c.t.Helper()
	r, err := c.try(method, path, body, headers...)
	check(c.t, err)
	return r
}

func (r response) String() string {
	return fmt.Sprintf("%.200s: %d %.1000s", r.call, r.status, bytes.TrimSpace(r.body))
}

// as requires a status, and decodes the body.
func as[T any](r response, status int) (value T) {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%v; want status %d", r, status)
	}
	if err := json.Unmarshal(r.body, &value); err != nil {
		r.t.Fatalf("%v: %v", r, err)
	}
	return value
}

// refused requires a problem document.
func (r response) refused(status int, code webhook.Code, field string) {
	r.t.Helper()
	var p api.Problem
	err := json.Unmarshal(r.body, &p)
	if err != nil || r.header.Get("Content-Type") != "application/problem+json" || r.status != status || p.Status != status || p.Code != code || p.Field != field {
		r.t.Errorf("%v; want a problem with status %d, code %s and field %q", r, status, code, field)
	}
}

func get[T any](c *client, path string) T {
	c.t.Helper()
	return as[T](c.call("GET", path, nil), http.StatusOK)
}

// list reads every page. The path must hold a "?".
func list[T any](c *client, path string) (items []T) {
	c.t.Helper()
	for cursor := ""; ; {
		page := get[api.List[T]](c, path+"&cursor="+cursor)
		if items = append(items, page.Data...); !page.HasMore {
			return items
		}
		cursor = *page.NextCursor
	}
}

func (c *client) deliveries(query string) []api.Delivery {
	c.t.Helper()
	return list[api.Delivery](c, "/v1/deliveries?order=asc&limit=1000&"+query)
}

func (c *client) attempts(query string) []api.Attempt {
	c.t.Helper()
	return list[api.Attempt](c, "/v1/attempts?order=asc&limit=1000&"+query)
}

// awaitDeliveries waits until a query finds exactly count, and returns them oldest first.
func (c *client) awaitDeliveries(query string, count int) []api.Delivery {
	c.t.Helper()
	return awaitCount(c.t, "deliveries with "+query, count, func() []api.Delivery { return c.deliveries(query) })
}

// awaitAttempts is awaitDeliveries for attempts.
func (c *client) awaitAttempts(query string, count int) []api.Attempt {
	c.t.Helper()
	return awaitCount(c.t, "attempts with "+query, count, func() []api.Attempt { return c.attempts(query) })
}

func (c *client) createEndpoint(fields object) api.Endpoint {
	c.t.Helper()
	return as[api.Endpoint](c.call("POST", "/v1/webhook_endpoints", fields), http.StatusCreated)
}

func (c *client) changeEndpoint(id string, fields object) api.Endpoint {
	c.t.Helper()
	return as[api.Endpoint](c.call("PATCH", "/v1/webhook_endpoints/"+id, fields), http.StatusOK)
}

// subscribe adds an endpoint whose requests the receiver verifies. Fields may be nil, or hold another url.
func (c *client) subscribe(account string, to *receiver, fields object) api.Endpoint {
	c.t.Helper()
	all := object{"account": account, "url": to.url}
	for name, value := range fields {
		all[name] = value
	}
	endpoint := c.createEndpoint(all)
	to.trust(endpoint.Secret)
	return endpoint
}

// eventJSON keeps the bytes of data.
func eventJSON(account, eventType, data string) string {
	return fmt.Sprintf(`{"account":%q,"type":%q,"data":%s}`, account, eventType, data)
}

func (c *client) publish(account, eventType, data string) api.Receipt {
	c.t.Helper()
	return as[api.Receipt](c.call("POST", "/v1/events", eventJSON(account, eventType, data)), http.StatusAccepted)
}

// publishMany publishes count events whose data is 0, 1, 2 and so on, and returns their ids.
func (c *client) publishMany(account, eventType string, count int) (ids []string) {
	c.t.Helper()
	for len(ids) < count {
		var events []object
		for i := len(ids); i < min(count, len(ids)+250); i++ {
			events = append(events, object{"account": account, "type": eventType, "data": i})
		}
		for _, result := range as[api.BatchReceipt](c.call("POST", "/v1/events/batch", object{"events": events}), http.StatusOK).Data {
			if result.Error != nil {
				c.t.Fatalf("publishing: %+v", result.Error)
			}
			ids = append(ids, result.ID)
		}
	}
	return ids
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// poll reports whether a condition came to hold in time.
func poll(holds func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// await waits until a condition holds.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func awaitCount[T any](t *testing.T, what string, count int, read func() []T) (items []T) {
	t.Helper()
	if !poll(func() bool { items = read(); return len(items) == count }) {
		t.Fatalf("gave up waiting for %d %s: there are %d", count, what, len(items))
	}
	return items
}
