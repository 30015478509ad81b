package send

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	// marker stands for a secret, or for the receiver's bytes. No reason may hold it.
	marker = "MARKER"
)

var (
	dev      = egress.Guard{Dev: true}
	loopback = netip.MustParseAddr("127.0.0.1")
)

// names is a stub resolver.
type names map[string][]netip.Addr

func (n names) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if addrs, ok := n[host]; ok {
		return addrs, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

// startSender returns a sender that never asks the system's resolver.
func startSender(t testing.TB, config Config, connect egress.ConnectFunc) *Sender {
	if config.Resolver == nil {
		config.Resolver = names{}
	}
	s := newSender(config, connect)
	t.Cleanup(s.Close)
	return s
}

func devSender(t testing.TB, config Config) *Sender {
	config.Guard = dev
	return startSender(t, config, egress.ConnectTCP)
}

func message(t testing.TB, url string) Message {
	t.Helper()
	target, err := webhook.ParseURL("url", url)
	if err != nil {
		t.Fatal(err)
	}
	return Message{
		Endpoint: &webhook.Endpoint{Target: target, Secrets: []webhook.Secret{{Text: testSecret}}},
		Event: &webhook.Event{
			ID:      webhook.ID{Stamp: webhook.StampAt(time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC)), Account: 9},
			Account: "acct_9",
			Type:    "order.paid",
			Data:    []byte(`{}`),
		},
		Sequence: 42,
		At:       time.Now(),
	}
}

// marked returns a message with the marker in every secret part of its URL.
func marked(t testing.TB, origin string) Message {
	return message(t, strings.Replace(origin, "://", "://"+marker+":"+marker+"@", 1)+"/"+marker+"?"+marker)
}

// expect checks a result's verdict, and that its reason holds the given words, or is empty.
func expect(t testing.TB, got webhook.Result, verdict webhook.Verdict, reason string) {
	t.Helper()
	if got.Verdict != verdict || !strings.Contains(got.Error, reason) || reason == "" && got.Error != "" {
		t.Errorf("got verdict %d, status %d, %q; want verdict %d, %q", got.Verdict, got.Status, got.Error, verdict, reason)
	}
	if strings.Contains(got.Error, marker) || strings.Contains(got.Error, "\x00") || !utf8.ValidString(got.Error) {
		t.Errorf("the reason is not fit to show: %q", got.Error)
	}
}

type protocol string

const (
	plain  protocol = "plain"
	secure protocol = "TLS"
	h2     protocol = "h2"
)

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	for _, p := range []protocol{plain, secure, h2} {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// receiver is a server on loopback that counts what reaches it.
type receiver struct {
	*httptest.Server
	requests, connections atomic.Int32
}

// newReceiver returns a receiver that has yet to start. A nil handler answers 200.
func newReceiver(t testing.TB, handler http.HandlerFunc) *receiver {
	r := &receiver{}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.requests.Add(1)
		if handler != nil {
			handler(w, req)
		}
	}))
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.connections.Add(1)
		}
	}
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) start(p protocol) *receiver {
	if r.EnableHTTP2 = p == h2; p == plain {
		r.Start()
	} else {
		r.StartTLS()
	}
	return r
}

func (r *receiver) roots() *x509.CertPool {
	roots := x509.NewCertPool()
	if cert := r.Certificate(); cert != nil {
		roots.AddCert(cert)
	}
	return roots
}

func (r *receiver) expectCounts(t *testing.T, requests, connections int32) {
	t.Helper()
	if got, over := r.requests.Load(), r.connections.Load(); got != requests || over != connections {
		t.Errorf("got %d requests over %d connections, want %d over %d", got, over, requests, connections)
	}
}

// pair starts a receiver and a sender that trusts it.
func pair(t testing.TB, p protocol, handler http.HandlerFunc) (*Sender, *receiver) {
	r := newReceiver(t, handler).start(p)
	return devSender(t, Config{RootCAs: r.roots()}), r
}

// hang answers nothing until the sender gives up.
func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// raw answers an HTTP/1.1 request with exactly these bytes, or with a reset if there are none.
func raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, _ := http.NewResponseController(w).Hijack()
		if reply == "" {
			_ = conn.(*net.TCPConn).SetLinger(0)
		}
		_, _ = io.WriteString(conn, reply)
		_ = conn.Close()
	}
}

// tap counts a connection's writes, and can drop or fail them.
type tap struct {
	net.Conn
	writes   atomic.Int32
	mute     atomic.Bool
	failFrom atomic.Int32 // the number of the first write to fail with err, if not zero
	err      error
}

func (c *tap) Write(p []byte) (int, error) {
	n := c.writes.Add(1)
	switch {
	case c.mute.Load():
		return len(p), nil
	case n >= cmp.Or(c.failFrom.Load(), n+1):
		return 0, c.err
	}
	return c.Conn.Write(p)
}

// tapped wraps connect, and hands the test each connection that it opens.
func tapped(connect egress.ConnectFunc) (egress.ConnectFunc, <-chan *tap) {
	taps := make(chan *tap, 10)
	return func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		conn, err := connect(ctx, to)
		if err != nil {
			return nil, err
		}
		c := &tap{Conn: conn}
		taps <- c
		return c, nil
	}, taps
}
