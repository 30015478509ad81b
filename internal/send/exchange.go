package send

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxTries bounds the repeats of a request that HTTP/2 keeps turning away.
const maxTries = 3

// exchange is one request and its reply.
type exchange struct {
	*connector
	identity webhook.TLS
	method   string
	body     []byte
	keep     int64 // bytes of the reply
	timeout  time.Duration
	deadline time.Time

	replyHeader http.Header
	bodyHeld    bool // something may still be reading it
}

func (x *exchange) run(ctx context.Context, target *url.URL, header http.Header) webhook.Result {
	to := origin{target.Scheme, target.Host, x.identity}
	c := x.pool.take(to)
	for try := 1; ; try, c = try+1, nil {
		kept := c != nil
		if !kept {
			var err error
			if c, err = x.open(ctx, to, x.deadline); err != nil {
				return x.explain(ctx, err, "no connection")
			}
		}
		result, err := x.over(ctx, c, target, header)
		if err == nil {
			return result
		}
		// The receiver may have closed a kept connection just now, which costs no attempt.
		if repeat := kept && wasDropped(err) || wasTurnedAway(err); !repeat || try == maxTries || x.isOver(ctx) {
			return x.explain(ctx, err, "no reply")
		}
	}
}

// over makes the request on a connection, and gives that back.
func (x *exchange) over(ctx context.Context, c *conn, target *url.URL, header http.Header) (result webhook.Result, err error) {
	request := &http.Request{Method: x.method, URL: target, Header: header, ContentLength: int64(len(x.body)), Body: http.NoBody}
	if len(x.body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(x.body)) // which net/http knows to be in memory
	}
	roundTrip := x.overHTTP1
	if c.shared != nil {
		roundTrip = x.overHTTP2
	}
	result, sound, err := roundTrip(ctx, c, request)
	x.pool.release(c, sound)
	return result, err
}

func (x *exchange) overHTTP2(parent context.Context, c *conn, request *http.Request) (_ webhook.Result, sound bool, _ error) {
	// One timer bounds first the wait for the status, then the reading of the body.
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	timer := time.AfterFunc(time.Until(x.deadline), cancel)
	defer timer.Stop()
	x.bodyHeld = true
	response, err := c.shared.RoundTrip(request.WithContext(ctx))
	if err != nil {
		// The connection may have gone mute. If others are on it, pings decide.
		return webhook.Result{}, false, err
	}
	defer func() { _ = response.Body.Close() }()
	timer.Reset(min(bodyTimeout, time.Until(x.deadline)))
	result, _ := x.read(response)
	return result, c.shared.Available()+c.shared.InFlight() > 0, nil
}

// read judges a reply, and reports whether all of it has been read.
func (x *exchange) read(response *http.Response) (result webhook.Result, whole bool) {
	result, x.replyHeader = judge(response), response.Header
	switch {
	case response.StatusCode < http.StatusOK: // after a 101, the body is the bare connection
	case response.ContentLength == 0:
		whole = true
	default:
		result.Body, whole = readExcerpt(response, x.keep)
	}
	return result, whole
}

func (x *exchange) isOver(ctx context.Context) bool {
	return ctx.Err() != nil || x.pool.lifetime.Err() != nil || !time.Now().Before(x.deadline)
}

// explain says why no reply came. missing is what a timeout has cut short.
func (x *exchange) explain(ctx context.Context, err error, missing string) (result webhook.Result) {
	switch {
	case ctx.Err() != nil || x.pool.lifetime.Err() != nil:
		result.Verdict, result.Error = webhook.OurFault, "the sender cancelled the attempt"
	case time.Now().Before(x.deadline):
		result.Verdict, result.Error = explainError(err)
	default:
		result.Verdict, result.Error = webhook.Down, "timeout: "+missing+" within "+webhook.Duration(x.timeout).String()
	}
	return result
}
