package send

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// rebinding fails its first lookup, as at registration, and then answers with an internal address.
type rebinding struct{ lookups atomic.Int32 }

func (r *rebinding) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	if r.lookups.Add(1) == 1 {
		return names{}.LookupNetIP(ctx, network, host)
	}
	return []netip.Addr{loopback}, nil
}

func TestANameThatTurnsInternalIsNeverDialled(t *testing.T) {
	s := startSender(t, Config{Resolver: &rebinding{}}, func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
		t.Errorf("dialled %s", to)
		return nil, syscall.ECONNREFUSED
	})
	m := message(t, "https://rebind.test/")
	if err := s.CheckURL(t.Context(), "url", m.Endpoint.Target); err != nil {
		t.Fatal(err)
	}
	expect(t, s.Send(t.Context(), m), webhook.Down, "loopback")
	if answer := s.Ask(t.Context(), m.Endpoint, ""); !strings.Contains(answer.Detail, "loopback") {
		t.Errorf("the handshake: %+v", answer)
	}
	m.Endpoint.Auth = &webhook.Auth{Type: webhook.AuthOAuth2, TokenURL: "https://rebind.test/token"}
	expect(t, s.Send(t.Context(), m), webhook.Down, "OAuth2 token: the address is in 127.0.0.0/8")
}

func TestAProxyThatIsGoneIsOurFault(t *testing.T) {
	r, proxy := newReceiver(t, nil).start(plain), newReceiver(t, nil).start(plain)
	proxy.Close()
	s := startSender(t, Config{Guard: dev}, egress.ConnectThrough(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}, nil))
	expect(t, s.Send(t.Context(), marked(t, r.URL)), webhook.OurFault, "cannot reach its egress proxy")
	r.expectCounts(t, 0, 0)
}

// writeCopier passes on a copy of each write.
type writeCopier struct {
	net.Conn
	writes chan<- []byte
}

func (r writeCopier) Write(p []byte) (int, error) {
	r.writes <- bytes.Clone(p)
	return r.Conn.Write(p)
}

func TestCustomHeadersKeepTheirSpelling(t *testing.T) {
	r, writes := newReceiver(t, nil).start(plain), make(chan []byte, 8)
	s := startSender(t, Config{Guard: dev}, func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		conn, err := egress.ConnectTCP(ctx, to)
		return writeCopier{conn, writes}, err
	})
	m := message(t, r.URL)
	m.Endpoint.Headers = map[string]string{"X-API-KEY": "k", "user-agent": "own", "Content-Type": "text/plain"}
	expect(t, s.Send(t.Context(), m), webhook.Accepted, "")
	request := string(<-writes)
	if !strings.Contains(request, "\r\nX-API-KEY: k\r\n") || !strings.Contains(request, "User-Agent: own\r\n") ||
		strings.Count(strings.ToLower(request), "user-agent") != 1 || strings.Contains(request, "application/json") {
		t.Errorf("sent %q", request)
	}
}
