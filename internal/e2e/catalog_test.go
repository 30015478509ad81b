package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (c *client) putType(name, fields string) {
	c.t.Helper()
	as[api.CatalogEntry](c.call("PATCH", "/v1/event_types/"+name, fields), http.StatusOK)
}

func (c *client) publishJSON(event string) api.Receipt {
	c.t.Helper()
	return as[api.Receipt](c.call("POST", "/v1/events", event), http.StatusAccepted)
}

func (c *client) importCatalog(document string) {
	c.t.Helper()
	as[api.Imported](c.call("POST", "/v1/catalog", document), http.StatusOK)
}

func TestTheCatalogSurvivesARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		n.putType("orders%2Fcreate", `{"description":"Made.\nÜ","fires_when":"at checkout","priority":"high","status":"announced","schema":{"type":"object"},"examples":[{"id":9007199254740993}]}`)
		n.putType("gone", `{"priority":"low"}`)
		n.putType("replaced", `{"priority":"low"}`)
		as[api.CatalogEntry](n.call("PUT", "/v1/event_types/replaced", `{"status":"deprecated"}`), http.StatusOK)
		as[api.TypeDeletion](n.call("DELETE", "/v1/event_types/gone", nil), http.StatusOK)
		before := list[api.CatalogEntry](n.client, "/v1/event_types?limit=1")
		n.restart()
		if after := list[api.CatalogEntry](n.client, "/v1/event_types?limit=9"); len(after) != 2 || !reflect.DeepEqual(before, after) {
			t.Errorf("before: %+v\nafter: %+v", before, after)
		}
		for fields, want := range map[string]string{`"orders/create"`: "high", `"orders/create","priority":"normal"`: "normal", `"gone"`: "normal", `"replaced"`: "normal"} {
			id := n.publishJSON(`{"account":"a","data":{},"type":` + fields + `}`).ID
			if got := get[api.Event](n.client, "/v1/events/"+id).Priority; got != want {
				t.Errorf("%s has priority %s, want %s", fields, got, want)
			}
		}
	})
}

func TestValidationIsOffWarnsOrRefuses(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("a", r, nil)
		n.putType("t", `{"versions":{"v1":{"schema":{"type":"string"}},"v2":{"schema":{"properties":{"id":{"type":"integer"}}}}}}`)
		const misfit = `{"account":"a","type":"t","data":{"id":"x"},"idempotency_key":"k"}`
		warned := n.publishJSON(misfit)
		as[api.Receipt](n.call("POST", "/v1/events", misfit), http.StatusOK)
		if !strings.Contains(warned.Warning, "/id") || r.await(1)[0].id != warned.ID {
			t.Errorf("with warn: %+v", warned)
		}
		n.putType("t", `{"validation":"off"}`)
		if receipt := n.publish("a", "t", `{"id":"x"}`); receipt.Warning != "" {
			t.Errorf("with off: %+v", receipt)
		}
		n.putType("t", `{"validation":"enforce"}`)
		n.restart()
		for fields, field := range map[string]string{
			`"data":{"id":"x"}`:                                    "data",
			`"api_version":"v1","data":{"id":1}`:                   "data",
			`"api_version":"v7","data":{"id":"x"}`:                 "data",
			`"api_version":"v2","data":{},"versions":{"v1":false}`: "versions.v1",
		} {
			n.call("POST", "/v1/events", `{"account":"a","type":"t",`+fields+`}`).refused(422, webhook.CodeSchema, field)
		}
		n.publishJSON(`{"account":"a","type":"t","api_version":"v2","data":{"id":18446744073709551615},"versions":{"v1":"x"}}`)
		if got := *get[api.CatalogEntry](n.client, "/v1/event_types/t").InvalidEvents; got != (api.InvalidEvents{Count: 1, LastEvent: warned.ID, LastError: warned.Warning}) {
			t.Errorf("invalid events: %+v", got)
		}
		if ids := eventIDs(n.client, "account=a"); len(ids) != 3 {
			t.Errorf("%d events are stored", len(ids))
		}
		if shown := get[api.CatalogEntry](n.asCustomer("other"), "/v1/event_types/t"); shown.InvalidEvents != nil {
			t.Errorf("a customer sees %+v", shown.InvalidEvents)
		}
	})
}

func TestSchemasFetchNothing(t *testing.T) {
	n := onSQLite(t).start()
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer web.Close()
	for _, target := range []string{web.URL + "/schema.json", "file://" + fileWith(t, "{}"), "other.json"} {
		for _, keyword := range []string{"$ref", "$schema", "$dynamicRef"} {
			n.call("PUT", "/v1/event_types/t", object{"schema": object{keyword: target}}).refused(422, webhook.CodeInvalid, "schema")
		}
		n.call("POST", "/v1/catalog", withBody(fmt.Sprintf(`{schema: {$ref: %q}}`, target))).refused(422, webhook.CodeInvalid, "webhooks.t")
	}
}

func withBody(media string) string {
	return "webhooks: {t: {post: {requestBody: {content: {application/json: " + media + "}}}}}\n"
}

const shopDocument = `%YAML 1.2
---
openapi: 3.1.0
info: {title: Shop, version: 2027-01-02}
x-common: &common
  x-validation: enforce
  x-priority: low
  responses:
    200: {description: OK}
webhooks:
  order.paid:
    post:
      <<: *common
      x-priority: high
      description: |
        Paid: "in full" # all of it
      requestBody:
        $ref: '#/components/requestBodies/Order'
  order.old:
    post:
      deprecated: true
      x-validation: off
      x-versions:
        2026-01-01:
          schema: {$ref: '#/components/schemas/Order'}
components:
  requestBodies:
    Order:
      content:
        application/json; charset=utf-8:
          schema:
            $ref: '#/components/schemas/Order'
            properties: {own: {$ref: '#/$defs/Order'}}
            $defs: {Order: {type: boolean}}
          examples:
            one: {$ref: '#/components/examples/One'}
  examples:
    One:
      value: {id: 9007199254740993, huge: 123456789012345678901234567890, price: 1.10, e: 1e3, day: 2027-01-02, at: 2027-01-02T09:00:00Z, country: NO, zip: '01234', month: 010, none: ~, bell: "\a"}
  schemas:
    Order:
      type: object
      required: [id]
      properties:
        id: {type: integer, maximum: 9007199254740993}
        day: {enum: [2027-01-02]}
        parent: {$ref: '#/components/schemas/Order'}
`

func TestImportingOpenAPI(t *testing.T) {
	n := onSQLite(t).start()
	const example = `{"id":9007199254740993,"huge":123456789012345678901234567890,"price":1.10,"e":1e3,"day":"2027-01-02","at":"2027-01-02T09:00:00Z","country":"NO","zip":"01234","month":10,"none":null,"bell":"\u0007"}`
	for _, document := range []string{shopDocument, "\ufeff" + strings.ReplaceAll(shopDocument, "\n", "\r\n") + "---\r\n"} {
		n.importCatalog(document)
		paid, old := get[api.CatalogEntry](n.client, "/v1/event_types/order.paid"), get[api.CatalogEntry](n.client, "/v1/event_types/order.old")
		if paid.Priority != "high" || paid.Description != `Paid: "in full" # all of it` || len(paid.Examples) != 1 || string(paid.Examples[0]) != example {
			t.Errorf("order.paid: %+v", paid)
		}
		if old.Status != "deprecated" || old.Validation != "off" || old.Versions["2026-01-01"].Schema == nil {
			t.Errorf("order.old: %+v", old)
		}
		n.publish("a", "order.paid", `{"id":1,"own":true,"day":"2027-01-02","parent":{"id":2}}`)
		for _, data := range []string{`{"id":9007199254740994}`, `{"id":1,"own":{"id":1}}`, `{"id":1,"parent":{"id":1,"parent":{}}}`} {
			n.call("POST", "/v1/events", eventJSON("a", "order.paid", data)).refused(422, webhook.CodeSchema, "data")
		}
		as[api.TypeDeletion](n.call("DELETE", "/v1/event_types/order.paid", nil), http.StatusOK)
	}
}

func TestABadDocumentImportsNothing(t *testing.T) {
	n := onSQLite(t).start()
	vast := "a0: &a0 " + strings.Repeat("x", 10_000) + "\n"
	for i := range 20 {
		vast += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for document, want := range map[string]string{
		"":                                    "no such section",
		"openapi: 3.0.3\n":                    "no such section",
		"a: 1\n b: [":                         "line 2",
		"a: 1\na: 2":                          "line 2",
		"a: 1\n---\nb: 2":                     "second document",
		"a: \xe9":                             "not UTF-8",
		"a: &a [*a]":                          "too deep",
		"a: &a {<<: *a}":                      "too deep",
		vast:                                  "too large",
		withBody("{example: .inf}"):           "quote it",
		withBody("{schema: {$ref: '#/no'}}"):  "points at nothing",
		withBody("{schema: {type: integre}}"): "/type",
		`{"webhooks":{"a":{"post":{}},"b":{"$ref":"#/webhooks/b"}}}`: "circle",
	} {
		if r := n.call("POST", "/v1/catalog", document); r.status/100 != 4 || !strings.Contains(string(r.body), want) {
			t.Errorf("%.50q: %v; want %q", document, r, want)
		}
	}
	if types := list[api.CatalogEntry](n.client, "/v1/event_types?limit=9"); len(types) != 0 {
		t.Errorf("imported: %+v", types)
	}
}

func TestASchemaWithAnchorsHoldsAfterAnExport(t *testing.T) {
	n := onSQLite(t).start()
	n.putType("t", `{"validation":"enforce","schema":{"items":{"$ref":"#n"},"$defs":{"n":{"$anchor":"n","type":"integer"}}}}`)
	n.importCatalog(string(n.call("GET", "/v1/catalog", nil).body))
	n.publish("a", "t", "[1]")
	n.call("POST", "/v1/events", eventJSON("a", "t", `["x"]`)).refused(422, webhook.CodeSchema, "data")
}

func TestAnExportIsOpenAPIAndImportsWhole(t *testing.T) {
	n := onSQLite(t).start()
	n.importCatalog(shopDocument)
	n.putType("bare", `{"schema":null}`)
	n.putType("a%2Fb", `{"fires_when":"soon","status":"announced","schema":{"items":{"$ref":"#"}},"examples":[[],2,3,4,5,6,7,8,9,10,11],"versions":{"v1":{"examples":[null]}}}`)
	exported, before := n.call("GET", "/v1/catalog", nil).body, list[api.CatalogEntry](n.client, "/v1/event_types?limit=9")
	document, err := openapi3.NewLoader().LoadFromData(exported)
	check(t, err)
	check(t, document.Validate(t.Context()))
	for _, entry := range before {
		as[api.TypeDeletion](n.call("DELETE", "/v1/event_types/"+strings.ReplaceAll(entry.Name, "/", "%2F"), nil), http.StatusOK)
	}
	n.importCatalog("\ufeff" + string(exported))
	if after := list[api.CatalogEntry](n.client, "/v1/event_types?limit=9"); !reflect.DeepEqual(before, after) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}
