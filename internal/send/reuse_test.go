package send

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// corked holds back what is written while it is set, so that it arrives at once.
type corked struct {
	net.Conn
	set  bool
	held []byte
}

func (c *corked) Write(p []byte) (int, error) {
	if c.held = append(c.held, p...); c.set {
		return len(p), nil
	}
	_, err := c.Conn.Write(c.held)
	c.held = nil
	return len(p), err
}

type corkedListener struct{ net.Listener }

func (l corkedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &corked{Conn: conn}, err
}

func TestASecondReplyThatTLSHasReadAheadIsNoReply(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	r := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path != "/twice" {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		t.Cleanup(func() { _ = conn.Close() })
		cork := conn.(*tls.Conn).NetConn().(*corked)
		for _, cork.set = range []bool{true, false} {
			_, _ = io.WriteString(conn, ok)
		}
	})
	r.Listener = corkedListener{r.Listener}
	s := devSender(t, Config{RootCAs: r.start(secure).roots()})
	expect(t, s.Send(t.Context(), message(t, r.URL+"/twice")), webhook.Accepted, "")
	for range 2 {
		expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Rejected, "")
	}
	r.expectCounts(t, 3, 2)
}

func TestARequestThatANewConnectionTurnsAwayIsRepeated(t *testing.T) {
	for name, turnAway := range map[string]func(*http2.Framer) error{
		"GOAWAY":         func(f *http2.Framer) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
		"REFUSED_STREAM": func(f *http2.Framer) error { return f.WriteRSTStream(1, http2.ErrCodeRefusedStream) },
	} {
		t.Run(name, func(t *testing.T) {
			var refusals atomic.Int32
			r := newReceiver(t, nil)
			r.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(server *http.Server, conn *tls.Conn, handler http.Handler) {
				if refusals.Add(-1) < 0 {
					new(http2.Server).ServeConn(conn, &http2.ServeConnOpts{BaseConfig: server, Handler: handler}) //nolint:staticcheck // nothing else serves one connection
					return
				}
				_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
				framer := http2.NewFramer(conn, conn)
				_ = framer.WriteSettings()
				for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
					if frame.Header().Type == http2.FrameHeaders {
						_ = turnAway(framer)
					}
				}
			}}
			s := devSender(t, Config{RootCAs: r.start(h2).roots()})
			refusals.Store(2*maxTries - 1)
			if got := s.Send(t.Context(), message(t, r.URL)); got.Verdict != webhook.Down {
				t.Errorf("%+v", got)
			}
			expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Accepted, "")
			r.expectCounts(t, 1, 2*maxTries)
		})
	}
}

func TestAReceiverWithOneStreamGetsEveryRequest(t *testing.T) {
	r := newReceiver(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	r.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 1}
	r.start(h2)
	for range 3 {
		s := devSender(t, Config{RootCAs: r.roots()})
		var senders sync.WaitGroup
		for range 20 {
			m := message(t, r.URL)
			senders.Go(func() {
				for range 5 {
					expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
				}
			})
		}
		senders.Wait()
	}
}

func TestConnectionsThatTheReceiverHasClosedDoNotPileUp(t *testing.T) {
	s, r := pair(t, h2, nil)
	for range 20 {
		expect(t, s.Send(t.Context(), message(t, r.URL)), webhook.Accepted, "")
		r.CloseClientConnections()
		for open := 1; open > 0; open, _ = s.Connections() {
			runtime.Gosched()
		}
	}
	if kept := s.connector.pool.idle.Len(); kept > 1 {
		t.Errorf("%d closed connections are kept", kept)
	}
}
