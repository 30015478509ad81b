package server

import (
	"container/list"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// callers bounds a web server's connections. It makes room where a limit on
// accepting would wait, since connections that say nothing would then lock out all others.
type callers struct {
	most int

	mu      sync.Mutex
	open    map[net.Conn]*list.Element // its place in quiet, if it is still there
	quiet   list.List                  // those without a call under way, longest first
	warning rate.Sometimes
}

func newCallers(most int) *callers {
	return &callers{most: most, open: map[net.Conn]*list.Element{}, warning: rate.Sometimes{Interval: time.Minute}}
}

// track is an [http.Server.ConnState].
func (c *callers) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	place, known := c.open[conn]
	if known {
		c.quiet.Remove(place)
	}
	switch {
	case state == http.StateNew, state == http.StateIdle && known:
		c.open[conn] = c.quiet.PushBack(conn)
	case state != http.StateActive:
		delete(c.open, conn)
	}
	if len(c.open) > c.most {
		c.drop(c.quiet.Remove(c.quiet.Front()).(net.Conn)) // the new one, if all others are busy
	}
}

func (c *callers) drop(conn net.Conn) {
	delete(c.open, conn)
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // a goodbye could block
	}
	_ = conn.Close()
	c.warning.Do(func() {
		slog.Warn("callers have too many connections open, so some are closed; more descriptors and memory allow more", "most", c.most)
	})
}
