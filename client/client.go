// Package client calls Doorbell's HTTP API. It needs only the standard library.
//
// A call that fails for a passing reason is repeated, if that cannot do its
// work twice. A refusal is an [*Error], and no answer is [ErrUnreachable].
// Lists are iterators that fetch their pages as they go, and end after an error.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/doorbellhq/doorbell/internal/rawjson"
)

// DefaultURL is where a server listens unless it is told otherwise.
const DefaultURL = "http://127.0.0.1:8470"

const (
	defaultRetryFor = 30 * time.Second
	attemptTimeout  = time.Minute
	idleConnections = 1024
	maxPresized     = 32 << 20
)

// Config holds a client's settings.
type Config struct {
	URL    string // empty: DefaultURL
	APIKey string
	// RetryFor is how long after its first failure a call may be repeated. Zero is 30 seconds; less, never.
	RetryFor time.Duration
	// HTTPClient replaces one that keeps connections for many goroutines, and gives each try a minute.
	HTTPClient *http.Client
}

// Client is safe for concurrent use. Make one and keep it.
type Client struct {
	base, authorization string
	retryFor            time.Duration
	http                *http.Client
}

// New checks the settings. It does not call the server.
func New(config Config) (*Client, error) {
	u, err := url.Parse(cmp.Or(strings.TrimSpace(config.URL), DefaultURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the server's URL must look like " + DefaultURL)
	}
	key := strings.TrimSpace(strings.TrimPrefix(config.APIKey, "\ufeff"))
	if strings.ContainsFunc(key, unicode.IsControl) {
		return nil, errors.New("the API key must be one line of text")
	}
	c := &Client{strings.TrimRight(u.String(), "/"), "Bearer " + key, cmp.Or(config.RetryFor, defaultRetryFor), config.HTTPClient}
	if c.http == nil {
		c.http = &http.Client{
			Timeout: attemptTimeout,
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: 50 * time.Second,
			},
			// A redirect would turn a POST into a GET that seems to succeed.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return c, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	query        url.Values
	body         []byte
	repeatable   bool // doing it twice is the same as once
	err          error
}

func get(path string) request { return request{method: http.MethodGet, path: path, repeatable: true} }

func post(path string) request { return request{method: http.MethodPost, path: path} }

func patch(path string) request { return request{method: http.MethodPatch, path: path} }

func put(path string) request { return request{method: http.MethodPut, path: path, repeatable: true} }

func remove(path string) request { return request{method: http.MethodDelete, path: path} }

func (r request) repeatableIf(safe bool) request {
	r.repeatable = safe
	return r
}

func (r request) withBytes(body []byte) request {
	r.body = body
	return r
}

func withJSON[T any](r request, body T) request {
	r.body, r.err = json.Marshal(body)
	return r
}

// where adds query parameters, as names and values in turn. It leaves out the empty ones.
func (r request) where(pairs ...string) request {
	query := url.Values{}
	for name, values := range r.query {
		query[name] = values
	}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	r.query = query
	return r
}

// segment escapes dots too, since an account may be named "..".
func segment(id string) string { return "/" + strings.ReplaceAll(url.PathEscape(id), ".", "%2E") }

// call makes a request, with its retries.
func call[Reply any](ctx context.Context, c *Client, r request) (*Reply, error) {
	for pause := (backoff{limit: c.retryFor}); ; {
		reply, err := try[Reply](ctx, c, r)
		if err == nil || !mayRepeat(err, r.repeatable) {
			return reply, err
		}
		if err := pause.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

func try[Reply any](ctx context.Context, c *Client, r request) (*Reply, error) {
	response, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), maxPresized)+bytes.MinRead))
	if _, err := body.ReadFrom(response.Body); err != nil {
		return nil, c.unreachable(ctx, err)
	}
	reply := new(Reply)
	if err := decode(body.Bytes(), reply); err != nil {
		return nil, fmt.Errorf("%s did not answer as Doorbell does: %w", c.base, err)
	}
	return reply, nil
}

// decode spares the decoder the data of events, which is most of their bytes.
func decode(body []byte, reply any) (err error) {
	switch reply := reply.(type) {
	case *Event:
		rest, lifted := rawjson.Lift(body, rawjson.InEvent)
		err = json.Unmarshal(rest, reply)
		reply.Data = lifted.Restore(reply.Data)
	case *page[*Event]:
		rest, lifted := rawjson.Lift(body, rawjson.InPage)
		err = json.Unmarshal(rest, reply)
		for _, event := range reply.Data {
			if event != nil {
				event.Data = bytes.Clone(lifted.Restore(event.Data)) // or one event would hold on to its page
			}
		}
	default:
		err = json.Unmarshal(body, reply)
	}
	return err
}

// open returns a reply of 2xx.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	target := c.base + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	outgoing.Header = http.Header{"Authorization": {c.authorization}, "Content-Type": {"application/json"}, "User-Agent": {"doorbell-go"}}
	response, err := c.http.Do(outgoing)
	if err != nil {
		return nil, c.unreachable(ctx, errors.Unwrap(err)) // less the URL, which may hold a token
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, refusalOf(response)
	}
	return response, nil
}

func (c *Client) unreachable(ctx context.Context, cause error) error {
	return cmp.Or(ctx.Err(), fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, cause))
}
