package e2e

import (
	"errors"
	"iter"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	doorbell "github.com/doorbellhq/doorbell/client"
)

func goClient(t *testing.T, config doorbell.Config) *doorbell.Client {
	config.APIKey = adminKey
	c, err := doorbell.New(config)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func collect[T any](items iter.Seq2[*T, error]) (all []*T, _ error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// checklist strikes off each operation that it carries, by the document's paths.
type checklist struct {
	http.Transport
	routes   *http.ServeMux
	uncalled map[string]bool
}

func (l *checklist) RoundTrip(r *http.Request) (*http.Response, error) {
	_, pattern := l.routes.Handler(r)
	delete(l.uncalled, pattern)
	return l.Transport.RoundTrip(r)
}

func TestTheGoClientCallsEveryOperation(t *testing.T) {
	n, ctx := onSQLite(t).start(), t.Context()
	calls := &checklist{routes: http.NewServeMux(), uncalled: map[string]bool{}}
	for path, item := range loadDocument(n.client).Paths.Map() {
		for method, operation := range item.Operations() {
			calls.routes.Handle(method+" "+path, http.NotFoundHandler())
			// These two are other spellings of changeAccount and grantConsent.
			if operation.OperationID != "putAccount" && operation.OperationID != "grantConsentByGet" {
				calls.uncalled[method+" "+path] = true
			}
		}
	}
	c, to := goClient(t, doorbell.Config{URL: n.url + "/", HTTPClient: &http.Client{Transport: calls}}), newReceiver(t, nil)
	ok := func(_ any, err error) {
		t.Helper()
		check(t, err)
	}
	const account = "../a b/c?"

	ep, err := c.CreateEndpoint(ctx, doorbell.NewEndpoint{Account: account, Settings: doorbell.Settings{URL: to.url, RateLimit: 500, Description: "kept"}})
	check(t, err)
	to.trust(ep.Secret)
	ep, err = c.ChangeEndpoint(ctx, ep.ID, doorbell.EndpointChange{RateLimit: doorbell.Reset[float64](), RetrySchedule: doorbell.Set([]doorbell.Duration{})})
	if err != nil || ep.RateLimit != 0 || ep.Description != "kept" || ep.RetrySchedule == nil {
		t.Fatalf("changed to %+v: %v", ep, err)
	}
	event := doorbell.NewEvent{Account: account, Type: "order.paid", Data: []byte("{ \"a\" :\r\n\t[1.0, \"<\\u00e9>\"] }"), Versions: []byte(`{"1": { }}`), APIVersion: "2"}
	receipt, err := c.Publish(ctx, event)
	check(t, err)
	if got, err := c.Event(ctx, receipt.ID); err != nil || string(got.Data) != string(event.Data) || string(got.Versions) != string(event.Versions) {
		t.Errorf("read %+v: %v", got, err)
	}
	ok(c.PublishBatch(ctx, []doorbell.NewEvent{event, event}))
	if events, err := collect(c.Events(ctx, doorbell.EventQuery{Account: account, Until: time.Now().Add(time.Hour), Paging: doorbell.Paging{PageSize: 2}})); len(events) != 3 {
		t.Errorf("listed %d events: %v", len(events), err)
	}
	ok(c.FeedPosition(ctx, account))
	ok(c.Routing(ctx, receipt.ID))
	ok(c.Resend(ctx, receipt.ID, ep.ID))
	ok(c.Endpoint(ctx, ep.ID))
	ok(collect(c.Endpoints(ctx, doorbell.EndpointQuery{Failing: new(false), ByBacklog: true})))
	ok(c.TestEndpoint(ctx, ep.ID, doorbell.Test{}))
	ok(c.EndpointHealth(ctx, ep.ID))
	ok(c.RotateSecret(ctx, ep.ID, doorbell.Rotation{}))
	ok(collect(c.Deliveries(ctx, doorbell.DeliveryQuery{Endpoint: ep.ID})))
	ok(collect(c.Attempts(ctx, doorbell.AttemptQuery{Event: receipt.ID})))
	ok(c.Replay(ctx, doorbell.Selection{DryRun: true}))
	ok(c.ReplayEndpoint(ctx, ep.ID, doorbell.EndpointReplay{Which: "all", DryRun: true}))
	job, err := c.Cancel(ctx, doorbell.Selection{Account: account})
	check(t, err)
	ok(c.Job(ctx, job.ID))
	ok(collect(c.Jobs(ctx, doorbell.AccountQuery{})))
	ok(c.ChangeAccount(ctx, account, doorbell.AccountChange{Name: doorbell.Set("Ann")}))
	ok(c.Account(ctx, account))
	ok(collect(c.Accounts(ctx)))
	key, err := c.CreateKey(ctx, doorbell.NewKey{Role: "publish"})
	check(t, err)
	ok(collect(c.Keys(ctx, doorbell.AccountQuery{})))
	ok(c.RevokeKey(ctx, key.ID))
	ok(collect(c.AuditLog(ctx, doorbell.AccountQuery{})))
	ok(c.CreatePortalLink(ctx, doorbell.NewPortalLink{Account: account}))
	ok(c.RevokePortalLinks(ctx, account))
	ok(c.PutEventType(ctx, doorbell.EventType{Name: "shop/order.paid"}))
	ok(c.ChangeEventType(ctx, "shop/order.paid", doorbell.EventTypeChange{Priority: doorbell.Set("low")}))
	ok(c.EventType(ctx, "shop/order.paid"))
	ok(collect(c.EventTypes(ctx)))
	catalog, err := c.ExportCatalog(ctx)
	check(t, err)
	ok(c.ImportCatalog(ctx, catalog))
	ok(c.DeleteEventType(ctx, "shop/order.paid"))
	ok(c.PauseSending(ctx, doorbell.SendingScope{}))
	ok(c.Sending(ctx))
	ok(c.ResumeSending(ctx, doorbell.SendingScope{}))
	ok(c.Status(ctx))
	ok(c.Meta(ctx))
	ok(c.OpenAPI(ctx))
	check(t, errors.Join(c.Live(ctx), c.Ready(ctx)))

	asked := newGateway(t, nil, nil)
	shy, err := c.CreateEndpoint(ctx, doorbell.NewEndpoint{Account: "shy", Settings: doorbell.Settings{URL: asked.URL, Handshake: true}})
	check(t, err)
	ok(c.RepeatHandshake(ctx, shy.ID))
	_, err = c.GrantConsent(ctx, shy.ID, "not-its-token")
	if refusal, refused := errors.AsType[*doorbell.Error](err); !refused || refusal.Code != "not_found" {
		t.Errorf("a wrong token: %v", err)
	}
	ok(c.DeleteEndpoint(ctx, ep.ID))
	ok(c.DeleteAccount(ctx, account))
	if len(calls.uncalled) > 0 {
		t.Errorf("the client never called %v", calls.uncalled)
	}
}

// jsonFields returns a type's fields by their names in JSON.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		}
	}
	return fields
}

func TestTheGoClientHasEveryField(t *testing.T) {
	types := map[string]reflect.Type{}
	for _, value := range []any{
		doorbell.Account{}, doorbell.Attempt{}, doorbell.AuditEntry{}, doorbell.Auth{}, doorbell.BatchResult{}, doorbell.CatalogEntry{}, doorbell.Consent{},
		doorbell.Contract{}, doorbell.Deletion{}, doorbell.Delivery{}, doorbell.Endpoint{}, doorbell.EndpointReplay{}, doorbell.Event{}, doorbell.EventType{},
		doorbell.Health{}, doorbell.Imported{}, doorbell.InvalidEvents{}, doorbell.Job{}, doorbell.Key{}, doorbell.Limits{}, doorbell.Meta{}, doorbell.NewEndpoint{},
		doorbell.NewEvent{}, doorbell.NewKey{}, doorbell.NewPortalLink{}, doorbell.Node{}, doorbell.PortalLink{}, doorbell.Receipt{}, doorbell.Resent{},
		doorbell.Rotated{}, doorbell.Rotation{}, doorbell.Routing{}, doorbell.Scheme{}, doorbell.Selection{}, doorbell.Sending{}, doorbell.SendingScope{},
		doorbell.SentRequest{}, doorbell.SignInsEnded{}, doorbell.Source{}, doorbell.Status{}, doorbell.TLS{}, doorbell.Test{}, doorbell.TypeDeletion{},
	} {
		types[reflect.TypeOf(value).Name()] = reflect.TypeOf(value)
	}
	types["Problem"], types["Settings"], types["Profile"] = reflect.TypeFor[doorbell.Error](), reflect.TypeFor[doorbell.EndpointChange](), reflect.TypeFor[doorbell.AccountChange]()
	// The client unwraps these, and shows none of them.
	wrappers := map[string]int{"NewEvents": 1, "BatchReceipt": 1, "Probe": 1}

	schemas := loadDocument(onSQLite(t).start().client).Components.Schemas
	covers := func(goType reflect.Type, schema *openapi3.SchemaRef, but string) {
		for field := range schema.Value.Properties {
			if jsonFields(goType)[field] == nil && field != but {
				t.Errorf("%v lacks %s", goType, field)
			}
		}
	}
	for name, schema := range schemas {
		if strings.HasPrefix(name, "List") {
			wrappers[name] = 3
		}
		if types[name] != nil {
			covers(types[name], schema, "")
		} else if wrappers[name] != len(schema.Value.Properties) {
			t.Errorf("the client has no type for %s", name)
		}
	}
	covers(reflect.TypeFor[doorbell.EventTypeChange](), schemas["EventType"], "name")
}
