package server

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/notify"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// crew is work that runs side by side until its context ends.
type crew []func(context.Context)

func (c *crew) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, work := range *c {
		running.Go(func() { work(ctx) })
	}
	running.Wait()
}

// startWorkers starts all that runs behind the API. name is this node's, for people.
func (s *Server) startWorkers(ctx context.Context, name string, budget budget, defaults webhook.Settings) error {
	types, err := catalog.Load(ctx, s.store)
	if err != nil {
		return err
	}
	s.publisher = publish.New(s.store, types)
	s.dispatcher, err = dispatch.New(ctx, lane.Config{
		Ladder: s.config.RetrySchedule, DisableAfter: s.config.DisableAfter.Std(),
		Connections: budget.requests, Bytes: budget.bytes, Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}, s.store, s.sender)
	if err != nil {
		return err
	}
	var onLeader crew
	s.member = cluster.New(cluster.Config{Store: s.store, Dispatcher: s.dispatcher, Name: name, Version: s.version, Roles: s.config.Roles, Lead: onLeader.run})
	charts, runner := stats.New(s.store, s.member.Open), jobs.New(s.store)
	s.service = manage.New(manage.Config{
		Store: s.store, Sender: s.sender, Cluster: s.member, Sources: s.sources, Defaults: defaults, MaxEndpoints: s.config.MaxEndpoints,
		Catalog: types, Hub: &s.hub, Stats: charts, RequireHandshake: s.config.RequireHandshake, PublicURL: s.config.PublicURL, PageBytes: budget.pages,
	})
	if s.archive, err = s.checkedArchive(ctx); err != nil {
		return err
	}
	if onLeader, err = s.leadersWork(runner); err != nil {
		return err
	}
	watchDisk, err := s.diskWatcher()
	if err != nil {
		return err
	}
	measureDisk, err := s.startMetrics(ctx, charts)
	if err != nil {
		return err
	}
	if err := s.startTracing(ctx); err != nil {
		return err
	}
	if s.config.RequireHandshake {
		if err := s.service.RequireConsent(ctx); err != nil {
			return err
		}
	}
	s.store.Listen(func(changes *store.Changes) {
		s.dispatcher.Apply(changes)
		if charts.Apply(changes); !s.config.NoMetrics {
			s.metrics.Apply(changes)
		}
		types.Hear(changes)
		if s.hub.Apply(changes); changes.JobStarted || changes.Uncertain {
			runner.Wake()
		}
	})
	s.dispatcher.Start()

	var workers sync.WaitGroup
	working, stopWorkers := context.WithCancel(context.WithoutCancel(ctx))
	workers.Go(func() { (&crew{s.store.KeepUp, charts.Run, types.KeepFresh, watchDisk, measureDisk}).run(working) })
	s.onStop(func(ctx context.Context) error {
		s.member.Drain()
		s.dispatcher.Stop(ctx)
		stopWorkers()
		s.member.Stop()
		workers.Wait()
		return nil
	})
	if !s.member.Sends() && !s.store.Shareable() {
		slog.Warn("nothing will be sent: --roles leaves out sender, and no other node can share SQLite")
	}
	if err := s.member.Join(ctx); err != nil || !s.member.Sends() {
		return err
	}
	// The settings of a start that failed, or of a node that never leads, must not pass for the installation's.
	return s.recordPolicy(ctx)
}

// leadersWork returns what one node does for all.
func (s *Server) leadersWork(runner *jobs.Runner) (_ crew, err error) {
	notifier := &notify.Notifier{Store: s.store, Publisher: s.publisher}
	work := crew{runner.Run, notifier.Run}
	if s.member.Sends() {
		work = append(work, s.keepHistory, s.service.KeepAsking)
	}
	if s.config.SMTPURL == "" {
		return work, nil
	}
	notifier.Mailer, err = notify.NewMailer(s.store, s.config.SMTPURL, s.config.SMTPFrom)
	return append(work, notifier.Mailer.Run), err
}
