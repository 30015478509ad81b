package send

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestUnknownNameAndRefusedPort(t *testing.T) {
	s, r := pair(t, plain, nil)
	r.Close()
	expect(t, s.Send(t.Context(), marked(t, r.URL)), webhook.Down, "connection was refused")
	expect(t, s.Send(t.Context(), marked(t, "https://unknown.test")), webhook.Down, "name does not exist")
}

func TestARefusedAddressIsNeverDialled(t *testing.T) {
	r := newReceiver(t, nil).start(plain)
	byName := strings.Replace(r.URL, "127.0.0.1", "a.test", 1)
	for flag, guard := range map[string]egress.Guard{
		"--dev":        {},
		"--allow-cidr": {AllowHTTP: true},
		"--allow-http": {AllowCIDRs: []netip.Prefix{netip.PrefixFrom(loopback, 32)}},
	} {
		s := New(Config{Guard: guard, Resolver: names{"a.test": {loopback}}})
		expect(t, s.Send(t.Context(), marked(t, r.URL)), webhook.Down, flag)
		expect(t, s.Send(t.Context(), marked(t, byName)), webhook.Down, flag)
		s.Close()
	}
	r.expectCounts(t, 0, 0)
}

func TestDevAllowsPlainHTTPToLoopbackOnly(t *testing.T) {
	config := Config{Guard: dev, Resolver: names{"a.test": {netip.MustParseAddr("11.0.0.1")}}}
	s := startSender(t, config, func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, syscall.ECONNREFUSED })
	expect(t, s.Send(t.Context(), marked(t, "http://a.test")), webhook.Down, "--allow-http")
	expect(t, s.Send(t.Context(), marked(t, "https://a.test")), webhook.Down, "connection was refused")
}

func TestTLSFailures(t *testing.T) {
	r := newReceiver(t, nil).start(secure)
	trusting := Config{RootCAs: r.roots(), Resolver: names{"other.test": {loopback}}}
	try := func(s *Sender, url, reason string) {
		t.Helper()
		expect(t, s.Send(t.Context(), marked(t, url)), webhook.Down, reason)
	}
	late := devSender(t, trusting)
	late.connector.tls.Time = func() time.Time { return r.Certificate().NotAfter.Add(time.Hour) }
	try(late, r.URL, "has expired")
	try(devSender(t, Config{}), r.URL, "trusted authority")

	s := devSender(t, trusting)
	try(s, strings.Replace(r.URL, "127.0.0.1", "other.test", 1), "another host")
	try(s, strings.Replace(newReceiver(t, nil).start(plain).URL, "http", "https", 1), "does not speak TLS")
	outdated := newReceiver(t, nil)
	outdated.TLS = &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10}
	try(s, outdated.start(secure).URL, "handshake failed")
	if n := len(s.connector.pool.slots); n != 0 {
		t.Errorf("failed handshakes still hold %d slots", n)
	}
}

func TestAResetStream(t *testing.T) {
	s, r := pair(t, h2, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expect(t, s.Send(t.Context(), marked(t, r.URL)), webhook.Down, "stream was reset")
}

func TestErrorsOfConnecting(t *testing.T) {
	for _, c := range []struct {
		host    string
		err     error
		verdict webhook.Verdict
		reason  string
	}{
		{"127.0.0.1", syscall.EMFILE, webhook.OurFault, "file descriptors"},
		{"127.0.0.1", syscall.EADDRNOTAVAIL, webhook.OurFault, "local port"},
		{"[::1]", syscall.EADDRNOTAVAIL, webhook.Down, "over IPv6"},
		{"127.0.0.1", syscall.EHOSTUNREACH, webhook.Down, "unreachable"},
		{"127.0.0.1", syscall.EACCES, webhook.Down, "permission denied"},
		{"127.0.0.1", errors.New(marker), webhook.Down, "connection failed"},
	} {
		s := startSender(t, Config{Guard: dev, MaxConnections: 1}, func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Addr: net.TCPAddrFromAddrPort(to), Err: os.NewSyscallError("connect", c.err)}
		})
		for range 2 { // the second needs the slot of the first
			expect(t, s.Send(t.Context(), marked(t, "http://"+c.host)), c.verdict, c.reason)
		}
	}
}

func TestAnUnreachableResolverIsOurFault(t *testing.T) {
	resolver := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, syscall.ECONNREFUSED
	}}
	expect(t, devSender(t, Config{Resolver: resolver}).Send(t.Context(), marked(t, "https://a.test")), webhook.OurFault, "DNS resolver")
}

func TestTimeouts(t *testing.T) {
	silentHost := func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	silentPeer := func(context.Context, netip.AddrPort) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}
	for _, c := range []struct {
		connect   egress.ConnectFunc
		scheme    string
		own, took time.Duration
		reason    string
	}{
		{silentHost, "http", 0, 5 * time.Second, "host does not answer"},
		{silentHost, "http", time.Second, time.Second, "no connection within 1s"},
		{silentPeer, "https", 0, 10 * time.Second, "no connection within 10s"},
		{silentPeer, "http", 0, 10 * time.Second, "no reply within 10s"},
		{silentPeer, "http", 30 * time.Second, 30 * time.Second, "no reply within 30s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := startSender(t, Config{Guard: dev, Timeout: 10 * time.Second}, c.connect)
			m := marked(t, c.scheme+"://127.0.0.1")
			m.Endpoint.Timeout = webhook.Duration(c.own)
			got := s.Send(t.Context(), m)
			expect(t, got, webhook.Down, c.reason)
			synctest.Wait()
			if got.Duration != c.took || len(s.connector.pool.slots) != 0 {
				t.Errorf("%s: took %s and left %d slots taken", c.reason, got.Duration, len(s.connector.pool.slots))
			}
		})
	}
}

func TestStoppingIsOurFault(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		stops := make(chan func(), 1)
		s, r := pair(t, p, func(w http.ResponseWriter, r *http.Request) {
			(<-stops)()
			hang(w, r)
		})
		ctx, cancel := context.WithCancel(t.Context())
		stops <- cancel
		expect(t, s.Send(ctx, marked(t, r.URL)), webhook.OurFault, "cancelled")
		stops <- s.Close
		for range 2 {
			expect(t, s.Send(t.Context(), marked(t, r.URL)), webhook.OurFault, "cancelled")
		}
	})
}
