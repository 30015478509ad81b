package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/signature"
)

// relay is the baseline: the least that a webhook sender in plain Go can do.
// It decodes, signs and posts; it stores, retries and authenticates nothing.
type relay struct {
	transport  http.RoundTripper
	deliveries chan relayDelivery
	senders    sync.WaitGroup
	lastEvent  atomic.Int64

	mu        sync.RWMutex
	endpoints map[string][]*relayEndpoint // by account; replaced, never changed in place
}

type relayEndpoint struct {
	id, url string
	secret  signature.Secret
}

type relayEvent struct {
	Account string          `json:"account"`
	Type    string          `json:"type"`
	Data    json.RawMessage `json:"data"`
}

type relayDelivery struct {
	to      *relayEndpoint
	eventID string
	body    []byte
}

func newRelay(transport http.RoundTripper, inFlight int) *relay {
	r := &relay{transport: transport, deliveries: make(chan relayDelivery, inFlight), endpoints: map[string][]*relayEndpoint{}}
	for range inFlight {
		r.senders.Go(func() {
			for d := range r.deliveries {
				r.send(d)
			}
		})
	}
	return r
}

// drain must follow the last publish.
func (r *relay) drain() {
	close(r.deliveries)
	r.senders.Wait()
}

func (r *relay) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST "+endpointsPath, r.createEndpoint)
	mux.HandleFunc("DELETE "+endpointsPath+"/{id}", r.deleteEndpoint)
	mux.HandleFunc("POST /v1/events", r.publishOne)
	mux.HandleFunc("POST /v1/events/batch", r.publishBatch)
	return mux
}

func (r *relay) createEndpoint(w http.ResponseWriter, request *http.Request) {
	fields, ok := decodeRequest[struct{ Account, URL string }](w, request)
	if !ok {
		return
	}
	secret, err := signature.ParseSecret(signature.NewSecret())
	if err != nil || !isLoopbackURL(fields.URL) {
		http.Error(w, "the relay sends only to loopback", http.StatusUnprocessableEntity)
		return
	}
	ep := &relayEndpoint{"ep_" + rand.Text(), fields.URL, secret}
	r.mu.Lock()
	r.endpoints[fields.Account] = append(slices.Clone(r.endpoints[fields.Account]), ep)
	r.mu.Unlock()
	answer(w, http.StatusCreated, []byte(`{"id":"`+ep.id+`","secret":"`+secret.Text()+`"}`))
}

func (r *relay) deleteEndpoint(w http.ResponseWriter, request *http.Request) {
	named := func(ep *relayEndpoint) bool { return ep.id == request.PathValue("id") }
	r.mu.Lock()
	defer r.mu.Unlock()
	for account, endpoints := range r.endpoints {
		if slices.ContainsFunc(endpoints, named) {
			r.endpoints[account] = slices.DeleteFunc(slices.Clone(endpoints), named)
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func (r *relay) publishOne(w http.ResponseWriter, request *http.Request) {
	if e, ok := decodeRequest[relayEvent](w, request); ok {
		answer(w, http.StatusAccepted, r.publish(e))
	}
}

func (r *relay) publishBatch(w http.ResponseWriter, request *http.Request) {
	batch, ok := decodeRequest[struct{ Events []relayEvent }](w, request)
	if !ok {
		return
	}
	receipts := make([][]byte, len(batch.Events))
	for i, e := range batch.Events {
		receipts[i] = r.publish(e)
	}
	answer(w, http.StatusOK, slices.Concat([]byte(`{"data":[`), bytes.Join(receipts, []byte(",")), []byte("]}")))
}

// publish waits while the senders are busy, which holds the producer back.
func (r *relay) publish(e relayEvent) (receipt []byte) {
	id := "evt_" + strconv.FormatInt(r.lastEvent.Add(1), 10)
	body := append(make([]byte, 0, 200+len(e.Data)), `{"id":"`+id+`","type":`...)
	body = append(strconv.AppendQuote(body, e.Type), `,"account":`...)
	body = append(strconv.AppendQuote(body, e.Account), `,"created_at":"`...)
	body = append(time.Now().UTC().AppendFormat(body, time.RFC3339Nano), `","data":`...)
	body = append(append(body, e.Data...), '}')

	r.mu.RLock()
	endpoints := r.endpoints[e.Account]
	r.mu.RUnlock()
	for _, ep := range endpoints {
		r.deliveries <- relayDelivery{ep, id, body}
	}
	return []byte(`{"id":"` + id + `","deliveries":` + strconv.Itoa(len(endpoints)) + "}")
}

// send tries once. The bench reports a failure as a lost delivery.
func (r *relay) send(d relayDelivery) {
	request, err := http.NewRequest(http.MethodPost, d.to.url, bytes.NewReader(d.body))
	if err != nil {
		return
	}
	now := time.Now()
	request.Header = http.Header{
		"Content-Type":            {"application/json"},
		signature.HeaderID:        {d.eventID},
		signature.HeaderTimestamp: {strconv.FormatInt(now.Unix(), 10)},
		signature.HeaderSignature: {d.to.secret.Sign(d.eventID, now, d.body)},
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, response.Body) // so that the connection is kept
	_ = response.Body.Close()
}
