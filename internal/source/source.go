// Package source takes events from where producers leave them: an outbox table, or Kafka.
//
// Each source gives every event an idempotency key that names its row or record,
// and lets go of that only after our commit. So reading one twice is harmless,
// and one that is read in order by two nodes at once still keeps its order.
package source

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// batchEvents fits one commit. More would bring deliveries faster than they go out promptly, which costs more for each.
	batchEvents = 250
	batchBytes  = 8 << 20
	retryPause  = 500 * time.Millisecond
	// patience is how long the other side may take to answer.
	patience = 15 * time.Second
)

// Source is safe for concurrent use.
type Source interface {
	// Run publishes until ctx ends, through any failure.
	Run(ctx context.Context, publisher *publish.Publisher)
	Status() Status
}

// Status is how a source is doing on this node.
type Status struct {
	Name string
	// Err is why it is not getting on, if it is not.
	Err error
	// Lag is how long the oldest event in hand has been at the source.
	Lag time.Duration
	// Behind is what is yet to be read: bytes of the database's log, or records. Polling does not know.
	Behind              int64
	Published, Rejected int64
}

// progress is what all sources keep track of.
type progress struct {
	mu     sync.Mutex
	status Status
	oldest time.Time // zero with nothing in hand
}

// Status implements [Source].
func (p *progress) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status.Lag = 0; !p.oldest.IsZero() {
		p.status.Lag = max(time.Since(p.oldest), 0)
	}
	return p.status
}

func (p *progress) holding(oldest time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.oldest = oldest
}

func (p *progress) setBehind(behind int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Behind = behind
}

// report logs the start and the end of trouble.
func (p *progress) report(ctx context.Context, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case ctx.Err() != nil:
	case err != nil && p.status.Err == nil:
		slog.Error("cannot take events from a source, and will keep trying", "source", p.status.Name, "error", err)
	case err == nil && p.status.Err != nil:
		slog.Info("a source works again", "source", p.status.Name)
	}
	p.status.Err = err
}

// publish returns an error if any request must be tried again. Those that are rejected never will pass.
func (p *progress) publish(ctx context.Context, publisher *publish.Publisher, requests []*publish.Request) (retry error) {
	publisher.Publish(ctx, requests...)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range requests {
		switch {
		case rejected(r):
			p.status.Rejected++
		case r.Err != nil:
			retry = r.Err
		case !r.Receipt.Repeated:
			p.status.Published++
		}
	}
	return retry
}

// rejected reports whether the fault is the event's.
func rejected(r *publish.Request) bool {
	refusal, ok := errors.AsType[*webhook.Error](r.Err)
	return ok && refusal.Code.Status() < http.StatusInternalServerError
}
