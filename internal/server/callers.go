package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// lingering is longer than a caller needs to begin a call, and than most calls take.
const lingering = time.Second

// callers bounds a web server's connections. It makes room where a limit on
// accepting would wait, since connections that stall would then lock out all others.
type callers struct {
	most int

	mu          sync.Mutex
	open        map[net.Conn]*list.Element
	quiet, busy list.List // of caller, without and with a call under way, longest first
	warning     rate.Sometimes
}

type caller struct {
	conn  net.Conn
	in    *list.List
	since time.Time
}

func newCallers(most int) *callers {
	return &callers{most: most, open: map[net.Conn]*list.Element{}, warning: rate.Sometimes{Interval: time.Minute}}
}

type connKey struct{}

// watch makes web keep to the bound.
func (c *callers) watch(web *http.Server) {
	web.ConnState = c.track
	web.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	handler := web.Handler
	web.Handler = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// Calls that overlap on HTTP/2 change no state, and would pass for one that has stalled.
		if request.ProtoMajor == 2 {
			c.track(request.Context().Value(connKey{}).(net.Conn), http.StateActive)
		}
		handler.ServeHTTP(w, request)
	})
}

func (c *callers) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch known := c.forget(conn); {
	case state == http.StateNew, state == http.StateIdle && known:
		c.open[conn] = c.quiet.PushBack(caller{conn, &c.quiet, time.Now()})
	case state == http.StateActive && known:
		c.open[conn] = c.busy.PushBack(caller{conn, &c.busy, time.Now()})
	}
	if len(c.open) <= c.most {
		return
	}
	from := &c.quiet // which holds the new one, if no other
	if !lingers(from) && lingers(&c.busy) {
		from = &c.busy
	}
	c.drop(from.Front().Value.(caller).conn)
}

func lingers(in *list.List) bool {
	return in.Len() > 0 && time.Since(in.Front().Value.(caller).since) >= lingering
}

func (c *callers) forget(conn net.Conn) (known bool) {
	place, known := c.open[conn]
	if known {
		place.Value.(caller).in.Remove(place)
		delete(c.open, conn)
	}
	return known
}

func (c *callers) drop(conn net.Conn) {
	c.forget(conn)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // a goodbye could block
	}
	_ = conn.Close()
	c.warning.Do(func() {
		slog.Warn("callers have too many connections open, so some are closed; more descriptors and memory allow more", "most", c.most)
	})
}
