package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
)

// visit is a request that a gateway got.
type visit struct {
	*http.Request
	body []byte
}

// gateway is a receiver that takes any request, and leaves the judging to its test.
type gateway struct {
	*httptest.Server
	t *testing.T

	mu     sync.Mutex
	visits []visit
}

// newGateway speaks TLS if secure is given. A nil reply answers 200.
func newGateway(t *testing.T, secure *tls.Config, reply func(http.ResponseWriter, visit)) *gateway {
	g := &gateway{t: t}
	g.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails its test's checks
		v := visit{r.Clone(r.Context()), body}
		g.mu.Lock()
		g.visits = append(g.visits, v)
		g.mu.Unlock()
		if reply != nil {
			reply(w, v)
		}
	}))
	g.Config.ErrorLog = log.New(io.Discard, "", 0)
	if g.TLS, g.EnableHTTP2 = secure, true; secure != nil {
		g.StartTLS()
	} else {
		g.Start()
	}
	t.Cleanup(g.Close)
	return g
}

// got returns the requests with a method so far.
func (g *gateway) got(method string) []visit {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.visits), func(v visit) bool { return v.Method != method })
}

func (g *gateway) await(method string, count int) []visit {
	g.t.Helper()
	return awaitCount(g.t, method+" requests", count, func() []visit { return g.got(method) })
}

// endpoint adds an endpoint of the account "a" that leads here, unless fields say otherwise.
func (g *gateway) endpoint(c *client, fields object) api.Endpoint {
	g.t.Helper()
	all := object{"account": "a", "url": g.URL}
	for name, value := range fields {
		all[name] = value
	}
	return c.createEndpoint(all)
}

// sample sends a test to an endpoint, and returns it as it arrived.
func (g *gateway) sample(c *client, endpoint string) visit {
	g.t.Helper()
	if attempt := c.ring(endpoint); attempt.Status == nil {
		g.t.Fatalf("the test did not arrive: %s", *attempt.Error)
	}
	posts := g.got("POST")
	return posts[len(posts)-1]
}

// ring sends a test to an endpoint.
func (c *client) ring(endpoint string) api.Attempt {
	c.t.Helper()
	return as[api.Attempt](c.call("POST", "/v1/webhook_endpoints/"+endpoint+"/test", nil), http.StatusOK)
}

// ringError returns why a test got no reply, or "".
func (c *client) ringError(endpoint string) string {
	c.t.Helper()
	if reason := c.ring(endpoint).Error; reason != nil {
		return *reason
	}
	return ""
}

func (c *client) makeKey(role, account string) api.Key {
	c.t.Helper()
	return as[api.Key](c.call("POST", "/v1/api_keys", object{"role": role, "account": account}), http.StatusCreated)
}

func consenting(w http.ResponseWriter, _ visit) { w.Header().Set("WebHook-Allowed-Origin", "*") }
