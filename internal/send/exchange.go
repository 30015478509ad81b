package send

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxWrites allows one repeat, for a kept connection that the receiver had closed.
const maxWrites = 2

var errRepeated = errors.New("the request has been repeated already")

// exchange is one request and its reply.
type exchange struct {
	pool     *pool
	identity webhook.TLS
	method   string
	body     []byte
	keep     int64 // bytes of the reply
	timeout  time.Duration
	deadline time.Time

	replyHeader http.Header

	trace   httptrace.ClientTrace
	conn    *conn // nil until the request has one
	reused  bool  // conn has carried a request before
	rewound bool  // more than one reader of body has been handed out

	// The transport sets these from its own goroutines.
	writes  atomic.Int32
	written atomic.Bool
	reply   atomic.Int32
}

// How far the reply has come.
const (
	replyAwaited = iota
	replyArriving
	replyOver
)

// exchangeKey finds the exchange in the context of a dial that it caused.
type exchangeKey struct{}

func (x *exchange) run(parent context.Context, target *url.URL, header http.Header) webhook.Result {
	// One timer bounds first the wait for the status, then the reading of the body.
	ctx, cancel := context.WithCancel(parent)
	timer := time.AfterFunc(time.Until(x.deadline), cancel)
	defer cancel()
	defer timer.Stop()
	defer x.leaveConn()

	response, err := x.roundTrip(ctx, target, header)
	if err != nil {
		verdict, reason := x.explain(parent, err)
		return webhook.Result{Verdict: verdict, Error: reason}
	}
	defer response.Body.Close()
	result := judge(response)
	x.replyHeader = response.Header
	// After a 101 the body is the bare connection, which no timer would interrupt.
	if response.ContentLength != 0 && response.StatusCode >= http.StatusOK {
		timer.Reset(min(bodyTimeout, time.Until(x.deadline)))
		result.Body = readExcerpt(response, x.keep)
	}
	return result
}

func (x *exchange) roundTrip(ctx context.Context, target *url.URL, header http.Header) (*http.Response, error) {
	transport, err := x.pool.transportFor(x.identity)
	if err != nil {
		return nil, err
	}
	x.trace.GotFirstResponseByte = x.replyBegan
	defer x.replyEnded()
	x.trace.GotConn = x.gotConn
	x.trace.WroteHeaders = func() { x.writes.Add(1) }
	x.trace.WroteRequest = func(httptrace.WroteRequestInfo) { x.written.Store(true) }
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, exchangeKey{}, x), &x.trace)
	request := http.Request{
		Method:        x.method,
		URL:           target,
		Header:        header,
		ContentLength: int64(len(x.body)),
		Body:          x.bodyReader(),
		GetBody:       x.rewind, // for when nothing was written, or HTTP/2 turned the request away
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err == nil || !x.reused || !wasDropped(err) {
		return response, err
	}
	// Marking the request idempotent would have the transport repeat it, but not
	// when the close cuts a long body short, and not on HTTP/2.
	if request.Body, _ = x.rewind(); request.Body == nil {
		return nil, err
	}
	x.leaveConn()
	return transport.RoundTrip(request.WithContext(ctx))
}

// bodyReader returns a type that net/http knows to be in memory, and so sends
// in the same write as the headers.
func (x *exchange) bodyReader() io.ReadCloser {
	if len(x.body) == 0 {
		return http.NoBody
	}
	return io.NopCloser(bytes.NewReader(x.body))
}

// rewind counts writes, not calls: on HTTP/2 one repeat can take two calls.
func (x *exchange) rewind() (io.ReadCloser, error) {
	if x.writes.Load() >= maxWrites {
		return nil, errRepeated
	}
	x.rewound = true
	return x.bodyReader(), nil
}

func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	x.leaveConn()
	if secured, ok := info.Conn.(*tls.Conn); ok {
		info.Conn = secured.NetConn()
	}
	x.conn, x.reused = info.Conn.(*conn), info.Reused
	x.conn.requests.Add(1)
}

func (x *exchange) replyBegan() {
	x.pool.closing.RLock()
	defer x.pool.closing.RUnlock()
	if x.reply.CompareAndSwap(replyAwaited, replyArriving) {
		x.pool.arriving.Add(1)
	}
}

func (x *exchange) replyEnded() {
	if x.reply.Swap(replyOver) == replyArriving {
		x.pool.arriving.Add(-1)
	}
}

func (x *exchange) leaveConn() {
	if x.conn != nil {
		x.conn.requests.Add(-1)
		x.conn = nil
	}
}

// releasedBody reports whether the transport is done with the body: a receiver
// can reply while it is still being read.
func (x *exchange) releasedBody() bool { return x.written.Load() && !x.rewound }

// explain says why no reply came.
func (x *exchange) explain(parent context.Context, err error) (webhook.Verdict, string) {
	switch {
	case parent.Err() != nil || x.pool.lifetime.Err() != nil:
		return webhook.OurFault, "the sender cancelled the attempt"
	case time.Now().Before(x.deadline):
		return explainError(err)
	case x.conn == nil:
		return webhook.Down, "timeout: no connection within " + webhook.Duration(x.timeout).String()
	}
	// HTTP/2 would keep a connection that may have gone mute. If others are on it, pings decide.
	if x.conn.requests.Load() == 1 {
		_ = x.conn.Close()
	}
	return webhook.Down, "timeout: no reply within " + webhook.Duration(x.timeout).String()
}
