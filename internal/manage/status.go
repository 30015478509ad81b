package manage

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/store"
)

// Status is the state of the whole installation.
type Status struct {
	Nodes   []store.Node
	Sources []source.Status // of this node
	Paused  bool
	Backlog int64
}

// Status is for the operator. Without a server in this process, it is read from the database alone.
func (s *Session) Status(ctx context.Context) (status Status, err error) {
	if status.Paused, err = s.Paused(ctx); err != nil {
		return status, err
	}
	for _, src := range s.service.Sources {
		status.Sources = append(status.Sources, src.Status())
	}
	if s.service.Cluster != nil {
		status.Backlog = s.service.Stats.Sample().Waiting
		status.Nodes, err = s.service.Cluster.Nodes(ctx)
		return status, err
	}
	backlogs, err := s.store.Backlogs(ctx)
	for _, b := range backlogs {
		status.Backlog += b.Waiting
	}
	if err == nil {
		status.Nodes, err = s.store.Nodes(ctx)
	}
	return status, err
}

// spread holds a call's answer until its change has had time to reach every other node.
func (s *Service) spread(ctx context.Context, takes time.Duration) {
	if s.Store.HasPeers() {
		routine.Pause(ctx, takes)
	}
}

// forgetKeys follows a revocation. Other nodes trust what they have read for a moment longer.
func (s *Service) forgetKeys(ctx context.Context) {
	s.keys.distrust()
	s.spread(ctx, keyTrust)
}
