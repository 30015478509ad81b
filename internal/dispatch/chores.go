package dispatch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const (
	choreWorkers = 4
	chorePause   = time.Second
)

// chores runs database work for the lanes, a few at a time, each until it
// succeeds. A lane has at most one of each kind waiting.
type chores struct {
	ctx     context.Context
	workers *sync.WaitGroup

	mu      sync.Mutex
	waiting []func(context.Context) error
	running int
}

func (c *chores) add(chore func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, chore)
	if c.running < choreWorkers && c.ctx.Err() == nil {
		c.running++
		c.workers.Go(c.work)
	}
}

func (c *chores) work() {
	for chore := c.next(); chore != nil; chore = c.next() {
		err := chore(c.ctx)
		if err == nil || c.ctx.Err() != nil {
			continue
		}
		slog.Warn("a lane cannot reach the database, and will try again", "error", err)
		if routine.Sleep(c.ctx, chorePause) == nil {
			c.add(chore)
		}
	}
}

func (c *chores) next() (chore func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 || c.ctx.Err() != nil {
		c.running--
		return nil
	}
	chore, c.waiting[0], c.waiting = c.waiting[0], nil, c.waiting[1:]
	return chore
}
