package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/metrics"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/tracing"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	measureDiskEvery = 10 * time.Second
	maxScrapers      = 32 // connections to --metrics-listen
)

// Watching says how metrics and traces leave the server.
type Watching struct {
	MetricsListen string `help:"An address that serves /metrics without a key. On --listen it needs an admin key." env:"DOORBELL_METRICS_LISTEN" placeholder:"HOST:PORT"`
	NoMetrics     bool   `hidden:""` // for the bench to measure their cost by
	OTLPEndpoint  string `name:"otlp-endpoint" help:"Export traces to this OTLP/HTTP collector, as in http://localhost:4318. The OTEL_* variables work too." env:"DOORBELL_OTLP_ENDPOINT" placeholder:"URL"`
}

// startMetrics returns the work that keeps the disk's figures fresh.
func (s *Server) startMetrics(ctx context.Context, charts *stats.Recorder) (func(context.Context), error) {
	s.disk.Store(&metrics.Disk{Free: -1})
	s.measureDisk(ctx)
	s.metrics = metrics.New(metrics.Node{
		Member: s.member, Sender: s.sender, Stats: charts, Sources: s.sources,
		Disk: func() metrics.Disk { return *s.disk.Load() },
	})
	if !s.config.NoMetrics {
		s.publisher.Observers = append(s.publisher.Observers, s.metrics.Publishing)
		s.dispatcher.Observers = append(s.dispatcher.Observers, s.metrics.Attempted)
	}
	return func(ctx context.Context) {
		for routine.Sleep(ctx, measureDiskEvery) == nil {
			s.measureDisk(ctx)
		}
	}, s.serveMetrics(ctx)
}

// measureDisk leaves a figure that cannot be read as it was.
func (s *Server) measureDisk(ctx context.Context) {
	disk := *s.disk.Load()
	if used, err := s.config.Size(ctx, s.store); err == nil {
		disk.Used = used
	}
	if free, err := s.FreeDisk(ctx); err == nil {
		disk.Free, disk.Floor = int64(free), int64(s.config.MinFreeDisk)
	}
	if retention, err := s.retention(ctx); err == nil {
		disk.Retention = retention
	}
	s.disk.Store(&disk)
}

func (s *Server) serveMetrics(ctx context.Context) error {
	if s.config.MetricsListen == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.MetricsListen)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.metrics.Handler())
	web := newWebServer(mux, maxScrapers)
	s.MetricsURL = "http://" + reachable(listener.Addr().(*net.TCPAddr)) + "/metrics"
	go func() { _ = web.Serve(listener) }()
	s.onStop(func(context.Context) error { return web.Close() })
	return nil
}

func (s *Server) startTracing(ctx context.Context) error {
	var url string
	if s.config.OTLPEndpoint != "" {
		collector, err := webhook.ParseURL("--otlp-endpoint", s.config.OTLPEndpoint)
		if err != nil {
			return err
		}
		if strings.Trim(collector.Path, "/") == "" {
			collector.Path, collector.RawPath = "/v1/traces", ""
		}
		url = collector.String()
	} else if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" ||
		os.Getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil
	}
	tracer, err := tracing.Start(ctx, url, s.version)
	if err != nil {
		return fmt.Errorf("exporting traces: %w", err)
	}
	s.publisher.Observers = append(s.publisher.Observers, tracer.Publishing)
	s.dispatcher.Observers = append(s.dispatcher.Observers, tracer.Attempted)
	s.onStop(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		tracer.Stop(ctx)
		return nil
	})
	return nil
}
