package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	cacheTTL      = 30 * time.Second
	maxCached     = 10_000
	maxAddresses  = 8                // kept of one name
	lookupTimeout = 10 * time.Second // long enough to fall back on a second name server

	// controlName exists nowhere (RFC 6761), which a working resolver says at once.
	controlName = "doorbell.invalid."
)

// Why a name gave no address.
var (
	ErrUnknownName  = errors.New("the host name does not exist")
	ErrNameServers  = errors.New("the host name could not be resolved: its DNS servers failed or did not answer")
	ErrResolverDown = errors.New("the sender cannot reach its DNS resolver")
)

// Resolver looks names up, as [net.Resolver] does. A name that does not exist
// is a [net.DNSError] with IsNotFound.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// nameCache remembers answers briefly, and merges simultaneous lookups of a name.
type nameCache struct {
	resolver Resolver
	lookups  singleflight.Group

	mu      sync.Mutex
	answers map[string]answer
}

type answer struct {
	addrs   []netip.Addr
	expires time.Time
}

// resolve returns the addresses of host, in the order to try them. The slice is shared.
func (c *nameCache) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addrs := c.cached(host); addrs != nil {
		return addrs, nil
	}
	// Keep enough of the caller's time to find out whose fault a silence is.
	patience := lookupTimeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	err := c.lookUp(ctx, host, patience)
	if addrs := c.cached(host); addrs != nil {
		return addrs, nil
	}
	switch {
	case answered(err):
		return nil, ErrUnknownName
	case strings.Contains(err.Error(), syscall.EMFILE.Error()): // a DNSError keeps only the text of its cause
		return nil, syscall.EMFILE
	// A timeout or SERVFAIL looks the same whether the resolver or the name's own servers are at fault.
	case answered(c.lookUp(ctx, controlName, patience/2)):
		return nil, ErrNameServers
	case ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		return nil, ErrResolverDown
	}
}

// answered reports whether a lookup that ended in err got a definite answer.
func answered(err error) bool {
	dnsErr, ok := errors.AsType[*net.DNSError](err)
	return err == nil || ok && dnsErr.IsNotFound
}

// lookUp puts the addresses of host in the cache. If it gives up waiting, the
// lookup goes on for others.
func (c *nameCache) lookUp(ctx context.Context, host string, patience time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := c.lookups.DoChan(host, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		addrs, err := c.resolver.LookupNetIP(ctx, "ip", host)
		if err == nil && len(addrs) > 0 {
			c.store(host, alternateFamilies(addrs))
		}
		return nil, err
	})
	select {
	case result := <-done:
		return result.Err
	case <-time.After(patience):
		return context.DeadlineExceeded
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *nameCache) cached(host string) []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.answers[host]; time.Now().Before(known.expires) {
		return known.addrs
	}
	return nil
}

func (c *nameCache) store(host string, addrs []netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[host] = answer{addrs, time.Now().Add(cacheTTL)}
	for other := range c.answers { // in random order
		if len(c.answers) <= maxCached {
			break
		}
		if other != host {
			delete(c.answers, other)
		}
	}
}

// alternateFamilies starts with the resolver's first choice and then takes IPv4
// and IPv6 in turn, so that one broken family cannot use up the time to connect.
func alternateFamilies(addrs []netip.Addr) []netip.Addr {
	var preferred, others, ordered []netip.Addr
	for _, addr := range addrs {
		if addr = addr.Unmap(); addr.Is4() == addrs[0].Unmap().Is4() {
			preferred = append(preferred, addr)
		} else {
			others = append(others, addr)
		}
	}
	for i := range maxAddresses {
		for _, family := range [...][]netip.Addr{preferred, others} {
			if i < len(family) && len(ordered) < maxAddresses {
				ordered = append(ordered, family[i])
			}
		}
	}
	return ordered
}
