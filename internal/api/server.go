package api

import (
	"context"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const readyTimeout = 2 * time.Second

// Meta is what anyone may know of a server.
type Meta struct {
	Version         string             `json:"version"`
	RetrySchedule   []webhook.Duration `json:"retry_schedule" doc:"The default gaps between attempts."`
	Timeout         webhook.Duration   `json:"timeout"`
	EgressIPs       []string           `json:"egress_ips" doc:"The addresses that deliveries come from, as the operator has given them."`
	OperatorAccount string             `json:"operator_account" doc:"The account whose endpoints get Doorbell's own notices."`
}

// Probe is the answer of a server that is well.
type Probe struct {
	Status string `json:"status"`
}

func (a *api) probeRoutes() {
	add(a, route{method: http.MethodGet, path: "/healthz", id: "getLiveness", public: true, summary: "200 while the process runs."},
		func(*call) (Probe, error) { return Probe{"ok"}, nil })

	add(a, route{method: http.MethodGet, path: "/readyz", id: "getReadiness", public: true, summary: "200 while it can store and send, and 503 otherwise."},
		func(c *call) (Probe, error) {
			ctx, cancel := context.WithTimeout(c, readyTimeout)
			defer cancel()
			return Probe{"ok"}, a.Ready(ctx)
		})

	// It is Prometheus's format, and so no part of the OpenAPI document.
	a.mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, request *http.Request) {
		c := &call{Context: request.Context(), api: a, route: &route{permission: manage.Admin}, writer: w, request: request}
		if err := c.admit(); err != nil {
			writeProblem(w, request, err)
			return
		}
		a.Metrics.ServeHTTP(w, request)
	})
}

func (a *api) serverRoutes() {
	add(a, route{method: http.MethodGet, path: "/v1/meta", id: "getMeta", public: true, summary: "Read the server's version and defaults."},
		func(*call) (Meta, error) { return a.Meta, nil })

	add(a, route{method: http.MethodGet, path: "/openapi.json", id: "getOpenAPI", public: true, summary: "Read this document."},
		func(*call) (jsontext.Value, error) { return a.document() })
}
