// Package api is Doorbell's HTTP API. Each route is declared once, and serves
// both requests and the OpenAPI document.
package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Config is what the API stands on.
type Config struct {
	Service   *manage.Service
	Publisher *publish.Publisher
	Meta      Meta
	// BodyBytes bounds the operator's request bodies that are in memory together.
	BodyBytes int
	// Ready reports why the server cannot take work.
	Ready   func(context.Context) error
	Metrics http.Handler
	// ProbesOnly leaves out all that a node without the API role does not serve.
	ProbesOnly bool
}

type api struct {
	Config
	mux      *http.ServeMux
	routes   []*route
	bodies   *semaphore.Weighted
	document func() ([]byte, error)
}

// route is one operation.
type route struct {
	method, path string
	id, summary  string
	public       bool
	permission   manage.Permission
	params       []param
	body         reflect.Type // documents the request
	optionalBody bool
	maxBody      int64 // 0 is defaultMaxBody
	overLimit    error // says more than that the body is too large
	status       int   // 0 is 200
	mayRepeat    bool  // it answers 200 to a call that it has seen before
	reply        reflect.Type
}

// New returns the API's routes, and a function that gives their OpenAPI document.
func New(config Config) (*http.ServeMux, func() ([]byte, error)) {
	a := &api{Config: config, mux: http.NewServeMux(), bodies: semaphore.NewWeighted(int64(config.BodyBytes))}
	if a.probeRoutes(); config.ProbesOnly {
		a.mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
			writeProblem(w, request, webhook.Refuse(webhook.CodeNotFound, "", "this node only sends; call one whose --roles has api"))
		})
		return a.mux, nil
	}
	a.publishRoutes()
	a.eventRoutes()
	a.endpointRoutes()
	a.historyRoutes()
	a.jobRoutes()
	a.accountRoutes()
	a.trustRoutes()
	a.keyRoutes()
	a.linkRoutes()
	a.catalogRoutes()
	a.statusRoutes()
	a.serverRoutes()
	a.document = sync.OnceValues(a.openAPI)
	a.mux.HandleFunc("/", a.noRoute)
	return a.mux, a.document
}

// add serves a route. The handler's reply is written as JSON, and its error as a problem.
func add[Reply any](a *api, r route, handle func(*call) (Reply, error)) {
	r.reply = reflect.TypeFor[Reply]()
	a.routes = append(a.routes, &r)
	// An event type's name may hold slashes.
	a.mux.HandleFunc(r.method+" "+strings.Replace(r.path, "{name}", "{name...}", 1), func(w http.ResponseWriter, request *http.Request) {
		c := &call{Context: request.Context(), api: a, route: &r, writer: w, request: request, status: max(r.status, http.StatusOK)}
		defer c.releaseBody()
		if err := c.admit(); err != nil {
			writeProblem(w, request, err)
			return
		}
		reply, err := handle(c)
		if err == nil && !c.answered {
			err = writeJSON(w, c.status, "application/json", reply)
		}
		if err != nil {
			writeProblem(w, request, err)
		}
	})
}

// admit checks the caller and the query before any body is read.
func (c *call) admit() (err error) {
	if !c.route.public {
		scheme, key, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return webhook.Refuse(webhook.CodeUnauthorized, "", `send an API key in the header "Authorization: Bearer KEY"`)
		}
		if c.session, err = c.api.Service.Authenticate(c, strings.TrimSpace(key)); err != nil {
			return err
		}
		if err := c.session.Require(c.route.permission); err != nil {
			return err
		}
	}
	return c.parseQuery()
}

func (a *api) noRoute(w http.ResponseWriter, request *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		probe := *request
		probe.Method = method
		if _, pattern := a.mux.Handler(&probe); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		writeProblem(w, request, webhook.Refuse(webhook.CodeNotFound, "", "no such path; /openapi.json lists them"))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeProblem(w, request, webhook.Refuse(webhook.CodeMethod, "", "this path takes %s", strings.Join(allowed, ", ")))
}
