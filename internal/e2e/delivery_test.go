package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestAnEventIsDeliveredAndRecorded(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("acct_9", r, nil)
		event := n.publish("acct_9", "order.paid", `{"id": 7}`)
		if event.Deliveries != 1 || event.Account != "acct_9" || event.Type != "order.paid" {
			t.Errorf("receipt: %+v", event)
		}

		h := r.await(1)[0]
		want := fmt.Sprintf(`{"id":%q,"type":"order.paid","account":"acct_9","created_at":%s,"data":{"id": 7}}`, event.ID, event.CreatedAt.Append(nil))
		if string(h.body) != want || h.id != event.ID || h.sequence != 1 {
			t.Errorf("got %s with %v, want %s", h.body, h.header, want)
		}
		d := n.awaitDeliveries("state=succeeded", 1)[0]
		if d.Event != event.ID || d.Endpoint != endpoint.ID || d.Account != "acct_9" || d.Sequence != 1 || d.Attempts != 1 || *d.LastStatus != 200 || d.Reason != nil {
			t.Errorf("delivery: %+v", d)
		}
		a := n.awaitAttempts("event="+event.ID, 1)[0]
		if a.Trigger != string(webhook.TriggerFirst) || *a.Status != 200 || a.Error != nil || a.Request.Body != want || len(a.Request.Headers) < 4 {
			t.Errorf("attempt: %+v", a)
		}
		for name, value := range a.Request.Headers {
			if h.header.Get(name) != value {
				t.Errorf("the attempt shows %s: %s, but %q was sent", name, value, h.header.Get(name))
			}
		}
	})
}

// refuseFirst answers 500 to the first tries of each event.
func refuseFirst(tries int) script {
	return func(w http.ResponseWriter, h hook) {
		if h.try <= tries {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}
}

// numberedInOrder requires that an endpoint got exactly these events, numbered from 1 in the order of their ids.
func numberedInOrder(t *testing.T, hooks []hook, ids []string) {
	t.Helper()
	ids = slices.Sorted(slices.Values(ids))
	seen := map[string]bool{}
	for _, h := range hooks {
		if seen[h.id] = true; h.sequence < 1 || h.sequence > len(ids) || ids[h.sequence-1] != h.id {
			t.Fatalf("%s has sequence %d, but is number %d of %d", h.id, h.sequence, slices.Index(ids, h.id)+1, len(ids))
		}
	}
	if len(seen) != len(ids) {
		t.Errorf("%d of %d events arrived", len(seen), len(ids))
	}
}

func TestEveryOtherEventIsRefusedFiveTimes(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const events, requests = 1000, 500 + 500*6
		r := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if h.sequence%2 == 0 {
				refuseFirst(5)(w, h)
			}
		})
		n := in.start()
		n.subscribe("a", r, object{"retry_schedule": slices.Repeat([]string{"20ms"}, 5)})
		ids := n.publishMany("a", "t", events)

		r.await(requests)
		n.awaitDeliveries("state=pending", 0)
		n.awaitDeliveries("state=succeeded", events)
		numberedInOrder(t, r.got(), ids)
		if len(r.got()) != requests {
			t.Errorf("%d requests, want %d", len(r.got()), requests)
		}
	})
}

func TestTheLadderEndsInFailed(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, answer(http.StatusForbidden)), in.start()
		endpoint := n.subscribe("a", r, object{"retry_schedule": []string{"100ms", "300ms"}})
		n.publish("a", "t", "1")

		d := n.awaitDeliveries("state=failed", 1)[0]
		if *d.Reason != "retries_exhausted" || d.Attempts != 3 || *d.LastStatus != 403 || !time.Time(d.NextAttemptAt).IsZero() {
			t.Errorf("delivery: %+v", d)
		}
		var triggers []string
		for _, a := range n.attempts("") {
			triggers = append(triggers, a.Trigger)
		}
		if !slices.Equal(triggers, []string{"first", "retry", "retry"}) {
			t.Errorf("triggers: %v", triggers)
		}
		if failing := list[api.Endpoint](n.client, "/v1/webhook_endpoints?failing=true"); len(failing) != 1 || failing[0].ID != endpoint.ID {
			t.Errorf("failing endpoints: %+v", failing)
		}

		// A restart reads the queue, so anything left of the delivery would go before the next event.
		r.play(nil)
		n.restart()
		next := n.publish("a", "t", "2")
		n.awaitDeliveries("state=succeeded", 1)
		hooks := r.got()
		if len(hooks) != 4 || hooks[3].id != next.ID {
			t.Fatalf("%d requests, want three and the next event's", len(hooks))
		}
		if first, second := hooks[1].at.Sub(hooks[0].at), hooks[2].at.Sub(hooks[1].at); first < 100*time.Millisecond || second < 300*time.Millisecond {
			t.Errorf("the gaps were %v and %v", first, second)
		}
	})
}

func TestAnEmptyLadderMeansOneAttempt(t *testing.T) {
	r, n := newReceiver(t, answer(http.StatusInternalServerError)), onSQLite(t).start()
	n.subscribe("a", r, object{"retry_schedule": []string{}})
	n.restart() // the stored form must tell "none" from "unset"
	n.publish("a", "t", "1")
	if d := n.awaitDeliveries("state=failed", 1)[0]; d.Attempts != 1 {
		t.Errorf("%d attempts", d.Attempts)
	}
}

func TestARetryWaitsOverARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		n.subscribe("a", r, object{"retry_schedule": []string{"1s"}})
		n.publish("a", "t", "1")
		r.await(1)
		n.restart()
		if d := n.awaitDeliveries("state=succeeded", 1)[0]; d.Attempts != 2 {
			t.Errorf("%d attempts", d.Attempts)
		}
		if hooks := r.got(); len(hooks) != 2 || hooks[1].at.Sub(hooks[0].at) < time.Second {
			t.Errorf("requests: %v", hooks)
		}
	})
}

func TestRetryAfterOutlastsTheLadder(t *testing.T) {
	r := newReceiver(t, func(w http.ResponseWriter, h hook) {
		if h.try == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	n := onSQLite(t).start()
	n.subscribe("a", r, nil)
	n.publish("a", "t", "1")
	if hooks := r.await(2); hooks[1].at.Sub(hooks[0].at) < time.Second {
		t.Errorf("the retry came after %v", hooks[1].at.Sub(hooks[0].at))
	}
}

func TestConnectionFailuresAreRetriedWithTheirReasons(t *testing.T) {
	n := onSQLite(t).start()
	resetting := newReceiver(t, func(w http.ResponseWriter, _ hook) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
	})
	hanging := newReceiver(t, holdUntil(nil))
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	// The near end of a connection holds a port on which nothing can listen.
	held, err := net.Dial("tcp", untrusted.Listener.Addr().String())
	check(t, err)
	defer held.Close()

	fields := func(url string) object {
		return object{"url": url, "timeout": "1s", "retry_schedule": []string{"10ms"}}
	}
	reasons := map[string]api.Endpoint{
		"reset":             n.subscribe("a", resetting, fields(resetting.url)),
		"timeout":           n.subscribe("a", hanging, fields(hanging.url)),
		"trusted authority": n.subscribe("a", hanging, fields(untrusted.URL)),
		"refused":           n.subscribe("a", hanging, fields("http://"+held.LocalAddr().String())),
	}
	n.publish("a", "t", "1")
	for reason, endpoint := range reasons {
		d := n.awaitDeliveries("state=failed&endpoint="+endpoint.ID, 1)[0]
		if d.Attempts != 2 || d.LastStatus != nil || !strings.Contains(*d.LastError, reason) {
			t.Errorf("%s: %+v with error %q", reason, d, *d.LastError)
		}
	}
}

func TestHTTPSWithAPrivateAuthority(t *testing.T) {
	in, r := onSQLite(t), newReceiver(t, nil)
	web := httptest.NewUnstartedServer(r)
	web.EnableHTTP2, web.TLS = true, &tls.Config{NextProtos: []string{"h2"}}
	web.StartTLS()
	t.Cleanup(web.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))

	n := in.start(func(c *server.Config) { c.Dev, c.AllowCIDR, c.CAFile = false, []string{"127.0.0.1"}, authority })
	n.call("POST", "/v1/webhook_endpoints", object{"account": "a", "url": r.url}).refused(422, webhook.CodeURLRefused, "url")
	n.subscribe("a", r, object{"url": web.URL})
	ids := n.publishMany("a", "t", 20)
	n.awaitDeliveries("state=succeeded", 20)
	numberedInOrder(t, r.got(), ids)
}

func TestDataKeepsItsBytesEverywhere(t *testing.T) {
	samples := []string{
		`{"z":1, "a":2,"z":4}`, `9007199254740993`, `1.10`, `1e308`, `1E999`, `-0`, `"<b>&"`, `"\u0000"`, `"\ud800"`, `"\/\u00e9é` + "\u2028\"",
		"[\r\n\t1 ,\n2 ]", `null`, `false`, `""`, `{}`, `"` + strings.Repeat("🔔", 50<<10) + `"`,
	}
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		n.subscribe("a", r, nil)
		published := map[string]string{}
		var batch []string
		for _, data := range samples {
			published[n.publish("a", "t", " "+data+"\n").ID] = data
			batch = append(batch, eventJSON("a", "t", data))
		}
		for i, result := range as[api.BatchReceipt](n.call("POST", "/v1/events/batch", `{"events":[`+strings.Join(batch, ",")+`]}`), 200).Data {
			published[result.ID] = samples[i]
		}
		n.awaitDeliveries("state=succeeded", len(published))

		same := func(where, id string, data []byte) {
			if string(data) != published[id] {
				t.Errorf("%s: got %.80q, want %.80q", where, data, published[id])
			}
		}
		bodies := map[string]string{}
		for _, h := range r.await(2 * len(published)) {
			same(fmt.Sprint("try ", h.try), h.id, h.Data)
			bodies[h.id] = string(h.body)
		}
		for _, listed := range awaitCount(t, "events", len(published), func() []api.Event { return list[api.Event](n.client, "/v1/events?") }) {
			same("listed", listed.ID, listed.Data)
			same("read", listed.ID, get[api.Event](n.client, "/v1/events/"+listed.ID).Data)
		}
		for _, a := range n.awaitAttempts("", 2*len(published)) {
			if a.Request.Body != bodies[a.Event] {
				t.Errorf("the attempt shows %.200q, but %.200q was sent", a.Request.Body, bodies[a.Event])
			}
		}
	})
}

func TestTheEnvelopeIsTheSameOnEveryAttempt(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const account = `Müller & "Söhne" <\>`
		r, n := newReceiver(t, refuseFirst(1)), in.start()
		n.subscribe(account, r, nil)
		times := []string{"2026-03-04T05:06:07.891234+02:00", "1798880400.5", "0", "0.0004"}
		for _, at := range times {
			as[api.Receipt](n.call("POST", "/v1/events", object{"account": account, "type": "t", "data": 1, "api_version": "2026-01", "occurred_at": at}), 202)
		}
		first := map[int]string{}
		for _, h := range r.await(2 * len(times)) {
			if h.try == 1 {
				first[h.sequence] = string(h.body)
			}
			if string(h.body) != first[h.sequence] || h.Account != account {
				t.Errorf("first %s, then %s", first[h.sequence], h.body)
			}
		}
		if want := `"api_version":"2026-01","occurred_at":"2026-03-04T03:06:07.891Z"`; !strings.Contains(first[1], want) {
			t.Errorf("%s lacks %s", first[1], want)
		}
	})
}

func TestAnyReplyReadsBackAsJSON(t *testing.T) {
	filler := strings.Repeat("x", webhook.MaxResponseBody-1)
	replies := []struct{ sent, shown string }{
		{"a\x00b\xff\xfec", "a\x00b\ufffd\ufffdc"},
		{filler + "é and more", filler + "\ufffd"},
		{"", ""},
	}
	onBoth(t, func(t *testing.T, in *installation) {
		r := newReceiver(t, func(w http.ResponseWriter, h hook) { _, _ = io.WriteString(w, replies[h.sequence-1].sent) })
		n := in.start()
		n.subscribe("a", r, nil)
		for i, id := range n.publishMany("a", "t", len(replies)) {
			if a := n.awaitAttempts("event="+id, 1)[0]; *a.Status != 200 || a.ResponseBody != replies[i].shown {
				t.Errorf("got %q, want %q", a.ResponseBody, replies[i].shown)
			}
		}
		n.awaitDeliveries("state=succeeded", len(replies))
		if body := n.call("GET", "/v1/attempts", nil).body; strings.ToValidUTF8(string(body), "") != string(body) {
			t.Error("the list is not UTF-8")
		}
	})
}

func TestARedirectIsShownAndNotFollowed(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		elsewhere := newReceiver(t, nil)
		r := newReceiver(t, func(w http.ResponseWriter, _ hook) {
			w.Header().Set("Location", elsewhere.url+"/moved")
			w.WriteHeader(http.StatusTemporaryRedirect)
		})
		n := in.start()
		n.subscribe("a", r, object{"retry_schedule": []string{}})
		n.publish("a", "t", "1")
		if a := n.awaitAttempts("", 1)[0]; *a.Status != 307 || a.Location != elsewhere.url+"/moved" || len(elsewhere.got()) != 0 {
			t.Errorf("attempt: %+v", a)
		}
	})
}

func TestAHangingEndpointHoldsUpNoOther(t *testing.T) {
	n, release := onSQLite(t).start(), make(chan struct{})
	defer close(release)
	hanging, healthy := newReceiver(t, holdUntil(release)), newReceiver(t, nil)
	stuck := n.subscribe("a", hanging, object{"max_concurrency": 3, "timeout": "30s"})
	n.subscribe("a", healthy, nil)
	ids := n.publishMany("a", "t", 100)

	numberedInOrder(t, healthy.await(100), ids)
	if open, waiting := len(hanging.await(3)), len(n.deliveries("state=pending&endpoint="+stuck.ID)); open != 3 || waiting != 100 {
		t.Errorf("%d requests are open and %d deliveries wait, want 3 and 100", open, waiting)
	}
}
