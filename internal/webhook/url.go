package webhook

import (
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxURL = 4096

// Mask stands in for a credential wherever one would be shown.
const Mask = "********"

// hostNames allows "_", which real hosts use, though the standard does not.
var hostNames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.VerifyDNSLength(true))

// ParseURL reads an http or https URL as people paste it. The path and query
// keep their bytes; the host comes back in lower-case ASCII. Errors do not
// repeat the URL, which may hold a secret.
func ParseURL(field, text string) (*url.URL, error) {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	if text == "" {
		return nil, Missing(field)
	}
	if err := CheckText(field, text, maxURL); err != nil {
		return nil, err
	}
	u, err := url.Parse(escapeTarget(text))
	if err != nil {
		return nil, Invalid(field, `is not a valid URL: check its host, its port and every "%%"`)
	}
	if u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" {
		return nil, Invalid(field, "must start with https:// and a host")
	}
	if strings.EqualFold(u.Host, "https:") || strings.EqualFold(u.Host, "http:") {
		return nil, Invalid(field, "has its scheme twice")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, Invalid(field, "has a port outside 1 to 65535")
	}
	if _, err := netip.ParseAddr(u.Hostname()); err != nil {
		host, err := hostNames.ToASCII(strings.TrimSuffix(u.Hostname(), "."))
		if err != nil || !utf8.ValidString(u.Host) || strings.ContainsFunc(host, func(r rune) bool { return r == ':' || r != '.' && foreignToType(r) }) {
			return nil, Invalid(field, "does not have a valid host name")
		}
		if strings.HasSuffix(u.Hostname(), ".") {
			host += "."
		}
		if port := u.Port(); port != "" {
			host += ":" + port
		}
		u.Host = host
	}
	return u, nil
}

// escapeTarget encodes only what a request line cannot carry. Left to itself,
// net/url would encode such a path anew, and turn its "%2F" into "/".
func escapeTarget(text string) string {
	scheme, rest, _ := strings.Cut(text, "://")
	start := strings.IndexAny(rest, "/?")
	if start < 0 {
		return text
	}
	var out strings.Builder
	out.WriteString(scheme + "://" + rest[:start])
	unsendable := " \"<>\\^`{|}"
	for _, r := range rest[start:] {
		if r == '?' {
			unsendable = " "
		}
		if r > '~' || strings.ContainsRune(unsendable, r) {
			out.WriteString(url.PathEscape(string(r)))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// MaskedURL returns u with its password hidden, or its user where that stands
// alone, as tokens do.
func MaskedURL(u *url.URL) string {
	if u.User == nil {
		return u.String()
	}
	bare := *u
	bare.User = nil
	return strings.Replace(bare.String(), "://", "://"+maskedUser(u.User)+"@", 1)
}

func maskedUser(user *url.Userinfo) string {
	if password, _ := user.Password(); password != "" {
		return url.User(user.Username()).String() + ":" + Mask
	}
	return Mask
}

// HostPort returns the host and port that u is reached at.
func HostPort(u *url.URL) string {
	port := strings.TrimLeft(u.Port(), "0")
	if port == "" {
		port = "443"
		if u.Scheme == "http" {
			port = "80"
		}
	}
	return net.JoinHostPort(strings.TrimSuffix(u.Hostname(), "."), port)
}
