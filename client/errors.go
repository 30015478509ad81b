package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"
)

// ErrUnreachable is wrapped by the error of a call that got no whole answer. Its change may have been stored.
var ErrUnreachable = errors.New("cannot reach the server")

// Error is a refusal by the server, or by a proxy before it, which gives no Code.
type Error struct {
	Status int    `json:"status"`
	Code   string `json:"code"`           // stable, such as "not_found" or "idempotency_conflict"
	Field  string `json:"field,omitzero"` // the input at fault, if one is
	Detail string `json:"detail"`
	Title  string `json:"title"`
	Type   string `json:"type"`

	RetryAfter time.Duration `json:"-"` // how long the server asked to be left alone
}

func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("%s (%d %s)", e.Detail, e.Status, e.Code)
}

// Temporary reports whether an error may pass by itself: no answer, 429, 502, 503 or 504.
func Temporary(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status == http.StatusTooManyRequests || refusal.Status >= http.StatusBadGateway && refusal.Status <= http.StatusGatewayTimeout
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return errors.Is(err, ErrUnreachable) && !untrusted
}

func refusalOf(response *http.Response) *Error {
	refusal := &Error{}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	_ = json.Unmarshal(body, refusal) // a proxy's answer has only its status
	refusal.Status = response.StatusCode
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		refusal.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		refusal.RetryAfter = max(time.Until(at), 0)
	}
	return refusal
}

// mayRepeat lets any request be repeated that surely did nothing.
func mayRepeat(err error, repeatable bool) bool {
	refusal, refused := errors.AsType[*Error](err)
	failure, failed := errors.AsType[*net.OpError](err)
	return Temporary(err) && (repeatable || refused && refusal.Status == http.StatusTooManyRequests || failed && failure.Op == "dial")
}

const (
	firstGap   = 100 * time.Millisecond
	longestGap = 5 * time.Second
)

// backoff spaces the tries of one call.
type backoff struct {
	limit time.Duration
	began time.Time
	gap   time.Duration
}

// wait returns nil when it is time for the next try, or else the error to give up with.
func (b *backoff) wait(ctx context.Context, cause error) error {
	b.began, b.gap = cmp.Or(b.began, time.Now()), min(max(2*b.gap, firstGap), longestGap)
	pause := b.gap/2 + rand.N(b.gap/2)
	if refusal, ok := errors.AsType[*Error](cause); ok {
		pause += refusal.RetryAfter
	}
	if time.Since(b.began)+pause > b.limit {
		return cause
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w, after: %w", ctx.Err(), cause)
	}
}
