package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// These tests use a stub resolver and a stub network: no socket is opened.

type resolverFunc func(ctx context.Context, host string) ([]netip.Addr, error)

func (f resolverFunc) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	return f(ctx, host)
}

func answering(list string) resolverFunc {
	return func(context.Context, string) ([]netip.Addr, error) { return addresses(list), nil }
}

// network records what is dialled. Port 443 of a live address answers; other
// addresses fail with err, or stay silent without one.
type network struct {
	live string
	err  error

	mu      sync.Mutex
	dialled []netip.Addr
}

func (n *network) connect(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	n.dialled = append(n.dialled, to.Addr())
	n.mu.Unlock()
	switch {
	case to.Port() == 443 && slices.Contains(addresses(n.live), to.Addr()):
		conn, _ := net.Pipe()
		return conn, nil
	case n.err != nil:
		return nil, n.err
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

func (n *network) expect(t *testing.T, list string) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Equal(n.dialled, addresses(list)) {
		t.Errorf("dialled %v, want [%s]", n.dialled, list)
	}
}

func TestOnlyAllowedAddressesAreDialled(t *testing.T) {
	for name, c := range map[string]struct {
		guard                 Guard
		scheme                Scheme
		host, answer, dialled string
	}{
		"public literal":         {Guard{}, HTTPS, "11.0.0.1", "10.0.0.1", "11.0.0.1"},
		"private literal":        {Guard{}, HTTPS, "10.0.0.1", "11.0.0.1", ""},
		"private name":           {Guard{}, HTTPS, "a.test", "10.0.0.1 fd00::1", ""},
		"mixed answer":           {Guard{}, HTTPS, "a.test", "10.0.0.1 ::ffff:11.0.0.1", "11.0.0.1"},
		"plain":                  {Guard{}, HTTP, "a.test", "11.0.0.1", ""},
		"dev, plain to public":   {Guard{Dev: true}, HTTP, "localhost", "11.0.0.1", ""},
		"dev, plain to loopback": {Guard{Dev: true}, HTTP, "a.test", "11.0.0.1 127.0.0.1", "127.0.0.1"},
		"short form":             {Guard{}, HTTPS, "127.1", "11.0.0.1", ""},
		"decimal form":           {Guard{}, HTTPS, "2130706433", "11.0.0.1", ""},
		"hex form":               {Guard{}, HTTPS, "0x7f000001", "11.0.0.1", ""},
		"octal form":             {Guard{}, HTTPS, "0177.0.0.1", "11.0.0.1", ""},
		"name with digits":       {Guard{}, HTTPS, "1.worker2", "11.0.0.1", "11.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			stub := &network{live: c.dialled, err: syscall.ECONNREFUSED}
			_, err := NewDialer(c.guard, answering(c.answer), stub.connect).Dial(t.Context(), c.scheme, c.host+":443")
			if _, refused := errors.AsType[RefusedError](err); refused != (c.dialled == "") || !refused && err != nil {
				t.Errorf("got %v", err)
			}
			stub.expect(t, c.dialled)
		})
	}
}

func TestRebindingGainsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stub, answer := &network{live: "11.0.0.1 10.0.0.1"}, "11.0.0.1"
		dialer := NewDialer(Guard{}, resolverFunc(func(context.Context, string) ([]netip.Addr, error) {
			defer func() { answer = "10.0.0.1" }()
			return addresses(answer), nil
		}), stub.connect)
		for _, wantRefused := range []bool{false, false, true} {
			if _, err := dialer.Dial(t.Context(), HTTPS, "a.test:443"); (err != nil) != wantRefused {
				t.Errorf("got %v, want refused: %t", err, wantRefused)
			}
			time.Sleep(cacheTTL / 2)
		}
		stub.expect(t, "11.0.0.1 11.0.0.1")
	})
}

func TestDeadAddresses(t *testing.T) {
	for name, c := range map[string]struct {
		stub    *network
		want    error
		took    time.Duration
		dialled string
	}{
		"silent IPv6":   {&network{live: "11.0.0.1"}, nil, headStart, "2003::1 11.0.0.1"},
		"refusing IPv6": {&network{live: "11.0.0.1", err: syscall.ECONNREFUSED}, nil, 0, "2003::1 11.0.0.1"},
		"all silent":    {&network{}, context.DeadlineExceeded, 5 * time.Second, "2003::1 11.0.0.1 2003::2"},
		"all refusing":  {&network{err: syscall.ECONNREFUSED}, syscall.ECONNREFUSED, 0, "2003::1 11.0.0.1 2003::2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := NewDialer(Guard{}, answering("2003::1 2003::2 11.0.0.1"), c.stub.connect).Dial(t.Context(), HTTPS, "a.test:443")
			if took := time.Since(start); !errors.Is(err, c.want) || took != c.took {
				t.Errorf("%s: got %v after %s, want %v after %s", name, err, took, c.want, c.took)
			}
			c.stub.expect(t, c.dialled)
		})
	}
}

func TestTheLoserOfARaceIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, slowPeer := net.Pipe()
		fast, _ := net.Pipe()
		got, err := NewDialer(Guard{}, answering("2003::1 11.0.0.1"), func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			if to.Addr().Is4() {
				return fast, nil
			}
			time.Sleep(time.Second)
			return slow, nil
		}).Dial(t.Context(), HTTPS, "a.test:443")
		if got != fast {
			t.Errorf("got %v, %v, want the faster connection", got, err)
		}
		if _, err := slowPeer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the slower connection: got %v, want it closed", err)
		}
	})
}

func TestLookupsMergeAndOutliveACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		dialer := NewDialer(Guard{}, resolverFunc(func(ctx context.Context, _ string) ([]netip.Addr, error) {
			lookups.Add(1)
			time.Sleep(time.Second)
			return addresses("11.0.0.1"), ctx.Err()
		}), nil)
		impatient, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if _, err := dialer.Allowed(impatient, HTTPS, "a.test"); !errors.Is(err, context.Canceled) {
			t.Errorf("the first caller got %v", err)
		}
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				if _, err := dialer.Allowed(t.Context(), HTTPS, "a.test"); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if n := lookups.Load(); n != 1 {
			t.Errorf("%d lookups, want 1", n)
		}
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	dialer := NewDialer(Guard{}, resolverFunc(func(context.Context, string) ([]netip.Addr, error) {
		return slices.Repeat(addresses("11.0.0.1"), 2*maxAddresses), nil
	}), nil)
	for i := range maxCached + 100 {
		if addrs, err := dialer.Allowed(t.Context(), HTTPS, fmt.Sprintf("h%d.test", i)); len(addrs) != maxAddresses {
			t.Fatalf("got %v, %v", addrs, err)
		}
	}
	if n := len(dialer.names.answers); n != maxCached {
		t.Errorf("%d names cached, want %d", n, maxCached)
	}
}

func TestWhoseFaultALookupIs(t *testing.T) {
	var (
		notFound    = &net.DNSError{Err: "no such host", IsNotFound: true}
		servFail    = &net.DNSError{Err: "server misbehaving", IsTemporary: true}
		unreachable = &net.DNSError{Err: "read udp: read: connection refused", IsTemporary: true}
		noFiles     = &net.DNSError{Err: "dial udp: socket: too many open files", IsTemporary: true}
		silence     = errors.New("no answer comes")
	)
	for _, c := range []struct{ name, control, want error }{
		{notFound, silence, ErrUnknownName},
		{nil, notFound, ErrUnknownName}, // an answer without addresses
		{servFail, notFound, ErrNameServers},
		{silence, notFound, ErrNameServers},
		{servFail, servFail, ErrResolverDown},
		{unreachable, unreachable, ErrResolverDown},
		{silence, silence, ErrResolverDown},
		{noFiles, notFound, syscall.EMFILE},
	} {
		synctest.Test(t, func(t *testing.T) {
			dialer := NewDialer(Guard{}, resolverFunc(func(ctx context.Context, host string) ([]netip.Addr, error) {
				err := c.name
				if host == controlName {
					err = c.control
				}
				if errors.Is(err, silence) {
					<-ctx.Done()
				}
				return nil, err
			}), nil)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := dialer.Allowed(ctx, HTTPS, "a.test"); !errors.Is(err, c.want) || ctx.Err() != nil {
				t.Errorf("%v, then %v: got %v, want %v before the deadline", c.name, c.control, err, c.want)
			}
			time.Sleep(lookupTimeout) // the lookups that were left behind must end too
		})
	}
}
