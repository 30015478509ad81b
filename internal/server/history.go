package server

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// History says how long history is kept, and where it goes then.
type History struct {
	Retention webhook.Duration `help:"How long events, deliveries and attempts are kept; 0 keeps them for ever." default:"30d" env:"DOORBELL_RETENTION"`
}

// historyKeeper returns the work that one node at a time does to keep storage level.
func (s *Server) historyKeeper(context.Context) (func(context.Context), error) {
	return func(ctx context.Context) { jobs.Tidy(ctx, s.store, s.config.Retention.Std(), nil) }, nil
}
