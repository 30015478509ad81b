package egress

import (
	"context"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"time"
)

const (
	connectTimeout = 5 * time.Second
	// headStart is how long an address has before the next is tried beside it (RFC 8305).
	headStart = 250 * time.Millisecond
)

// ConnectFunc opens a connection to an address that the guard has allowed.
type ConnectFunc func(ctx context.Context, to netip.AddrPort) (net.Conn, error)

// ConnectTCP is the [ConnectFunc] that connects directly.
func ConnectTCP(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", to.String())
}

// Dialer resolves a host, checks its addresses, and connects to exactly those
// it checked, so a name that changes its answer gains nothing.
type Dialer struct {
	guard   Guard
	names   nameCache
	connect ConnectFunc
}

// NewDialer returns a Dialer. A nil resolver means the system's.
func NewDialer(guard Guard, resolver Resolver, connect ConnectFunc) *Dialer {
	if resolver == nil {
		resolver = net.DefaultResolver
	}
	return &Dialer{guard, nameCache{resolver: resolver, answers: map[string]answer{}}, connect}
}

// endsInNumber matches hosts such as 127.1 and 0x7f000001, which some resolvers
// and proxies read as addresses. No top-level domain is a number.
var endsInNumber = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)

// Allowed returns the addresses of host that may be dialled: at least one, or
// an error, which is a [RefusedError] if the guard is the reason.
func (d *Dialer) Allowed(ctx context.Context, scheme Scheme, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return d.filter(scheme, []netip.Addr{addr})
	}
	if endsInNumber.MatchString(host) {
		return nil, errAmbiguousIP4
	}
	if d.guard.lacksHTTP(scheme) && !d.guard.Dev {
		return nil, errPlainHTTP // whatever the name resolves to
	}
	addrs, err := d.names.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	return d.filter(scheme, addrs)
}

func (d *Dialer) filter(scheme Scheme, addrs []netip.Addr) (allowed []netip.Addr, refusal error) {
	for _, addr := range addrs {
		if refusal = d.guard.Check(scheme, addr); refusal == nil {
			allowed = append(allowed, addr.Unmap())
		}
	}
	if allowed == nil {
		return nil, refusal
	}
	return allowed, nil
}

// Dial connects to an allowed address of hostPort. It does not speak TLS.
func (d *Dialer) Dial(ctx context.Context, scheme Scheme, hostPort string) (net.Conn, error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	addrs, err := d.Allowed(ctx, scheme, host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if len(addrs) == 1 {
		return d.connect(ctx, netip.AddrPortFrom(addrs[0], uint16(port)))
	}
	return d.race(ctx, addrs, uint16(port))
}

type dialResult struct {
	addr netip.Addr
	conn net.Conn
	err  error
}

// race returns the first connection made. Each address starts when another has
// failed or the one before has had its head start.
func (d *Dialer) race(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	results, over := make(chan dialResult), make(chan struct{})
	defer close(over)
	try := func(addr netip.Addr) {
		conn, err := d.connect(ctx, netip.AddrPortFrom(addr, port))
		select {
		case results <- dialResult{addr, conn, err}:
		case <-over:
			if err == nil {
				_ = conn.Close()
			}
		}
	}

	var failure error
	for started, failed := 0, 0; failed < len(addrs); {
		var startNext <-chan time.Time
		if started < len(addrs) {
			go try(addrs[started])
			started++
			startNext = time.After(headStart)
		}
		select {
		case <-startNext:
		case result := <-results:
			if result.err == nil {
				return result.conn, nil
			}
			failed++
			// An IPv6 failure often says only that this machine has no IPv6.
			if failure == nil || result.addr.Is4() {
				failure = result.err
			}
		}
	}
	return nil, failure
}
