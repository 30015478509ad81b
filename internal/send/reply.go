package send

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Limits on a reply.
const (
	maxHeaderBytes = 32 << 10 // those of 1xx replies included
	maxLocation    = 2 << 10
	maxDrain       = 64 << 10 // read and dropped, to keep the connection
	bodyTimeout    = time.Second
)

// judge reads a reply's status and headers.
func judge(response *http.Response) webhook.Result {
	status := response.StatusCode
	result := webhook.Result{Verdict: webhook.Rejected, Status: status}
	switch {
	case status < 100 || status > 999:
		result.Status, result.Error = 0, reasonNotHTTP
	case status/100 == 2:
		result.Verdict = webhook.Accepted
	case status/100 == 3:
		location := response.Header.Get("Location")
		result.Location = strings.ToValidUTF8(location[:min(len(location), maxLocation)], "\uFFFD")
		result.Error = "redirects are not followed"
	case status == http.StatusGone:
		result.Verdict = webhook.Gone
	case status == http.StatusTooManyRequests:
		result.Verdict = webhook.Throttled
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		result.Verdict = webhook.Down
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		result.RetryAfter = parseRetryAfter(response.Header.Get("Retry-After"), time.Now())
	}
	return result
}

// parseRetryAfter reads seconds or a date. What is malformed or past gives zero.
func parseRetryAfter(value string, now time.Time) time.Duration {
	// Out of range, ParseUint returns the largest number of that size, which still fits a Duration.
	seconds, err := strconv.ParseUint(value, 10, 32)
	if err == nil || errors.Is(err, strconv.ErrRange) && strings.Trim(value, "0123456789") == "" {
		return min(time.Duration(seconds)*time.Second, webhook.MaxRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), webhook.MaxRetryAfter)
	}
	return 0
}

// readExcerpt returns the start of the body, and whether it has read to the end.
// The status has decided the attempt, so a body that breaks off is no error.
func readExcerpt(response *http.Response, keep int64) (excerpt []byte, whole bool) {
	var err error
	if size := response.ContentLength; size > 0 {
		excerpt = make([]byte, min(size, keep))
		var n int
		n, err = io.ReadFull(response.Body, excerpt)
		excerpt = excerpt[:n]
	} else {
		excerpt, err = io.ReadAll(io.LimitReader(response.Body, keep))
	}
	if err != nil {
		return excerpt, false
	}
	_, err = io.CopyN(io.Discard, response.Body, maxDrain)
	return excerpt, errors.Is(err, io.EOF)
}
