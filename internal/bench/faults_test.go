package bench

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/doorbellhq/doorbell/signature"
)

// fault sends a delivery, wrongly.
type fault func(request *http.Request, body []byte, send func(body []byte))

// faultyTransport commits its fault on the deliveries numbered from 21 to 23,
// which come after the 15 that prove the endpoints.
type faultyTransport struct {
	http.Transport
	fault fault
	count atomic.Int64
}

const faults = 3

func (f *faultyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if n := f.count.Add(1); n <= 20 || n > 20+faults {
		return f.Transport.RoundTrip(request)
	}
	body, _ := io.ReadAll(request.Body)
	f.fault(request, body, func(body []byte) {
		copied := request.Clone(request.Context())
		copied.Body, copied.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		if response, err := f.Transport.RoundTrip(copied); err == nil {
			_ = response.Body.Close()
		}
	})
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// publishThrough sends 100 events through a relay in this process, as --url does.
func publishThrough(t *testing.T, r *relay, handler http.Handler, flags ...string) report {
	t.Helper()
	server := httptest.NewServer(handler)
	defer r.drain()
	defer server.Close()
	command := smallBench(t, append(flags, "--url", server.URL, "--key=k", "--verify", "--patience=1s")...)
	only, err := command.runTrial(t.Context(), "doorbell", doorbell, func(ctx context.Context, t *trial) error {
		f, err := t.addHealthyFleet(ctx, t.Accounts)
		if err != nil {
			return err
		}
		events := t.loadOn(f.accounts, 0)
		events.total = 100
		return t.publishAll(ctx, "publishing", events)
	})
	if err != nil {
		t.Fatal(err)
	}
	for account, endpoints := range r.endpoints {
		if len(endpoints) > 0 {
			t.Errorf("%s still has endpoints", account)
		}
	}
	return newReport("mix", []result{only})
}

func TestFaultsAreCounted(t *testing.T) {
	for name, test := range map[string]struct {
		fault fault
		want  metric
	}{
		"dropped": {func(*http.Request, []byte, func([]byte)) {}, lostCount},
		"sent twice": {func(_ *http.Request, body []byte, send func([]byte)) {
			send(body)
			send(body)
		}, repeatedCount},
		"badly signed": {func(request *http.Request, body []byte, send func([]byte)) {
			request.Header.Set(signature.HeaderID, "evt_other")
			send(body)
		}, invalidCount},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelay(&faultyTransport{fault: test.fault}, 1)
			report := publishThrough(t, r, r.routes())
			want := figures{test.want: faults}
			for _, m := range []metric{lostCount, repeatedCount, invalidCount} {
				if got := report.Results[0].Figures[m]; got != want[m] {
					t.Errorf("%s is %v, want %v", m.key, got, want[m])
				}
			}
			if err := report.brokenPromises(); (err == nil) != (test.want == repeatedCount) {
				t.Errorf("the verdict is %v", err)
			}
		})
	}
}

func TestAlteredDataFailsVerificationThoughWellSigned(t *testing.T) {
	r := newRelay(&http.Transport{}, 4)
	routes := r.routes()
	compacting := func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`, "`), []byte(`,"`))))
		routes.ServeHTTP(w, request)
	}
	got := publishThrough(t, r, http.HandlerFunc(compacting)).Results[0].Figures
	if got[invalidCount] != 165 || got[deliveryCount] != 165 {
		t.Errorf("want all 165 deliveries invalid: %v", got)
	}
}

func TestRefusedPublishesAreCountedAndRetried(t *testing.T) {
	for flags, test := range map[string]struct {
		path, reply string
		status      int
		refused     float64
	}{
		"--batch=1": {"/v1/events", "", http.StatusServiceUnavailable, 1},
		"--batch=2": {"/v1/events/batch", `{"data":[{"error":{"status":503}},{"error":{"status":503}}]}`, http.StatusOK, 2},
	} {
		t.Run(flags, func(t *testing.T) {
			r := newRelay(&http.Transport{}, 4)
			routes := r.routes()
			var refused atomic.Bool
			refuseOnce := func(w http.ResponseWriter, request *http.Request) {
				if request.URL.Path == test.path && !refused.Swap(true) {
					answer(w, test.status, []byte(test.reply))
					return
				}
				routes.ServeHTTP(w, request)
			}
			got := publishThrough(t, r, http.HandlerFunc(refuseOnce), flags).Results[0].Figures
			if got[refusedCount] != test.refused || got[eventCount] != 110 || got[deliveryCount] != 165 || got[lostCount] != 0 {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestReceiverRejectsOnceAndNoticesAnotherAccountsEvent(t *testing.T) {
	f := (&trial{Command: smallBench(t, "--error-rate=1")}).newFleet(fleetPlan{accounts: 2})
	f.failing.Store(true)
	body := stamp{account: 0}.appendTo(nil)
	for _, step := range []struct {
		path string
		want int
	}{{"/hooks/0", 500}, {"/hooks/0", 204}, {"/hooks/1", 400}, {"/hooks/2", 400}} {
		if got := f.receive([]byte(step.path), body, nil); got != step.want {
			t.Errorf("%s answered %d, want %d", step.path, got, step.want)
		}
	}
	if f.delivered.Load() != 1 || f.invalid.Load() != 2 {
		t.Errorf("%d delivered and %d invalid", f.delivered.Load(), f.invalid.Load())
	}
}
