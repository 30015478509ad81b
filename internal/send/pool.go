package send

import (
	"container/list"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	idleTimeout = 50 * time.Second       // under the minute after which load balancers hang up
	roomTimeout = 500 * time.Millisecond // under the shortest timeout of an attempt
	roomPause   = 5 * time.Millisecond
)

var errNoRoom = errors.New("the sender has reached its limit of open connections")

// origin is what a connection can be used for. One made with an endpoint's
// certificate or CA never carries another's request.
type origin struct {
	scheme, host string
	identity     webhook.TLS
}

// pool keeps connections for reuse, and holds their number under the limit. It
// stands in for net/http's, which spends two goroutines on each connection, and
// cannot close one idle connection to make room for another.
type pool struct {
	slots    chan struct{}   // an item for each socket that is open or connecting
	lifetime context.Context // when it ends, every connection closes
	end      context.CancelFunc

	mu sync.Mutex
	// usable holds the HTTP/1.1 connections that are idle, and all on HTTP/2, the latest last.
	usable map[origin][]*conn
	idle   list.List // of *conn, longest first
	expiry *time.Timer
}

func newPool(limit int) *pool {
	p := &pool{slots: make(chan struct{}, limit), usable: map[origin][]*conn{}}
	p.lifetime, p.end = context.WithCancel(context.Background())
	p.expiry = time.AfterFunc(idleTimeout, p.expire)
	return p
}

// take returns a connection that has room for a request, or nil.
func (p *pool) take(to origin) *conn {
	for {
		c := p.reserve(to)
		if c == nil || c.isUsable() {
			return c
		}
		p.release(c, false)
	}
}

func (p *pool) reserve(to origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range slices.Backward(p.usable[to]) {
		if c.shared == nil {
			p.forget(c)
		} else if c.requests > 0 && !c.hasRoom() {
			continue
		}
		p.leaveIdle(c)
		c.requests++
		return c
	}
	return nil
}

// add takes in a new connection, which has its first request.
func (p *pool) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.requests = 1; c.shared != nil {
		p.usable[c.to] = append(p.usable[c.to], c)
	}
}

// release follows each request. A connection that is not sound closes, unless others are on it.
func (p *pool) release(c *conn, sound bool) {
	p.mu.Lock()
	c.requests--
	unused := c.requests == 0
	if unused && sound {
		if c.idleSince, c.place = time.Now(), p.idle.PushBack(c); c.shared == nil {
			p.usable[c.to] = append(p.usable[c.to], c)
		}
	} else if unused && c.shared != nil {
		p.forget(c)
	}
	p.mu.Unlock()
	if unused && !sound {
		c.abort()
	}
}

func (p *pool) leaveIdle(c *conn) {
	if c.place != nil {
		p.idle.Remove(c.place)
		c.place = nil
	}
}

func (p *pool) forget(c *conn) {
	others := p.usable[c.to]
	at := len(others) - 1
	if others[at] != c {
		at = slices.Index(others, c)
	}
	if p.usable[c.to] = slices.Delete(others, at, at+1); len(others) == 1 {
		delete(p.usable, c.to)
	}
}

// closeOldest closes the connection that has been idle longest, if that is at least age.
func (p *pool) closeOldest(age time.Duration) (closed bool) {
	p.mu.Lock()
	var c *conn
	if oldest := p.idle.Front(); oldest != nil && time.Since(oldest.Value.(*conn).idleSince) >= age {
		c = oldest.Value.(*conn)
		p.leaveIdle(c)
		p.forget(c)
	}
	p.mu.Unlock()
	if c != nil {
		c.abort()
	}
	return c != nil
}

func (p *pool) expire() {
	for p.closeOldest(idleTimeout) {
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lifetime.Err() == nil {
		p.expiry.Reset(idleTimeout / 10)
	}
}

// takeSlot waits briefly for room, which it makes by closing idle connections.
func (p *pool) takeSlot(ctx context.Context) error {
	for giveUp := time.Now().Add(roomTimeout); time.Now().Before(giveUp); {
		if p.lifetime.Err() != nil { // a select would as soon take a free slot
			return net.ErrClosed
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case p.slots <- struct{}{}:
			return nil
		default:
		}
		if !p.closeOldest(0) {
			time.Sleep(roomPause)
		}
	}
	return errNoRoom
}

func (p *pool) close() {
	p.end()
	for p.closeOldest(0) {
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry.Stop()
}
