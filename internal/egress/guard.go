// Package egress decides which addresses may be dialled, and dials only those.
package egress

import (
	"net/netip"
	"slices"
)

// Guard says where requests may go. The zero Guard allows only HTTPS to public addresses.
type Guard struct {
	AllowCIDRs []netip.Prefix // internal ranges that may be dialled
	AllowHTTP  bool           // plain HTTP, to any address that may be dialled
	Dev        bool           // loopback addresses, and plain HTTP to those only
}

// Scheme is a URL's scheme. Any but HTTPS counts as plain HTTP.
type Scheme string

// The schemes.
const (
	HTTP  Scheme = "http"
	HTTPS Scheme = "https"
)

// RefusedError says why the guard refused, and which flag would allow it.
// Customers read it, so it does not give away what an internal name resolves to.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

const (
	errPlainHTTP    RefusedError = "plain HTTP is refused: use https, or the operator can allow it with --allow-http (--dev allows it to loopback only)"
	errMetadata     RefusedError = "the address is a cloud metadata service, which no flag allows"
	errUnroutable   RefusedError = "the address has a zone or is not valid, which no flag allows"
	errAmbiguousIP4 RefusedError = "the host is not a name, nor an IPv4 address written as four decimal numbers"
)

// Check returns a [RefusedError] unless addr may be dialled for a URL of that scheme.
func (g Guard) Check(scheme Scheme, addr netip.Addr) error {
	// No prefix contains an address with a zone, so it would pass for public.
	if !addr.IsValid() || addr.Zone() != "" {
		return errUnroutable
	}
	addr = addr.Unmap()
	if isMetadata(addr) {
		return errMetadata
	}
	if g.Dev && addr.IsLoopback() {
		return nil
	}
	if !slices.ContainsFunc(g.AllowCIDRs, func(allowed netip.Prefix) bool { return allowed.Contains(addr) }) {
		if name := specialRange(addr); name != "" {
			return RefusedError("the address is in " + name + ", which is refused; the operator can allow it with " + g.flagsFor(scheme, addr))
		}
	}
	if g.lacksHTTP(scheme) {
		return errPlainHTTP
	}
	return nil
}

func (g Guard) lacksHTTP(scheme Scheme) bool { return scheme != HTTPS && !g.AllowHTTP }

// flagsFor names what would allow an internal address.
func (g Guard) flagsFor(scheme Scheme, addr netip.Addr) string {
	flags := "--allow-cidr"
	if g.lacksHTTP(scheme) {
		flags += " and --allow-http"
	}
	if addr.IsLoopback() {
		flags += ", or with --dev"
	}
	return flags
}
