// Package server wires Doorbell's parts together, and starts and stops them in order.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/feed"
	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/notify"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// A stop takes at most the sum, which is inside the 30 s that supervisors commonly allow.
const (
	drainTimeout = 20 * time.Second
	flushTimeout = 8 * time.Second
)

// Server is a running Doorbell.
type Server struct {
	// URL is where its API is.
	URL string

	config  Config
	version string
	failed  chan error
	stops   []func(context.Context) error // run last to first

	store      *store.Store
	sender     *send.Sender
	dispatcher *dispatch.Dispatcher
	publisher  *publish.Publisher
	service    *manage.Service
	hub        feed.Hub
}

// Start returns once the server takes requests.
func Start(ctx context.Context, config Config, version string) (*Server, error) {
	config.APIKey = strings.TrimSpace(config.APIKey)
	s := &Server{config: config, version: version, failed: make(chan error, 1)}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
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
	if err := s.openStore(ctx); err != nil {
		return err
	}
	// Nothing is sent by a server that cannot listen.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if err := s.startWorkers(ctx, budget, defaults); err != nil {
		return errors.Join(err, listener.Close())
	}
	s.serve(listener, secure)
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

func (s *Server) startWorkers(ctx context.Context, budget budget, defaults webhook.Settings) (err error) {
	types, err := catalog.Load(ctx, s.store)
	if err != nil {
		return err
	}
	s.publisher = publish.New(s.store, types)
	notifier := &notify.Notifier{Store: s.store, Publisher: s.publisher}
	if s.config.SMTPURL != "" {
		if notifier.Mailer, err = notify.NewMailer(s.store, s.config.SMTPURL, s.config.SMTPFrom); err != nil {
			return err
		}
	}
	s.dispatcher, err = dispatch.New(ctx, lane.Config{
		Ladder: s.config.RetrySchedule, DisableAfter: s.config.DisableAfter.Std(),
		Connections: budget.requests, Bytes: budget.bytes, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}, s.store, s.sender)
	if err != nil {
		return err
	}
	s.service = manage.New(manage.Config{
		Store: s.store, Sender: s.sender, Dispatcher: s.dispatcher, Defaults: defaults, MaxEndpoints: s.config.MaxEndpoints,
		Catalog: types, Hub: &s.hub, RequireHandshake: s.config.RequireHandshake, PublicURL: s.config.PublicURL,
	})
	if s.config.RequireHandshake {
		if err := s.service.RequireConsent(ctx); err != nil {
			return err
		}
	}
	runner := jobs.New(s.store)
	s.store.Listen(func(changes *store.Changes) {
		s.dispatcher.Apply(changes)
		if s.hub.Apply(changes); changes.JobStarted {
			runner.Wake()
		}
	})
	s.dispatcher.Start()

	var workers sync.WaitGroup
	working, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	workers.Go(func() { runner.Run(working) })
	workers.Go(func() { notifier.Run(working) })
	workers.Go(func() { s.service.KeepAsking(working) })
	if notifier.Mailer != nil {
		workers.Go(func() { notifier.Mailer.Run(working) })
	}
	s.onStop(func(ctx context.Context) error {
		stopWorkers()
		s.dispatcher.Stop(ctx)
		workers.Wait()
		return nil
	})
	return nil
}

func (s *Server) serve(listener net.Listener, secure *tls.Config) {
	web := &http.Server{
		Handler: api.New(api.Config{Service: s.service, Publisher: s.publisher, Ready: s.ready, Meta: api.Meta{
			Version: s.version, RetrySchedule: s.config.RetrySchedule, Timeout: s.config.Timeout, OperatorAccount: webhook.OperatorAccount,
			EgressIPs: strings.Fields(strings.Join(s.config.EgressIPs, " ")),
		}}),
		TLSConfig:         secure,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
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

func (s *Server) ready(ctx context.Context) error {
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	if err := s.dispatcher.Check(ctx); err != nil {
		return webhook.Refuse(webhook.CodeUnavailable, "", "%v", err)
	}
	return nil
}

// Wait serves until ctx ends or the listener fails, and then stops.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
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
