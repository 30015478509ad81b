package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/portal"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (s *Server) handler(pages portal.Config, bodyBytes int) http.Handler {
	probesOnly := !slices.Contains(s.config.Roles, cluster.RoleAPI)
	mux, document := api.New(api.Config{Service: s.service, Publisher: s.publisher, Ready: s.ready, Metrics: s.metrics.Handler(), ProbesOnly: probesOnly, BodyBytes: bodyBytes, Meta: api.Meta{
		Version: s.version, RetrySchedule: s.config.RetrySchedule, Timeout: s.config.Timeout, OperatorAccount: webhook.OperatorAccount,
		EgressIPs: pages.EgressIPs,
	}})
	if probesOnly {
		return mux
	}
	pages.Service, pages.OpenAPI = s.service, document
	handler := portal.New(pages)
	for _, path := range portal.Paths {
		mux.Handle(path, handler)
	}
	return underPrefix(pages.Prefix, mux)
}

func newWebServer(handler http.Handler, connections int) *http.Server {
	web := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		// WriteTimeout only queues a reset on HTTP/2, which a caller that reads nothing never takes.
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: 30 * time.Second},
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	newCallers(connections).watch(web)
	return web
}

func (s *Server) serve(listener net.Listener, secure *tls.Config, web *http.Server) {
	web.TLSConfig = secure
	web.RegisterOnShutdown(s.hub.Close)
	if address := reachable(listener.Addr().(*net.TCPAddr)); secure != nil {
		s.URL = "https://" + address
		go func() { s.failed <- web.ServeTLS(listener, "", "") }()
	} else {
		s.URL = "http://" + address
		go func() { s.failed <- web.Serve(listener) }()
	}
	s.onStop(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, drainTimeout/2)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			return web.Close()
		}
		return nil
	})
}

// reachable turns "every address" into one that a command can be aimed at.
func reachable(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return fmt.Sprint("127.0.0.1:", address.Port)
	}
	return address.String()
}

func nodeName(listener net.Listener) string {
	host, _ := os.Hostname() // it is only for people to read
	return fmt.Sprint(host, ":", listener.Addr().(*net.TCPAddr).Port)
}
