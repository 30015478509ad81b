package cluster

import (
	"context"
	"sync"
	"time"
)

// leader runs the work that one node does for all, for as long as this node has shard 0.
type leader struct {
	work func(context.Context)

	mu      sync.Mutex
	cancel  context.CancelFunc // nil unless the work runs or is ending
	lapse   *time.Timer
	retired bool
	running sync.WaitGroup
}

// keep starts or stops the work. It stops by itself at until, unless that is zero.
func (l *leader) keep(leads bool, until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapse != nil {
		l.lapse.Stop()
	}
	if !leads || l.retired {
		if l.cancel != nil {
			l.cancel()
		}
		return
	}
	if l.cancel == nil {
		ctx, cancel := context.WithCancel(context.Background())
		l.cancel = cancel
		l.running.Go(func() {
			l.work(ctx)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.cancel = nil
		})
	}
	if !until.IsZero() {
		l.lapse = time.AfterFunc(time.Until(until), l.cancel)
	}
}

func (l *leader) atWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cancel != nil
}

// retire stops the work for good.
func (l *leader) retire() {
	l.mu.Lock()
	l.retired = true
	l.mu.Unlock()
	l.keep(false, time.Time{})
}

func (l *leader) wait() { l.running.Wait() }
