package egress

import (
	"net/netip"
	"strings"
	"testing"
)

// These tests call a pure function: nothing is dialled.

func prefixes(list string) (parsed []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func addresses(list string) (parsed []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func lastOf(prefix netip.Prefix) netip.Addr {
	b := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(b); bit++ {
		b[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

func TestSpecialRangesNeedAllowCIDR(t *testing.T) {
	for _, prefix := range prefixes(`
		0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16
		192.0.0.0/24 192.0.2.0/24 192.31.196.0/24 192.52.193.0/24 192.88.99.0/24 192.175.48.0/24
		198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
		::/128 ::1/128 ::/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001:db8::/32
		2002::/16 2620:4f:8000::/48 3fff::/20 5f00::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8
		::/3 4000::/2 8000::/1`) {
		for _, addr := range []netip.Addr{prefix.Addr(), lastOf(prefix)} {
			for _, form := range []netip.Addr{addr, netip.AddrFrom16(addr.As16())} {
				if err := (Guard{}).Check(HTTPS, form); err == nil || !strings.Contains(err.Error(), "--allow-cidr") {
					t.Errorf("%s by default: got %v", form, err)
				}
				if err := (Guard{AllowCIDRs: []netip.Prefix{prefix}}).Check(HTTPS, form); err != nil {
					t.Errorf("%s with %s allowed: got %v", form, prefix, err)
				}
			}
		}
	}
}

func TestPublicAddressesAreAllowed(t *testing.T) {
	for _, addr := range addresses(`
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.17
		172.15.255.255 172.32.0.0 192.0.1.0 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255
		2000:: 2001:200:: 2001:db9:: 2003:: 3fff:1000:: ::ffff:11.0.0.1 64:ff9b::11.0.0.1`) {
		if err := (Guard{}).Check(HTTPS, addr); err != nil {
			t.Errorf("%s: %v", addr, err)
		}
	}
}

func TestNoFlagAllowsMetadataOrZones(t *testing.T) {
	open := Guard{AllowCIDRs: prefixes("0.0.0.0/0 ::/0"), AllowHTTP: true, Dev: true}
	for _, addr := range append(addresses(`
		169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254
		::ffff:169.254.169.254 ::169.254.169.254 64:ff9b::169.254.169.254 64:ff9b::168.63.129.16
		64:ff9b:1::169.254.169.254 64:ff9b:1:a9fe:a9:fe00:: 64:ff9b:1:a9:fe:a9fe:: 64:ff9b:1:0:a9:fea9:fe00:0
		2002:a9fe:a9fe:: 2001:0:a9fe:a9fe:: 2001::5601:5601
		fe80::1%eth0 ::1%lo 2003::1%eth0`), netip.Addr{}) {
		if err := open.Check(HTTPS, addr); err == nil || !strings.Contains(err.Error(), "no flag") {
			t.Errorf("%s: got %v", addr, err)
		}
	}
}

func TestRefusalsNameTheFlags(t *testing.T) {
	private := prefixes("10.0.0.0/8")
	for _, c := range []struct {
		guard  Guard
		scheme Scheme
		addr   string
		want   string // "" if allowed
	}{
		{Guard{}, HTTP, "11.0.0.1", "--allow-http"},
		{Guard{}, "", "11.0.0.1", "--allow-http"},
		{Guard{}, HTTPS, "127.0.0.1", "--allow-cidr, or with --dev"},
		{Guard{}, HTTP, "::1", "--allow-cidr and --allow-http, or with --dev"},
		{Guard{}, HTTPS, "64:ff9b::10.0.0.1", "--allow-cidr"},
		{Guard{AllowHTTP: true}, HTTP, "11.0.0.1", ""},
		{Guard{AllowHTTP: true}, HTTP, "10.0.0.1", "10.0.0.0/8 (private)"},
		{Guard{AllowCIDRs: private}, HTTP, "10.0.0.1", "--allow-http"},
		{Guard{AllowCIDRs: private}, HTTPS, "192.168.0.1", "--allow-cidr"},
		{Guard{AllowCIDRs: private, AllowHTTP: true}, HTTP, "10.0.0.1", ""},
		{Guard{Dev: true}, HTTP, "127.9.9.9", ""},
		{Guard{Dev: true}, HTTP, "::1", ""},
		{Guard{Dev: true}, HTTPS, "::ffff:127.0.0.1", ""},
		{Guard{Dev: true}, HTTP, "11.0.0.1", "--allow-http"},
		{Guard{Dev: true}, HTTPS, "10.0.0.1", "--allow-cidr"},
		{Guard{Dev: true}, HTTPS, "0.0.0.0", "--allow-cidr"},
		{Guard{Dev: true}, HTTPS, "64:ff9b::127.0.0.1", "--allow-cidr"},
		{Guard{Dev: true, AllowCIDRs: private}, HTTP, "10.0.0.1", "--allow-http"},
	} {
		err := c.guard.Check(c.scheme, netip.MustParseAddr(c.addr))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v, %s to %s: got %v, want %q", c.guard, c.scheme, c.addr, err, c.want)
		}
	}
}
