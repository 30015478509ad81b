package e2e

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// scrape returns each series' value by its name and labels.
func (c *client) scrape() map[string]float64 {
	c.t.Helper()
	reply, series := c.call("GET", "/metrics", nil), map[string]float64{}
	if problems, err := promlint.New(strings.NewReader(string(reply.body))).Lint(); reply.status != http.StatusOK || err != nil || len(problems) > 0 {
		c.t.Fatal(reply.status, err, problems)
	}
	for line := range strings.Lines(string(reply.body)) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			series[line[:at]], _ = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return series
}

func (c *client) awaitSeries(want map[string]float64) (got map[string]float64) {
	c.t.Helper()
	var wrong string
	if !poll(func() bool {
		got, wrong = c.scrape(), ""
		for name, value := range want {
			if seen, there := got[name]; !there || seen != value {
				wrong += fmt.Sprintln(name, "is", seen, "and should be", value)
			}
		}
		return wrong == ""
	}) {
		c.t.Fatal(wrong)
	}
	return got
}

func TestMetricsTellWhatHappenedInABoundedNumberOfSeries(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start(func(c *server.Config) { c.MetricsListen = "127.0.0.1:0" })
		n.subscribe("good", newReceiver(t, nil), nil)
		broken := newReceiver(t, answer(http.StatusForbidden))
		failing := n.subscribe("bad", broken, object{"url": broken.url + "/secret-path"})
		n.publishMany("good", "t", 3)
		n.publish("bad", "t", "1")
		n.call("POST", "/v1/events", eventJSON("good", "no spaces", "1")).refused(422, webhook.CodeInvalid, "type")
		var largest api.Endpoint
		for i := range 12 {
			largest = n.subscribe(fmt.Sprint(`"paused" \`, i), broken, object{"status": "paused"})
			n.publishMany(largest.Account, "t", i+1)
		}
		got := n.awaitSeries(map[string]float64{
			"doorbell_events_published_total": 82, `doorbell_events_refused_total{code="invalid_field"}`: 1,
			`doorbell_attempts_total{outcome="succeeded"}`: 3, `doorbell_attempts_total{outcome="rejected"}`: 4,
			`doorbell_delivery_latency_seconds_count{attempt="first"}`: 3, `doorbell_dead_letters_total{reason="retries_exhausted"}`: 1,
			"doorbell_backlog_deliveries": 78, `doorbell_account_backlog_deliveries{account="\"paused\" \\11"}`: 12, "doorbell_failing_endpoints": 1,
			"doorbell_open_requests": 0, "doorbell_shards": 256, "doorbell_nodes": 1,
		})
		for _, name := range []string{
			"doorbell_backlog_oldest_seconds", "doorbell_commit_duration_seconds_count", "doorbell_publish_duration_seconds_sum", "doorbell_storage_bytes",
			"doorbell_open_connections", "doorbell_history_oldest_seconds", `doorbell_endpoint_failing_seconds{account="bad",endpoint="` + failing.ID + `"}`,
		} {
			if got[name] <= 0 {
				t.Errorf("%s is %v", name, got[name])
			}
		}
		if all := fmt.Sprint(got); strings.Count(all, "doorbell_endpoint_backlog_deliveries") != 10 || strings.Contains(all, "secret-path") {
			t.Error(all)
		}
		n.call("DELETE", "/v1/webhook_endpoints/"+largest.ID, nil)
		own := newClient(t, strings.TrimSuffix(n.running.MetricsURL, "/metrics"), "")
		own.awaitSeries(map[string]float64{"doorbell_backlog_deliveries": 66, `doorbell_deliveries_skipped_total{reason="endpoint_deleted"}`: 12})
		if reply := own.call("GET", "/v1/meta", nil); reply.status != http.StatusNotFound {
			t.Error(reply)
		}
		n.withKey("").call("GET", "/metrics", nil).refused(401, webhook.CodeUnauthorized, "")
		n.withKey(n.makeKey("account", "good").Key).call("GET", "/metrics", nil).refused(403, webhook.CodeForbidden, "")
	})
}

func TestAScrapeNeedsNoDatabase(t *testing.T) {
	behind, proxy := onPostgres(t).behindProxy()
	n := behind.start(func(c *server.Config) { c.MetricsListen = "127.0.0.1:0" })
	proxy.silence.Lock()
	defer proxy.silence.Unlock()
	n.call("POST", "/v1/events", eventJSON("a", "t", "1")).refused(503, webhook.CodeUnavailable, "")
	newClient(t, strings.TrimSuffix(n.running.MetricsURL, "/metrics"), "").awaitSeries(map[string]float64{"doorbell_shards": 0})
}

func TestAPublishsTraceHasItsAttemptsAcrossARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		var mu sync.Mutex
		var spans []*traces.Span
		web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			var export collector.ExportTraceServiceRequest
			body, _ := io.ReadAll(request.Body)
			if err := proto.Unmarshal(body, &export); err != nil || request.URL.Path != "/v1/traces" || strings.Contains(string(body), "secret-path") {
				t.Errorf("%s: %v: %q", request.URL, err, body)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			spans = append(spans, export.ResourceSpans[0].ScopeSpans[0].Spans...)
		}))
		defer web.Close()
		const traceID, parentID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
		r, p := newReceiver(t, refuseFirst(1)), in.spawn("--otlp-endpoint", web.URL, "--paused")
		p.subscribe("a", r, object{"url": r.url + "/secret-path", "retry_schedule": []string{"10ms"}})
		for _, sampled := range []string{"01", "00"} {
			as[api.Receipt](p.call("POST", "/v1/events", eventJSON("a", "t", "1"), "traceparent", "00-"+traceID+"-"+parentID+"-"+sampled), http.StatusAccepted)
		}
		p.signal(syscall.SIGTERM)
		p.exitCode()

		cmd := in.serveCommand()
		cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+web.URL)
		p = launch(t, cmd).listening()
		as[api.Sending](p.call("POST", "/v1/sending/resume", nil), http.StatusOK)
		p.awaitDeliveries("state=succeeded", 2)
		p.signal(syscall.SIGTERM)
		p.exitCode()

		mu.Lock()
		defer mu.Unlock()
		var got []string
		for _, span := range spans {
			got = append(got, fmt.Sprintf("%s %x %x %v", span.Name, span.TraceId, span.ParentSpanId, span.Status.GetCode()))
		}
		attempt := "attempt " + traceID + " " + hex.EncodeToString(spans[0].SpanId)
		if want := fmt.Sprint([]string{"publish " + traceID + " " + parentID + " STATUS_CODE_UNSET", attempt + " STATUS_CODE_ERROR", attempt + " STATUS_CODE_UNSET"}); fmt.Sprint(got) != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
		if sent := r.got()[0].header; sent.Get("traceparent") != "" {
			t.Errorf("the receiver got %v", sent)
		}
	})
}

func TestAShutdownDelayFailsReadinessAndServesOn(t *testing.T) {
	r, p := newReceiver(t, answer(http.StatusGone)), onSQLite(t).spawn("--shutdown-delay", "1h", "--log-format", "json")
	p.subscribe("a", r, nil)
	awaitReady(p.client)
	p.signal(syscall.SIGTERM)
	await(t, "/readyz to fail", func() bool { return p.call("GET", "/readyz", nil).status == http.StatusServiceUnavailable })
	p.publish("a", "t", "1")
	await(t, "the notice in the log", func() bool {
		for line := range strings.Lines(p.output()) {
			var entry struct{ Level, Notice string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Notice == string(webhook.NoticeDisabled) {
				return true
			}
		}
		return false
	})
}
