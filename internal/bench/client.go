package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// maxConnections bounds the requests that one load has open at once.
	maxConnections = 2048
	requestTimeout = time.Minute
	endpointsPath  = "/v1/webhook_endpoints"
)

// client calls the API of the server or of the relay.
type client struct {
	url           string
	authorization string
	http          *fasthttp.Client
}

func newClient(url, key string) *client {
	return &client{
		url:           strings.TrimRight(url, "/"),
		authorization: "Bearer " + key,
		http: &fasthttp.Client{
			MaxConnsPerHost:           4 * maxConnections,
			MaxIdemponentCallAttempts: 1, // a hidden retry would look like the server's repeat
			ConnPoolStrategy:          fasthttp.LIFO,
			ReadTimeout:               requestTimeout,
			WriteTimeout:              requestTimeout,
			WriteBufferSize:           8 << 10,
			NoDefaultUserAgentHeader:  true,
		},
	}
}

// at returns a client for another node.
func (c *client) at(url string) *client { return &client{url, c.authorization, c.http} }

// exchange is a request and its answer, which can be used again and again.
type exchange struct {
	client   *client
	request  fasthttp.Request
	response fasthttp.Response
}

func (c *client) newExchange(method, path string) *exchange {
	x := &exchange{client: c}
	x.request.SetRequestURI(c.url + path)
	x.request.Header.SetMethod(method)
	x.request.Header.SetContentType("application/json")
	x.request.Header.Set("Authorization", c.authorization)
	return x
}

// send returns a [*statusError] for any answer but 2xx. The reply is valid
// until the next send.
func (x *exchange) send(body []byte) (reply []byte, err error) {
	x.request.SetBodyRaw(body)
	if err := x.client.http.Do(&x.request, &x.response); err != nil {
		return nil, fmt.Errorf("%s %s: %w", x.request.Header.Method(), x.request.URI().Path(), err)
	}
	if status := x.response.StatusCode(); status/100 != 2 {
		seconds, _ := strconv.Atoi(string(x.response.Header.Peek("Retry-After")))
		return nil, &statusError{status, string(x.response.Body()), time.Duration(seconds) * time.Second}
	}
	return x.response.Body(), nil
}

type statusError struct {
	status     int
	body       string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the server answered %d: %.500s", e.status, strings.TrimSpace(e.body))
}

// isRefusal reports whether the server blamed the request.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[*statusError](err)
	return ok && answer.status/100 == 4
}

func isRateLimited(err error) bool {
	answer, ok := errors.AsType[*statusError](err)
	return ok && answer.status == http.StatusTooManyRequests
}

func (c *client) ready() bool {
	_, err := c.newExchange(http.MethodGet, "/readyz").send(nil)
	return err == nil
}

// Fields are members of a JSON object, to be merged into an endpoint.
type Fields map[string]json.RawMessage

// UnmarshalText parses a flag's value.
func (f *Fields) UnmarshalText(text []byte) error {
	if err := json.Unmarshal(text, (*map[string]json.RawMessage)(f)); err != nil {
		return fmt.Errorf("must be a JSON object: %w", err)
	}
	return nil
}

// with returns a copy in which the field name is the string value.
func (f Fields) with(name, value string) Fields {
	merged := Fields{}
	maps.Copy(merged, f)
	merged[name], _ = json.Marshal(value) // a string always encodes
	return merged
}

func (c *client) sendFields(method, path string, fields Fields) ([]byte, error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return c.newExchange(method, path).send(body)
}

// subscribedTo returns the field that limits an endpoint to a type or a family.
func subscribedTo(eventType string) Fields {
	return Fields{"enabled_events": json.RawMessage(`["` + eventType + `"]`)}
}

func getJSON[Reply any](c *client, path string) (reply Reply, _ error) {
	body, err := c.newExchange(http.MethodGet, path).send(nil)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(body, &reply)
	return reply, err
}

func (c *client) allowEndpoints(account string, count int) error {
	limits := Fields{"limits": fmt.Appendf(nil, `{"endpoints":%d}`, count)}
	_, err := c.sendFields(http.MethodPatch, "/v1/accounts/"+account, limits)
	return err
}

func (c *client) createEndpoint(fields Fields) (id, secret string, err error) {
	reply, err := c.sendFields(http.MethodPost, endpointsPath, fields)
	if err != nil {
		return "", "", err
	}
	var created struct{ ID, Secret string }
	err = json.Unmarshal(reply, &created)
	return created.ID, created.Secret, err
}

func (c *client) enableEndpoint(id string) error {
	_, err := c.sendFields(http.MethodPatch, endpointsPath+"/"+id, Fields{}.with("status", "enabled"))
	return err
}

func (c *client) deleteEndpoint(id string) error {
	_, err := c.newExchange(http.MethodDelete, endpointsPath+"/"+id).send(nil)
	return err
}
