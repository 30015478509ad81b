package send

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestDeadIPv6AndLiveIPv4(t *testing.T) {
	r := newReceiver(t, nil).start(plain)
	config := Config{Guard: dev, Resolver: names{"a.test": {netip.IPv6Loopback(), loopback}}}
	s := startSender(t, config, func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		if to.Addr().Is6() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return egress.ConnectTCP(ctx, to)
	})
	expect(t, s.Send(t.Context(), message(t, strings.Replace(r.URL, "127.0.0.1", "a.test", 1))), webhook.Accepted, "")
}

func TestProxyVariablesAreIgnored(t *testing.T) {
	proxy := newReceiver(t, nil).start(plain)
	t.Setenv("HTTP_PROXY", proxy.URL)
	r := newReceiver(t, nil).start(plain)
	s := devSender(t, Config{Resolver: names{"a.test": {loopback}}})
	expect(t, s.Send(t.Context(), message(t, strings.Replace(r.URL, "127.0.0.1", "a.test", 1))), webhook.Accepted, "")
	proxy.expectCounts(t, 0, 0)
}

func TestAfterAGoodbyeTheNextAttemptResumesTLS(t *testing.T) {
	for _, p := range []protocol{secure, h2} {
		var resumed atomic.Bool
		s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
			resumed.Store(r.TLS.DidResume)
			w.Header().Set("Connection", "close") // on HTTP/2, a GOAWAY
		})
		for range 20 {
			expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Accepted, "")
		}
		if n := r.requests.Load(); n != 20 || !resumed.Load() {
			t.Errorf("%s: %d requests, want 20; resumed: %t", p, n, resumed.Load())
		}
	}
}

// muted returns a sender whose one HTTP/2 connection to the receiver has gone mute.
func muted(t *testing.T) (*Sender, *receiver) {
	r := newReceiver(t, nil).start(h2)
	connect, taps := tapped(egress.ConnectTCP)
	s := startSender(t, Config{Guard: dev, RootCAs: r.roots()}, connect)
	s.connector.http2.HTTP2.SendPingTimeout, s.connector.http2.HTTP2.PingTimeout = time.Second, time.Second
	expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Accepted, "")
	(<-taps).mute.Store(true)
	return s, r
}

func TestAMuteHTTP2ConnectionIsDropped(t *testing.T) {
	t.Parallel()
	for reason, timeout := range map[string]time.Duration{"no reply within": 50 * time.Millisecond, "stopped answering": time.Minute} {
		s, r := muted(t)
		m := marked(t, r.URL)
		m.Endpoint.Timeout = webhook.Duration(timeout)
		expect(t, s.Send(t.Context(), m), webhook.Down, reason)
		expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Accepted, "")
		r.expectCounts(t, 2, 2)
	}
}

// gate holds requests until it opens.
type gate struct{ arrived, open chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 100), make(chan struct{})} }

func (g gate) hold(http.ResponseWriter, *http.Request) {
	g.arrived <- struct{}{}
	<-g.open
}

// fill returns once n requests are held. The function that it returns lets them succeed.
func (g gate) fill(t *testing.T, s *Sender, url string, n int) (release func()) {
	var senders sync.WaitGroup
	for range n {
		senders.Go(func() { expect(t, s.Send(t.Context(), message(t, url)), webhook.Accepted, "") })
		<-g.arrived
	}
	return func() {
		close(g.open)
		senders.Wait()
	}
}

func TestATimeoutSparesOthersOnTheConnection(t *testing.T) {
	g := newGate()
	s, r := pair(t, h2, g.hold)
	release := g.fill(t, s, r.URL, 1)
	m := message(t, r.URL)
	m.Endpoint.Timeout = webhook.Duration(200 * time.Millisecond)
	expect(t, s.Send(t.Context(), m), webhook.Down, "no reply within")
	release()
	r.expectCounts(t, 2, 1)
}

func TestADroppedRequestIsRepeatedAtMostOnce(t *testing.T) {
	g := newGate()
	s, r := pair(t, plain, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			raw("")(w, r)
		} else {
			g.hold(w, r)
		}
	})
	g.fill(t, s, r.URL, 5)() // five idle connections invite five repeats
	expect(t, s.Send(t.Context(), message(t, r.URL+"/drop")), webhook.Down, "was reset")
	r.expectCounts(t, 5+2, 5+1)
}

func TestAStaleConnectionCostsNoAttempt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		// The close shows at the request's first write, or part way through its body.
		for _, goodWrites := range []int32{0, 1} {
			r := newReceiver(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }).start(p)
			connect, taps := tapped(egress.ConnectTCP)
			s := startSender(t, Config{Guard: dev, RootCAs: r.roots()}, connect)
			m := message(t, r.URL)
			expect(t, s.Send(t.Context(), m), webhook.Accepted, "")

			stale := <-taps
			stale.err = syscall.EPIPE
			stale.failFrom.Store(stale.writes.Load() + goodWrites + 1)
			m.Event.Data = bytes.Repeat([]byte("1"), 200<<10)
			expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
			if len(taps) != 1 {
				t.Errorf("%d new connections, want 1", len(taps))
			}
		}
	})
}

func TestAtTheLimitIdleConnectionsMakeRoom(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		g := newGate()
		busy, other := newReceiver(t, g.hold).start(p), newReceiver(t, nil).start(p)
		s := devSender(t, Config{RootCAs: busy.roots(), MaxConnections: 1})
		release := g.fill(t, s, busy.URL, 1)
		expect(t, s.Send(t.Context(), marked(t, other.URL)), webhook.OurFault, "limit of open connections")
		release()
		expect(t, s.Send(t.Context(), message(t, other.URL)), webhook.Accepted, "")
		other.expectCounts(t, 1, 1)
	})
}

// counted keeps a count of open connections.
type counted struct {
	net.Conn
	closed func()
}

func (c counted) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestOpenConnectionsNeverPassTheLimit(t *testing.T) {
	const limit = 4
	var open atomic.Int32
	s := startSender(t, Config{Guard: dev, MaxConnections: limit}, func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		conn, err := egress.ConnectTCP(ctx, to)
		if err != nil {
			return nil, err
		}
		if n := open.Add(1); n > limit {
			t.Errorf("%d connections are open", n)
		}
		return counted{conn, sync.OnceFunc(func() { open.Add(-1) })}, nil
	})
	var senders sync.WaitGroup
	for range 3 * limit {
		m := message(t, newReceiver(t, nil).start(plain).URL)
		senders.Go(func() {
			for range 10 {
				expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
			}
		})
	}
	senders.Wait()
}

func TestMakingRoomLosesNoReply(t *testing.T) {
	s, r := pair(t, plain, nil)
	ctx, stop := context.WithCancel(t.Context())
	var sweeper, senders sync.WaitGroup
	sweeper.Go(func() {
		for ctx.Err() == nil {
			s.connector.pool.closeOldest(0)
			runtime.Gosched()
		}
	})
	for range 8 {
		m := message(t, r.URL)
		senders.Go(func() {
			for range 300 {
				expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
			}
		})
	}
	senders.Wait()
	stop()
	sweeper.Wait()
}

func TestWhatComesOnAnIdleConnectionIsNoReply(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	s, m := devSender(t, Config{}), message(t, "http://"+listener.Addr().String())
	// exchange answers one request, which must come on a new connection.
	exchange := func(status string) net.Conn {
		result := make(chan webhook.Result)
		go func() { result <- s.Send(t.Context(), m) }()
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_, _ = conn.Read(make([]byte, 4096))
		_, _ = io.WriteString(conn, "HTTP/1.1 "+status+" X\r\nContent-Length: 0\r\n\r\n")
		if got := <-result; fmt.Sprint(got.Status) != status {
			t.Fatalf("%+v, want %s", got, status)
		}
		return conn
	}
	_, _ = io.WriteString(exchange("204"), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	exchange("500")
}

func TestAReplyBeforeALongBodyIsReadCounts(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		s, r := pair(t, p, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
		m := message(t, r.URL)
		m.Event.Data = bytes.Repeat([]byte("1"), 1<<20)
		for range 3 {
			if got := s.Send(t.Context(), m); got.Status != http.StatusRequestEntityTooLarge {
				t.Errorf("%+v", got)
			}
		}
	})
}
