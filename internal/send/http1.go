package send

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// writeBufferSize holds the headers with a pooled body. No socket makes that much wait.
	writeBufferSize = pooledSize + 1<<10
	// lateWrite is how long after its reply a request may end, and keep its connection.
	lateWrite = 50 * time.Millisecond
	// maxFraming is what chunks' sizes and trailers may add to a body.
	maxFraming = 64 << 10
)

var (
	errLongReply = errors.New("the reply is longer than is read")
	errTimedOut  = errors.New("the receiver closed the connection as idle")

	writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBufferSize) }}
)

// allowed reads no more from a connection than its allowance.
type allowed struct{ *conn }

func (a allowed) Read(to []byte) (int, error) {
	if a.allowance <= 0 {
		return 0, errLongReply
	}
	n, err := a.conn.Read(to[:min(len(to), a.allowance)])
	a.allowance -= n
	return n, err
}

// overHTTP1 writes and reads on the caller's goroutine.
func (x *exchange) overHTTP1(ctx context.Context, c *conn, request *http.Request) (_ webhook.Result, sound bool, err error) {
	stop := context.AfterFunc(ctx, c.abort)
	defer func() { sound = stop() && sound }()
	_ = c.SetDeadline(x.deadline) // on a closed connection, the write fails too
	var writing chan error
	if len(x.body) <= pooledSize {
		err = c.write(request)
	} else {
		// A receiver may answer before it has read a long body, and read no more.
		writing, x.bodyHeld = make(chan error, 1), true
		go func() { writing <- c.writeLong(request) }()
	}
	if err != nil {
		return webhook.Result{}, false, err
	}
	response, err := c.readReply(request) //nolint:bodyclose // that would read on; the connection is closed instead
	if err != nil {
		select {
		case failure := <-writing:
			err = cmp.Or(failure, err)
		default:
		}
		return webhook.Result{}, false, err
	}
	if c.allowance = int(x.keep) + maxDrain + maxFraming; response.ContentLength < 0 || response.ContentLength > int64(c.reader.Buffered()) {
		_ = c.SetReadDeadline(time.Now().Add(min(bodyTimeout, time.Until(x.deadline))))
	}
	result, whole := x.read(response)
	if sound = whole && !response.Close && c.reader.Buffered() == 0; sound && writing != nil {
		select {
		case err := <-writing:
			sound = err == nil
		case <-time.After(lateWrite):
			sound = false
		}
	}
	return result, sound, nil
}

func (c *conn) write(request *http.Request) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	defer w.Reset(nil)
	w.Reset(c)
	if err := request.Write(w); err != nil {
		return cmp.Or(w.Flush(), err) // the writer has the connection's own error, unwrapped
	}
	return w.Flush()
}

// writeLong leaves a moment after a failure for a reply that has come first.
func (c *conn) writeLong(request *http.Request) error {
	err := c.write(request)
	if err != nil {
		_ = c.SetReadDeadline(time.Now().Add(lateWrite))
	}
	return err
}

// readReply passes over 1xx replies, whose headers count towards the limit.
func (c *conn) readReply(request *http.Request) (*http.Response, error) {
	for c.allowance = maxHeaderBytes; ; {
		response, err := http.ReadResponse(c.reader, request)
		switch {
		case err != nil && c.allowance <= 0:
			return nil, errLongReply
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusRequestTimeout && response.Close && !c.idleSince.IsZero():
			return nil, errTimedOut // it crossed our request
		case response.StatusCode/100 != 1, response.StatusCode == http.StatusSwitchingProtocols:
			return response, nil
		}
	}
}
