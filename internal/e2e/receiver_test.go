package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// hook is a request that a receiver got.
type hook struct {
	id       string
	sequence int
	// try counts the requests with this id and target, from 1.
	try    int
	at     time.Time
	target string
	header http.Header
	body   []byte
	// gone is closed when the sender hangs up or the test ends.
	gone <-chan struct{}

	envelope
}

type envelope struct {
	Type    string          `json:"type"`
	Account string          `json:"account"`
	Data    json.RawMessage `json:"data"`
}

// script answers a request. One that writes nothing answers 200.
type script func(w http.ResponseWriter, h hook)

func answer(status int) script {
	return func(w http.ResponseWriter, _ hook) { w.WriteHeader(status) }
}

// holdUntil keeps requests open until release is closed.
func holdUntil(release <-chan struct{}) script {
	return func(_ http.ResponseWriter, h hook) {
		select {
		case <-release:
		case <-h.gone:
		}
	}
}

// receiver records requests. When the test ends, the official library must
// accept each of them under one of the trusted secrets.
type receiver struct {
	t   *testing.T
	url string

	mu        sync.Mutex
	script    script
	hooks     []hook
	tries     map[string]int
	verifiers []*standardwebhooks.Webhook
}

// newReceiver listens on a loopback port of its own. A nil script answers 200.
func newReceiver(t *testing.T, s script) *receiver {
	r := &receiver{t: t, script: s, tries: map[string]int{}}
	web := httptest.NewServer(r)
	r.url = web.URL
	t.Cleanup(func() {
		web.CloseClientConnections()
		web.Close()
		r.verify()
	})
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // the sender was killed half way
	}
	h := hook{id: request.Header.Get("webhook-id"), at: time.Now(), target: request.RequestURI, header: request.Header, body: body, gone: request.Context().Done()}
	h.sequence, _ = strconv.Atoi(request.Header.Get("webhook-sequence")) // zero if there is none
	if err := json.Unmarshal(body, &h.envelope); err != nil {
		r.t.Errorf("the receiver got %.200q: %v", body, err)
	}
	r.mu.Lock()
	r.tries[h.id+h.target]++
	h.try = r.tries[h.id+h.target]
	r.hooks = append(r.hooks, h)
	s := r.script
	r.mu.Unlock()
	if s != nil {
		s(w, h)
	}
}

// play changes how later requests are answered.
func (r *receiver) play(s script) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.script = s
}

func (r *receiver) trust(secret string) {
	r.t.Helper()
	verifier, err := standardwebhooks.NewWebhook(secret)
	check(r.t, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.verifiers = append(r.verifiers, verifier)
}

func (r *receiver) verify() {
	for _, h := range r.got() {
		if !slices.ContainsFunc(r.verifiers, func(v *standardwebhooks.Webhook) bool { return v.Verify(h.body, h.header) == nil }) {
			r.t.Errorf("no trusted secret verifies %s: %v", h.id, h.header)
			return
		}
	}
}

// got returns the requests so far, as they arrived.
func (r *receiver) got() []hook {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.hooks)
}

// await waits for at least count requests, and returns all so far.
func (r *receiver) await(count int) []hook {
	r.t.Helper()
	if !poll(func() bool { return len(r.got()) >= count }) {
		r.t.Fatalf("gave up waiting for %d requests: %d arrived", count, len(r.got()))
	}
	return r.got()
}
