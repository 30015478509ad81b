// Package server wires Doorbell's parts together, and starts and stops them in order.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/feed"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/metrics"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// After its delay, a stop takes at most the sum, which is inside the 30 s that supervisors commonly allow.
const (
	drainTimeout = 20 * time.Second
	flushTimeout = 8 * time.Second
)

// Server is a running Doorbell.
type Server struct {
	// URL is where its API is, and MetricsURL where --metrics-listen serves.
	URL, MetricsURL string

	config  Config
	version string
	failed  chan error
	stops   []func(context.Context) error // run last to first

	store      *store.Store
	sender     *send.Sender
	dispatcher *dispatch.Dispatcher
	member     *cluster.Member
	publisher  *publish.Publisher
	sources    []source.Source
	archive    *archive.Archive // nil without --archive
	service    *manage.Service
	hub        feed.Hub
	metrics    *metrics.Metrics
	disk       atomic.Pointer[metrics.Disk]
	leaving    atomic.Bool
	// started is closed once a start has succeeded.
	started chan struct{}
}

// Start returns once the server takes requests.
func Start(ctx context.Context, config Config, version string) (*Server, error) {
	config.APIKey = strings.TrimSpace(config.APIKey)
	s := &Server{config: config, version: version, failed: make(chan error, 1), started: make(chan struct{})}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	close(s.started)
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	if err := s.config.check(); err != nil {
		return err
	}
	defaults, err := manage.ParseDefaults(s.config.EndpointDefaults)
	if err != nil {
		return fmt.Errorf("--endpoint-defaults: %w", err)
	}
	secure, err := s.config.tlsConfig()
	if err != nil {
		return err
	}
	budget := machineBudget()
	if err := s.makeSender(budget); err != nil {
		return err
	}
	pages, err := s.config.pages()
	if err != nil {
		return err
	}
	if s.sources, err = s.config.openSources(ctx); err != nil {
		return err
	}
	if err := s.openStore(ctx); err != nil {
		return err
	}
	// Nothing is sent by a server that cannot listen.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if err := s.startWorkers(ctx, nodeName(listener), budget, defaults); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.startSources(ctx)
	s.serve(listener, secure, newWebServer(s.handler(pages, budget.bodies), budget.callers))
	return nil
}

func (s *Server) onStop(stop func(context.Context) error) { s.stops = append(s.stops, stop) }

func (s *Server) makeSender(budget budget) error {
	config, err := s.config.sending()
	if err != nil {
		return err
	}
	config.MaxConnections, config.UserAgent = budget.sockets, "Doorbell/"+s.version
	s.sender = send.New(config)
	s.onStop(func(context.Context) error {
		s.sender.Close()
		return nil
	})
	return nil
}

func (s *Server) openStore(ctx context.Context) error {
	unlock, err := s.config.lock()
	if err != nil {
		return err
	}
	s.onStop(func(context.Context) error { return unlock() })
	config := store.Config{Ladder: s.config.RetrySchedule}
	if previous := s.config.PreviousEncryptionKey; previous != "" {
		if config.PreviousKey, err = parseKey("--previous-encryption-key", previous); err != nil {
			return err
		}
	}
	if s.store, err = s.config.open(ctx, config); err != nil {
		return err
	}
	s.onStop(func(context.Context) error {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		return s.store.Close(ctx)
	})
	if s.config.Paused {
		if err := s.store.SetPaused(ctx, true); err != nil {
			return err
		}
	}
	return s.config.setFirstKey(ctx, s.store)
}

func (s *Server) ready(ctx context.Context) error {
	if s.leaving.Load() {
		return webhook.Refuse(webhook.CodeUnavailable, "", "the server is about to stop")
	}
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	if err := cmp.Or(s.dispatcher.Check(ctx), s.member.Check()); err != nil {
		return webhook.Refuse(webhook.CodeUnavailable, "", "%v", err)
	}
	return nil
}

// Wait serves until ctx ends or the listener fails, and then stops.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		s.leaving.Store(true)
		time.Sleep(s.config.ShutdownDelay.Std())
		return s.Stop()
	case err := <-s.failed:
		return errors.Join(err, s.Stop())
	}
}

// Stop stops taking requests, lets open deliveries finish, and stores their outcomes.
func (s *Server) Stop() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop(ctx))
	}
	s.stops = nil
	return err
}
