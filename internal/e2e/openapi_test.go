package e2e

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
)

func loadDocument(c *client) *openapi3.T {
	c.t.Helper()
	document, err := openapi3.NewLoader().LoadFromData(c.call("GET", "/openapi.json", nil).body)
	check(c.t, err)
	return document
}

// contract holds calls and their replies against the OpenAPI document.
type contract struct {
	*client
	schemas *jsonschema.Compiler
	// uncalled holds the operations that have not yet had a reply of 2xx.
	uncalled map[string]bool
}

const documentURL = "urn:openapi"

func newContract(c *client) *contract {
	document := loadDocument(c)
	if err := document.Validate(c.t.Context()); err != nil || !strings.HasPrefix(document.OpenAPI, "3.1") {
		c.t.Fatalf("OpenAPI %s: %v", document.OpenAPI, err)
	}
	held := &contract{c, jsonschema.NewCompiler(), map[string]bool{}}
	held.schemas.AssertFormat()
	check(c.t, held.schemas.AddResource(documentURL, get[map[string]any](c, "/openapi.json")))
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			held.uncalled[method+" "+path] = true
		}
	}
	return held
}

// hold makes a call such as "GET /v1/events/{id}?limit=1".
func (c *contract) hold(status int, call, id string, body any) response {
	c.t.Helper()
	method, target, _ := strings.Cut(call, " ")
	path, _, _ := strings.Cut(target, "?")
	operation := []string{"paths", path, strings.ToLower(method)}
	reply := c.call(method, strings.NewReplacer("{id}", id, "{name}", id).Replace(target), body)
	if reply.status != status {
		c.t.Fatalf("%v; want status %d", reply, status)
	}
	described := "default"
	if status < 300 {
		delete(c.uncalled, method+" "+path)
		described = strconv.Itoa(status)
		if body != nil {
			text, err := json.Marshal(body)
			check(c.t, err)
			c.fits(text, append(operation, "requestBody", "content", "application/json", "schema"))
		}
	}
	c.fits(reply.body, append(operation, "responses", described, "content", reply.header.Get("Content-Type"), "schema"))
	return reply
}

// fits checks JSON against the schema at a place in the document.
func (c *contract) fits(text []byte, place []string) {
	c.t.Helper()
	pointer := documentURL + "#"
	for _, step := range place {
		pointer += "/" + url.PathEscape(strings.ReplaceAll(step, "/", "~1"))
	}
	schema, err := c.schemas.Compile(pointer)
	check(c.t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	check(c.t, err)
	if err := schema.Validate(value); err != nil {
		c.t.Errorf("%.500s: %v", text, err)
	}
}

func TestCallsFitTheOpenAPIDocument(t *testing.T) {
	n := onSQLite(t).start(func(c *server.Config) { c.PublicURL = "https://doorbell.test" })
	good, bad := newReceiver(t, nil), newReceiver(t, answer(http.StatusFound))
	c := newContract(n.client)

	endpoint := as[api.Endpoint](c.hold(201, "POST /v1/webhook_endpoints", "", object{"account": "a", "url": good.url}), 201)
	good.trust(endpoint.Secret)
	failing := n.subscribe("a", bad, object{"retry_schedule": []string{"1h"}, "timeout": "2s", "rate_limit": 0.5, "metadata": object{"k": "v"}})
	n.subscribe("a", good, object{"status": "disabled"})
	full := object{"account": "a", "type": "t", "data": nil, "idempotency_key": "k", "priority": "high", "reference": "r", "occurred_at": "2026-01-02T03:04:05Z"}
	event := as[api.Receipt](c.hold(202, "POST /v1/events", "", full), 202)
	c.hold(200, "POST /v1/events", "", full)
	c.hold(200, "POST /v1/events/batch", "", object{"events": []object{{"account": "b", "type": "t", "data": object{}}, {"account": "b", "type": "!", "data": 1}}})
	c.hold(422, "POST /v1/events", "", object{})
	n.awaitAttempts("", 2)

	for _, path := range []string{
		"/healthz", "/readyz", "/v1/meta", "/openapi.json", "/v1/events", "/v1/events?limit=1", "/v1/events?account=nobody",
		"/v1/deliveries", "/v1/attempts", "/v1/webhook_endpoints?sort=backlog", "/v1/accounts", "/v1/sending", "/v1/status",
	} {
		c.hold(200, "GET "+path, "", nil)
	}
	c.hold(200, "GET /v1/events/{id}", event.ID, nil)
	c.hold(404, "GET /v1/events/{id}", "none", nil)
	for _, id := range []string{endpoint.ID, failing.ID} {
		c.hold(200, "GET /v1/webhook_endpoints/{id}", id, nil)
		c.hold(200, "GET /v1/webhook_endpoints/{id}/health", id, nil)
	}
	c.hold(200, "PATCH /v1/webhook_endpoints/{id}", endpoint.ID, object{"description": "d"})
	c.hold(200, "PATCH /v1/webhook_endpoints/{id}", endpoint.ID, object{"description": nil, "timeout": nil, "status": nil, "metadata": nil})
	c.hold(202, "POST /v1/events/{id}/resend?endpoint="+endpoint.ID, event.ID, nil)
	c.hold(202, "POST /v1/webhook_endpoints/{id}/replay", endpoint.ID, object{"which": "all", "dry_run": true})
	c.hold(202, "POST /v1/deliveries/replay", "", object{"account": "a", "dry_run": true})
	job := as[api.Job](c.hold(202, "POST /v1/deliveries/cancel", "", object{"account": "a", "since": "2026-01-02T03:04:05Z"}), 202)
	c.hold(200, "GET /v1/jobs/{id}", *job.ID, nil)
	c.hold(200, "DELETE /v1/webhook_endpoints/{id}", failing.ID, nil)
	c.hold(200, "GET /v1/jobs", "", nil)
	c.hold(200, "PUT /v1/accounts/{id}", "a", object{"name": "A", "limits": object{"endpoints": 5}})
	c.hold(200, "PATCH /v1/accounts/{id}", "a", object{"name": nil, "tier": "high"})
	c.hold(200, "GET /v1/accounts/{id}", "a", nil)
	c.hold(200, "POST /v1/sending/pause", "", object{"account": "a"})
	c.hold(200, "POST /v1/sending/resume", "", nil)
	c.holdTrust()
	c.holdCatalog(endpoint.ID, event.ID)
	c.hold(202, "DELETE /v1/accounts/{id}", "b", nil)
	if len(c.uncalled) > 0 {
		t.Errorf("not held against the document: %q", slices.Sorted(maps.Keys(c.uncalled)))
	}
}

func (c *contract) holdTrust() {
	callbacks := make(chan string, 2)
	asked := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { callbacks <- r.Header.Get("WebHook-Request-Callback") }))
	defer asked.Close()
	id := as[api.Endpoint](c.hold(201, "POST /v1/webhook_endpoints", "", object{
		"account": "c", "url": asked.URL, "handshake": true, "headers": object{"X-Key": "k"}, "auth": object{"type": "bearer", "token": "t"},
		"signature": object{"headers": object{"X-Signature": "{signature}"}},
	}), 201).ID
	c.hold(200, "POST /v1/webhook_endpoints/{id}/handshake", id, nil)
	_, query, _ := strings.Cut(<-callbacks, "?")
	c.hold(200, "GET /v1/handshakes/{id}?"+query, id, nil)
	c.hold(200, "POST /v1/handshakes/{id}?"+query, id, nil)
	c.hold(200, "POST /v1/webhook_endpoints/{id}/rotate_secret", id, object{"grace": "1h"})
	key := as[api.Key](c.hold(201, "POST /v1/api_keys", "", object{"role": "account", "account": "c"}), 201)
	c.hold(200, "GET /v1/api_keys", "", nil)
	c.hold(200, "DELETE /v1/api_keys/{id}", key.ID, nil)
	c.hold(201, "POST /v1/portal_links", "", object{"account": "c"})
	c.hold(200, "DELETE /v1/portal_links?account=c", "", nil)
	c.hold(200, "GET /v1/audit_log", "", nil)
}

func (c *contract) holdCatalog(endpoint, event string) {
	c.hold(200, "PUT /v1/event_types/{name}", "t", object{"schema": object{"type": "object"}, "versions": object{"1": object{"examples": []int{1}}}})
	c.hold(200, "PATCH /v1/event_types/{name}", "t", object{"description": "d", "schema": nil})
	c.hold(200, "GET /v1/event_types/{name}", "t", nil)
	c.hold(200, "GET /v1/event_types", "", nil)
	c.hold(200, "POST /v1/catalog", "", as[object](c.hold(200, "GET /v1/catalog", "", nil), 200))
	c.hold(200, "POST /v1/sending/resume", "", object{"account": "a"})
	c.hold(200, "POST /v1/webhook_endpoints/{id}/test", endpoint, object{"type": "t"})
	c.hold(200, "DELETE /v1/event_types/{name}", "t", nil)
	c.hold(200, "GET /v1/events/{id}/routing", event, nil)
	c.hold(422, "GET /v1/events/stream", "", nil)
	delete(c.uncalled, "GET /v1/events/stream") // its success is not JSON
}
