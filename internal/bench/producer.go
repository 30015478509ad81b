package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

// event is one that has not been acknowledged yet.
type event struct {
	account *account
	stamp   stamp
	index   int // in its load
}

const referencePrefix = "obj_"

func (e *event) payload() *payload { return &e.account.fleet.payloads[e.stamp.payload] }

func (e *event) appendData(to []byte) []byte {
	return append(e.stamp.appendTo(to), e.payload().tail...)
}

func (e *event) deliveries() uint32 {
	if e.payload().unrouted {
		return 0
	}
	return e.account.endpoints
}

// number gives the event's deliveries numbers that none has had.
func (e *event) number() {
	e.stamp.delivery = e.account.fleet.reserve(e.account.endpoints)
}

// producer publishes one request at a time, and allocates nothing for it.
type producer struct {
	load     *load
	exchange *exchange
	pending  []event
	body     []byte
}

func newProducer(l *load, api *client) *producer {
	path := "/v1/events"
	if l.batched() {
		path += "/batch"
	}
	return &producer{load: l, exchange: api.newExchange(http.MethodPost, path)}
}

// publish sends the request that starts at the load's first'th event, until
// all of it is acknowledged. Latency counts from sent, refusals included.
func (p *producer) publish(ctx context.Context, first int, sent time.Duration) error {
	for i := first; i < p.load.requestEnd(first); i++ {
		account, payload := p.load.pick(i)
		e := event{account, stamp{account: account.index, payload: uint16(payload), sent: sent}, i}
		e.number()
		p.pending = append(p.pending, e)
	}
	if p.load.sink == nil {
		return retry(ctx, p.attempt)
	}
	err := p.load.sink(context.WithoutCancel(ctx), p)
	for _, e := range p.pending {
		e.account.fleet.acknowledge(e.stamp.delivery, e.deliveries())
	}
	p.pending = p.pending[:0]
	return err
}

// attempt sends what is pending once, and keeps what was refused.
func (p *producer) attempt() error {
	reply, err := p.exchange.send(p.render())
	var itemErrors []error
	if err == nil && p.load.batched() {
		itemErrors, err = batchErrors(reply, len(p.pending))
	}
	var failure error
	refused := p.pending[:0]
	for i, e := range p.pending {
		refusal := err
		if itemErrors != nil {
			refusal = itemErrors[i]
		}
		if refusal == nil {
			e.account.fleet.acknowledge(e.stamp.delivery, e.deliveries())
			continue
		}
		e.account.fleet.refused.Add(1)
		if !p.load.idempotent {
			e.number() // it may have been stored, and a second copy is not the server's repeat
		}
		refused, failure = append(refused, e), refusal
	}
	p.pending = refused
	return failure
}

func (p *producer) render() []byte {
	body := p.body[:0]
	if p.load.batched() {
		body = append(body, `{"events":[`...)
	}
	for i, e := range p.pending {
		if i > 0 {
			body = append(body, ',')
		}
		body = p.appendEvent(body, e)
	}
	if p.load.batched() {
		body = append(body, "]}"...)
	}
	p.body = body
	return body
}

// appendEvent escapes nothing: the bench chose every name itself.
func (p *producer) appendEvent(body []byte, e event) []byte {
	body = append(append(body, `{"account":"`...), e.account.name...)
	body = append(append(body, `","type":"`...), e.payload().eventType...)
	if p.load.idempotent {
		// Scattered like the UUIDs that real producers use: an index pays for that.
		const oddMultiplier = 0x9e3779b97f4a7c15
		body = append(body, `","idempotency_key":"`...)
		body = strconv.AppendUint(body, uint64(e.stamp.delivery)*oddMultiplier, 16)
	}
	if p.load.referenced {
		body = strconv.AppendInt(append(body, `","reference":"`+referencePrefix...), int64(e.index), 10)
	}
	if p.load.priority != "" {
		body = append(append(body, `","priority":"`...), p.load.priority...)
	}
	return append(e.appendData(append(body, `","data":`...)), '}')
}

// batchErrors returns each event's error, or nil if none has one.
func batchErrors(reply []byte, events int) ([]error, error) {
	if !bytes.Contains(reply, []byte(`"error"`)) {
		return nil, nil
	}
	var results struct {
		Data []struct {
			Error *struct {
				Status int
				Detail string
			}
		}
	}
	if err := json.Unmarshal(reply, &results); err != nil || len(results.Data) != events {
		return nil, fmt.Errorf("a batch of %d was answered with %.200q", events, reply)
	}
	itemErrors := make([]error, events)
	for i, result := range results.Data {
		if result.Error != nil {
			itemErrors[i] = &statusError{status: result.Error.Status, body: result.Error.Detail}
		}
	}
	return itemErrors, nil
}

// retry repeats a call that met overload or a broken connection, as a real
// producer would, for up to a minute.
func retry(ctx context.Context, call func() error) error {
	for start := clock(); ; {
		err := call()
		if err == nil || clock()-start > time.Minute {
			return err
		}
		pause := 100 * time.Millisecond
		if answer, ok := errors.AsType[*statusError](err); ok {
			if answer.status != http.StatusServiceUnavailable && answer.status != http.StatusTooManyRequests {
				return err
			}
			pause = max(pause, answer.retryAfter)
		}
		if err := routine.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
