// Package server wires Doorbell's parts together, and starts and stops them in order.
package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/feed"
	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/notify"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/stats"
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
	pages, err := s.config.pages()
	if err != nil {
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
	s.serve(listener, secure, s.handler(pages))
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
	charts := stats.New(s.store, s.dispatcher.Open)
	s.service = manage.New(manage.Config{
		Store: s.store, Sender: s.sender, Dispatcher: s.dispatcher, Defaults: defaults, MaxEndpoints: s.config.MaxEndpoints,
		Catalog: types, Hub: &s.hub, Stats: charts, RequireHandshake: s.config.RequireHandshake, PublicURL: s.config.PublicURL,
	})
	if s.config.RequireHandshake {
		if err := s.service.RequireConsent(ctx); err != nil {
			return err
		}
	}
	tidy, err := s.historyKeeper(ctx)
	if err != nil {
		return err
	}
	watchDisk, err := s.diskWatcher()
	if err != nil {
		return err
	}
	runner := jobs.New(s.store)
	s.store.Listen(func(changes *store.Changes) {
		s.dispatcher.Apply(changes)
		charts.Apply(changes)
		if s.hub.Apply(changes); changes.JobStarted {
			runner.Wake()
		}
	})
	s.dispatcher.Start()

	var workers sync.WaitGroup
	working, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	workers.Go(func() { runner.Run(working) })
	workers.Go(func() { tidy(working) })
	workers.Go(func() { watchDisk(working) })
	workers.Go(func() { charts.Run(working) })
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
