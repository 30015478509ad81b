package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var (
	allRoles   = []string{"admin", "publish", "account", "account_read"}
	anyone     = append([]string{"no key"}, allRoles...)
	readers    = []string{"admin", "account", "account_read"}
	managers   = []string{"admin", "account"}
	publishers = []string{"admin", "publish"}
	admins     = []string{"admin"}
)

// grant says who may make a call, and what makes the call a valid one.
// A name in braces stands for something of the caller's own.
type grant struct {
	roles       []string
	query, body string
}

// grants is written apart from the server's own table on purpose.
var grants = map[string]grant{
	"GET /healthz":             {roles: anyone},
	"GET /readyz":              {roles: anyone},
	"GET /openapi.json":        {roles: anyone},
	"GET /v1/meta":             {roles: anyone},
	"GET /v1/handshakes/{id}":  {roles: anyone, query: "token={token}"},
	"POST /v1/handshakes/{id}": {roles: anyone, query: "token={token}"},

	"POST /v1/events":       {roles: publishers, body: `{"account":"{account}","type":"t","data":1}`},
	"POST /v1/events/batch": {roles: publishers, body: `{"events":[{"account":"{account}","type":"t","data":1}]}`},

	"GET /v1/events":                        {roles: readers},
	"GET /v1/events/stream":                 {roles: readers, query: "account={account}"},
	"GET /v1/events/{id}":                   {roles: readers},
	"GET /v1/events/{id}/routing":           {roles: readers},
	"GET /v1/deliveries":                    {roles: readers},
	"GET /v1/attempts":                      {roles: readers},
	"GET /v1/jobs":                          {roles: readers},
	"GET /v1/jobs/{id}":                     {roles: readers},
	"GET /v1/webhook_endpoints":             {roles: readers},
	"GET /v1/webhook_endpoints/{id}":        {roles: readers},
	"GET /v1/webhook_endpoints/{id}/health": {roles: readers},
	"GET /v1/event_types":                   {roles: readers},
	"GET /v1/event_types/{name}":            {roles: readers},
	"GET /v1/catalog":                       {roles: readers},

	"POST /v1/events/{id}/resend":                   {roles: managers},
	"POST /v1/deliveries/replay":                    {roles: managers, body: `{"account":"{account}"}`},
	"POST /v1/deliveries/cancel":                    {roles: managers, body: `{"account":"{account}"}`},
	"POST /v1/webhook_endpoints":                    {roles: managers, body: `{"account":"{account}","url":"{url}"}`},
	"PATCH /v1/webhook_endpoints/{id}":              {roles: managers, body: `{"account":"{account}","description":"d"}`},
	"DELETE /v1/webhook_endpoints/{id}":             {roles: managers},
	"POST /v1/webhook_endpoints/{id}/test":          {roles: managers},
	"POST /v1/webhook_endpoints/{id}/replay":        {roles: managers, body: `{"which":"all"}`},
	"POST /v1/webhook_endpoints/{id}/rotate_secret": {roles: managers},
	"POST /v1/webhook_endpoints/{id}/handshake":     {roles: managers},

	"GET /v1/accounts":              {roles: admins},
	"GET /v1/accounts/{id}":         {roles: admins},
	"PUT /v1/accounts/{id}":         {roles: admins, body: `{"name":"n"}`},
	"PATCH /v1/accounts/{id}":       {roles: admins, body: `{"name":"n"}`},
	"DELETE /v1/accounts/{id}":      {roles: admins},
	"GET /v1/status":                {roles: admins},
	"GET /v1/sending":               {roles: admins},
	"POST /v1/sending/pause":        {roles: admins, query: "account={account}"},
	"POST /v1/sending/resume":       {roles: admins, query: "account={account}"},
	"GET /v1/api_keys":              {roles: admins},
	"POST /v1/api_keys":             {roles: admins, body: `{"role":"account","account":"{account}"}`},
	"DELETE /v1/api_keys/{id}":      {roles: admins},
	"POST /v1/portal_links":         {roles: admins, body: `{"account":"{account}"}`},
	"DELETE /v1/portal_links":       {roles: admins, query: "account={account}"},
	"GET /v1/audit_log":             {roles: admins},
	"PUT /v1/event_types/{name}":    {roles: admins, body: `{}`},
	"PATCH /v1/event_types/{name}":  {roles: admins, body: `{"description":"d"}`},
	"DELETE /v1/event_types/{name}": {roles: admins},
	"POST /v1/catalog":              {roles: admins, body: `{"openapi":"3.1.0","webhooks":{"u":{"post":{}}}}`},
}

// idKinds says what the {id} under each collection is.
var idKinds = map[string]string{
	"events": "event", "webhook_endpoints": "endpoint", "handshakes": "endpoint", "jobs": "job", "accounts": "account", "api_keys": "key",
}

// ownedFields says what the parameters and body fields that name something of an account's hold.
var ownedFields = map[string]string{"account": "account", "event": "event", "after": "event", "endpoint": "endpoint"}

// tenant is an account with one of everything.
type tenant struct {
	owns map[string]string
	keys map[string]string // by role
}

func newTenant(n *node, to *gateway, account string) tenant {
	n.t.Helper()
	as[api.Account](n.call("PUT", "/v1/accounts/"+account, object{"limits": object{"calls": 100_000}}), 200)
	endpoint := to.endpoint(n.client, object{"account": account, "handshake": true})
	asks := to.got("OPTIONS")
	_, token, _ := strings.Cut(asks[len(asks)-1].Header.Get("WebHook-Request-Callback"), "token=")
	job := as[api.Job](n.call("POST", "/v1/deliveries/cancel", object{"account": account, "type": "none"}), 202)
	event := n.publish(account, "t", "1")
	n.awaitDeliveries("state=succeeded&account="+account, 1)
	await(n.t, "the job", func() bool { return get[api.Job](n.client, "/v1/jobs/"+*job.ID).State == "done" })
	manager, reader := n.makeKey("account", account), n.makeKey("account_read", account)
	return tenant{
		map[string]string{"account": account, "endpoint": endpoint.ID, "event": event.ID, "job": *job.ID, "key": reader.ID, "token": token, "url": to.URL, "name": "t"},
		map[string]string{"admin": adminKey, "publish": n.makeKey("publish", "").Key, "account": manager.Key, "account_read": reader.Key},
	}
}

func (o tenant) fill(text string) string {
	for name, value := range o.owns {
		text = strings.ReplaceAll(text, "{"+name+"}", value)
	}
	return text
}

// request returns the valid call of a route.
func (o tenant) request(route string) (method, path, query, body string) {
	method, path, _ = strings.Cut(route, " ")
	collection, _, _ := strings.Cut(strings.TrimPrefix(path, "/v1/"), "/")
	path = strings.Replace(path, "{id}", "{"+idKinds[collection]+"}", 1)
	return method, o.fill(path), o.fill(grants[route].query), o.fill(grants[route].body)
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, to := in.start(withPublicURL), newGateway(t, nil, consenting)
		operations := map[string]*openapi3.Operation{}
		for path, item := range loadDocument(n.client).Paths.Map() {
			for method, operation := range item.Operations() {
				operations[method+" "+path] = operation
				if grants[method+" "+path].roles == nil {
					t.Fatalf("%s %s is not in grants: decide who may call it", method, path)
				}
			}
		}
		if len(operations) != len(grants) {
			t.Fatalf("grants has %d routes, and the document %d", len(grants), len(operations))
		}
		as[object](n.call("PUT", "/v1/event_types/t", "{}"), 200)
		own, other := newTenant(n, to, "own"), newTenant(n, to, "stranger")
		state := func() (all string) {
			for _, list := range []string{"audit_log", "events", "deliveries", "attempts", "webhook_endpoints", "jobs"} {
				all += string(n.call("GET", "/v1/"+list, nil).body)
			}
			return all
		}
		before := state()
		for route, operation := range operations {
			refuseRoles(n, route, own)
			for _, role := range []string{"account", "account_read"} {
				if allowed := grants[route].roles; slices.Contains(allowed, role) && !slices.Contains(allowed, "no key") {
					refuseStrangers(n.withKey(own.keys[role]), route, operation, own, other)
				}
			}
		}
		if after := state(); after != before || len(to.got("POST")) != 2 || len(to.got("OPTIONS")) != 2 {
			t.Fatalf("refused calls sent or changed something:\n%s\n%s", before, after)
		}

		for i, route := range slices.Sorted(maps.Keys(grants)) {
			for j, role := range grants[route].roles {
				caller := own
				if strings.HasPrefix(route, "DELETE") || slices.Contains([]string{"replay", "cancel", "pause"}, route[strings.LastIndex(route, "/")+1:]) {
					caller = newTenant(n, to, fmt.Sprint("fresh", i, "-", j)) // the call uses it up
				}
				if strings.Contains(route, "{name}") {
					as[object](n.call("PUT", "/v1/event_types/t", "{}"), 200)
				}
				method, path, query, body := caller.request(route)
				if status := n.withKey(caller.keys[role]).statusOf(method, path+"?"+query, body); status/100 != 2 {
					t.Errorf("%s as %s: %d", route, role, status)
				}
			}
		}
	})
}

func refuseRoles(n *node, route string, own tenant) {
	method, path, query, body := own.request(route)
	for _, role := range anyone {
		switch {
		case slices.Contains(grants[route].roles, role):
		case role == "no key":
			n.withKey("").call(method, path+"?"+query, body).refused(401, webhook.CodeUnauthorized, "")
			n.withKey("unknown").call(method, path+"?"+query, body).refused(401, webhook.CodeUnauthorized, "")
		default:
			n.withKey(own.keys[role]).call(method, path+"?"+query, body).refused(403, webhook.CodeForbidden, "")
		}
	}
}

// refuseStrangers puts another account's ids in each place that a route has for one.
func refuseStrangers(c *client, route string, operation *openapi3.Operation, own, other tenant) {
	method, path, query, body := own.request(route)
	if _, foreign, _, _ := other.request(route); foreign != path {
		c.call(method, foreign+"?"+query, body).refused(404, webhook.CodeNotFound, "")
	}
	for _, p := range operation.Parameters {
		if kind := ownedFields[p.Value.Name]; kind != "" {
			c.call(method, path+"?"+p.Value.Name+"="+other.owns[kind], body).refused(404, webhook.CodeNotFound, "")
		}
	}
	for name, kind := range ownedFields {
		if operation.RequestBody == nil {
			break
		}
		fields := object{}
		if body != "" {
			check(c.t, json.Unmarshal([]byte(body), &fields))
		}
		if fields[name] != nil || operation.RequestBody.Value.Content.Get("application/json").Schema.Value.Properties[name] != nil {
			fields[name] = other.owns[kind]
			c.call(method, path, fields).refused(404, webhook.CodeNotFound, "")
		}
	}
	if route == "GET /v1/events/stream" {
		c.call(method, path, nil, "Last-Event-ID", other.owns["event"]).refused(404, webhook.CodeNotFound, "")
	} else if method == "GET" {
		if reply := c.call(method, path, nil); reply.status != 200 || bytes.Contains(reply.body, []byte(other.owns["account"])) {
			c.t.Errorf("%v; want nothing of another account", reply)
		}
	}
}

// statusOf does not wait for the body, which a stream never ends.
func (c *client) statusOf(method, path, body string) int {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	check(c.t, err)
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	reply, err := c.http.Do(request)
	check(c.t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}
