// Package interfaces times the command line, the Go packages and the portal beside the same work through plain HTTP calls.
//
//	go test -run '^$' -bench . -benchtime 5x ./internal/e2e/interfaces
//
// Each round does the work both ways. "x-plain" is the interface's time over that of the plain calls, whose bodies
// are made beforehand and whose replies are not decoded: 1 means that the interface adds nothing.
package interfaces

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/cli"
	"github.com/doorbellhq/doorbell/receiver"
	"github.com/doorbellhq/doorbell/signature"
)

const adminKey = "admin-key-of-the-benchmarks-0123456789"

// TestMain lets the test binary act as the doorbell command.
func TestMain(m *testing.M) {
	if os.Getenv("INTERFACES_RUN_AS_DOORBELL") != "" {
		cli.Main()
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// server is a process on SQLite, and the ways to call it.
type server struct {
	url     string
	client  *client.Client
	browser *http.Client
}

func (s *server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()), args...)
	cmd.Env = []string{"INTERFACES_RUN_AS_DOORBELL=1", "DOORBELL_API_KEY=" + adminKey, "DOORBELL_URL=" + s.url}
	return cmd
}

func start(b *testing.B) *server {
	s := &server{browser: &http.Client{Jar: must(cookiejar.New(nil))}}
	cmd := s.command("serve", "--dev", "--listen", "127.0.0.1:0", "--data", b.TempDir())
	output := must(cmd.StdoutPipe())
	check(cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewReader(output); s.url == ""; {
		_, s.url, _ = strings.Cut(strings.TrimSpace(must(lines.ReadString('\n'))), "listening on ")
	}
	s.client = must(client.New(client.Config{URL: s.url, APIKey: adminKey}))
	return s
}

func (s *server) run(input []byte, args ...string) {
	var complaint bytes.Buffer
	cmd := s.command(args...)
	if cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint; cmd.Run() != nil {
		panic(complaint.String())
	}
}

// call is a plain HTTP call: a POST if there is a body.
func (s *server) call(path string, body []byte) []byte {
	request := must(http.NewRequest("POST", s.url+path, bytes.NewReader(body)))
	if body == nil {
		request.Method = "GET"
	}
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := s.browser.Do(request)
	check(err)
	defer response.Body.Close()
	reply := bytes.NewBuffer(make([]byte, 0, response.ContentLength+bytes.MinRead))
	if must(reply.ReadFrom(response.Body)); response.StatusCode/100 != 2 {
		panic(fmt.Sprintf("%s: %.500s", path, reply))
	}
	return reply.Bytes()
}

var nextCursor = regexp.MustCompile(`"next_cursor":"(.*)"`)

func (s *server) pages(path string) {
	for cursor := ""; ; {
		page := s.call(path+"&limit=1000&cursor="+cursor, nil)
		match := nextCursor.FindSubmatch(page[max(len(page)-100, 0):])
		if match == nil {
			return
		}
		cursor = string(match[1])
	}
}

func take[T any](count int, items iter.Seq2[T, error]) {
	for _, err := range items {
		check(err)
		if count--; count == 0 {
			return
		}
	}
	panic("the list is too short")
}

func repeated(count int, work func()) func() {
	return func() {
		for range count {
			work()
		}
	}
}

// compare reports the medians of its rounds.
func compare(b *testing.B, name string, plain, face func()) {
	b.Run(name, func(b *testing.B) {
		var times [2][]float64
		for b.Loop() {
			for i, work := range []func(){plain, face} {
				began := time.Now()
				work()
				times[i] = append(times[i], time.Since(began).Seconds()*1000)
			}
		}
		median := func(of []float64) float64 { return slices.Sorted(slices.Values(of))[len(of)/2] }
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(median(times[0]), "plain-ms")
		b.ReportMetric(median(times[1]), "ms")
		b.ReportMetric(median(times[1])/median(times[0]), "x-plain")
	})
}

// load is count events of one account. A plain batch holds perBatch, and a round of single calls makes singles.
type load struct {
	count, perBatch, singles int
	data                     []byte
}

// eachLoad runs on a new server for each size. The data is small objects, which cost a parser the most.
func eachLoad(b *testing.B, run func(b *testing.B, s *server, l load)) {
	for _, size := range []struct {
		name  string
		bytes int
		load
	}{{"100B", 100, load{count: 20000, perBatch: 1000, singles: 200}}, {"1MiB", 1 << 20, load{count: 30, perBatch: 15, singles: 10}}} {
		size.data = []byte("[")
		for i := 0; len(size.data) < size.bytes-40; i++ {
			size.data = fmt.Appendf(size.data, `{"sku":"item-%d","cents":%d},`, i, i*7919%10000)
		}
		size.data = append(size.data, "0]"...)
		b.Run(size.name, func(b *testing.B) { run(b, start(b), size.load) })
	}
}

func (l load) event() client.NewEvent {
	return client.NewEvent{Account: "acct", Type: "order.paid", Data: l.data}
}

func (l load) events() []client.NewEvent { return slices.Repeat([]client.NewEvent{l.event()}, l.count) }

// BenchmarkPublish has no endpoints, so that delivering hides nothing. The plain calls carry idempotency keys, as the others do.
func BenchmarkPublish(b *testing.B) {
	eachLoad(b, func(b *testing.B, s *server, l load) {
		row, keys := fmt.Appendf(nil, `{"account":"acct","type":"order.paid","data":%s}`, l.data), 0
		keyed := func(body []byte) []byte {
			keys++
			return append(fmt.Appendf(body, `{"idempotency_key":"%032d",`, keys), row[1:]...)
		}
		var body []byte
		single := func() { body = keyed(body[:0]); s.call("/v1/events", body) }
		batches := repeated(l.count/l.perBatch, func() {
			body = append(body[:0], `{"events":[`...)
			for range l.perBatch {
				body = append(keyed(body), ',')
			}
			s.call("/v1/events/batch", append(body[:len(body)-1], "]}"...))
		})
		events, lines := l.events(), bytes.Repeat(append(row, '\n'), l.count)
		compare(b, "client.Publish", repeated(l.singles, single), repeated(l.singles, func() { must(s.client.Publish(b.Context(), l.event())) }))
		compare(b, "client.PublishBatch", batches, func() { must(s.client.PublishBatch(b.Context(), events)) })
		compare(b, "cli-one", single, func() { s.run(l.data, "publish", "acct", "order.paid", "-") })
		compare(b, "cli-lines", batches, func() { s.run(lines, "publish") })
	})
}

func BenchmarkRead(b *testing.B) {
	eachLoad(b, func(b *testing.B, s *server, l load) {
		ctx := b.Context()
		feed := client.Feed{Account: "acct", After: must(s.client.Publish(ctx, l.event())).ID}
		must(s.client.PublishBatch(ctx, l.events()))
		pages, one := func() { s.pages("/v1/events?account=acct") }, func() { s.call("/v1/events/"+feed.After, nil) }
		query := client.EventQuery{Account: "acct", Paging: client.Paging{PageSize: 1000}}
		compare(b, "client.Event", repeated(l.singles, one), repeated(l.singles, func() { must(s.client.Event(ctx, feed.After)) }))
		compare(b, "client.Events", pages, func() { take(l.count, s.client.Events(ctx, query)) })
		compare(b, "client.Follow", pages, func() { take(l.count, s.client.Follow(ctx, feed)) })
		compare(b, "cli-list", pages, func() { s.run(nil, "events", "--account", "acct", "--limit", "0") })
		compare(b, "cli-list-json", pages, func() { s.run(nil, "events", "--account", "acct", "--limit", "0", "--json") })
		key := must(s.client.CreateKey(ctx, client.NewKey{Role: "account_read", Account: "acct"})).Key
		compare(b, "receiver.Reconcile", pages, func() { reconcile(b, receiver.Feed{URL: s.url, Key: key}, l.count) })
	})
}

// reconcile also stores what it reads, in a new inbox on SQLite.
func reconcile(b *testing.B, feed receiver.Feed, count int) {
	db := must(sql.Open("sqlite", "file:"+b.TempDir()+"/inbox?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"))
	defer db.Close()
	inbox := must(receiver.Open(b.Context(), db, receiver.SQLite, receiver.Options{}))
	ctx, stop := context.WithCancel(b.Context())
	go func() {
		defer stop()
		for stored := 0; stored < count; time.Sleep(5 * time.Millisecond) {
			check(db.QueryRow("SELECT coalesce(max(rowid), 0) FROM doorbell_inbox").Scan(&stored))
		}
	}()
	check(inbox.Reconcile(ctx, feed))
}

// BenchmarkReceive sets the verifying handler beside one that only reads the body.
func BenchmarkReceive(b *testing.B) {
	eachLoad(b, func(b *testing.B, _ *server, l load) {
		secret, now := must(signature.ParseSecret(signature.NewSecret())), time.Now()
		body := fmt.Appendf(nil, `{"id":"e","type":"t","account":"acct","created_at":"2027-01-02T09:00:00Z","data":%s}`, l.data)
		header := http.Header{signature.HeaderID: {"e"}, signature.HeaderTimestamp: {fmt.Sprint(now.Unix())}, signature.HeaderSignature: {secret.Sign("e", now, body)}}
		deliver := func(handler http.Handler) func() {
			target := httptest.NewServer(handler)
			b.Cleanup(target.Close)
			return repeated(5*l.singles, func() {
				request := must(http.NewRequest("POST", target.URL, bytes.NewReader(body)))
				request.Header = header
				response, err := target.Client().Do(request)
				if check(err); response.Body.Close() != nil || response.StatusCode/100 != 2 {
					panic(response.Status)
				}
			})
		}
		compare(b, "receiver.Handler", deliver(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { must(io.ReadAll(r.Body)) })),
			deliver(must(receiver.NewHandler(func(context.Context, receiver.Message) error { return nil }, secret.Text()))))
	})
}

// BenchmarkPortal shows an event that went to 100 endpoints, beside the calls that return what each page shows.
func BenchmarkPortal(b *testing.B) {
	eachLoad(b, func(b *testing.B, s *server, l load) {
		ctx := b.Context()
		var arrivals sync.WaitGroup
		target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			defer arrivals.Done()
			must(io.Copy(io.Discard, r.Body))
		}))
		defer target.Close()
		must(s.client.PublishBatch(ctx, l.events()[:25]))
		for i := range 100 {
			must(s.client.CreateEndpoint(ctx, client.NewEndpoint{Account: "acct", Settings: client.Settings{URL: fmt.Sprint(target.URL, "/", i)}}))
		}
		arrivals.Add(100)
		id := must(s.client.Publish(ctx, l.event())).ID
		arrivals.Wait()
		_, token, _ := strings.Cut(must(s.client.CreatePortalLink(ctx, client.NewPortalLink{Account: "acct"})).URL, "?")
		s.call("/portal/enter?"+token, nil)
		calls := func(paths ...string) func() {
			return func() {
				for _, path := range paths {
					s.call(path, nil)
				}
			}
		}
		compare(b, "event", calls("/v1/events/"+id, "/v1/events/"+id+"/routing", "/v1/attempts?limit=200&event="+id), calls("/portal/events/"+id))
		compare(b, "events", calls("/v1/events?account=acct&limit=25"), calls("/portal/events"))
		compare(b, "deliveries", calls("/v1/deliveries?account=acct&limit=25", "/v1/webhook_endpoints?account=acct&limit=100"), calls("/portal/deliveries"))
		compare(b, "endpoints", calls("/v1/webhook_endpoints?account=acct&limit=25"), calls("/portal/endpoints"))
	})
}
