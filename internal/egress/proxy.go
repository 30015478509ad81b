package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const (
	// proxyTimeout is under connectTimeout, so that a dead proxy is not taken for a slow receiver.
	proxyTimeout  = 900 * time.Millisecond
	maxProxyReply = 16 << 10
)

// What can go wrong at a proxy. Only the last two say anything of the receiver.
var (
	ErrProxyDown        = errors.New("the sender cannot reach its egress proxy")
	ErrProxyFailed      = errors.New("the egress proxy is overloaded, or does not accept the sender's credentials")
	ErrProxyDenied      = errors.New("the egress proxy does not allow this address")
	ErrProxyUnreachable = errors.New("the egress proxy could not connect to the host")
)

// ParseProxy reads a proxy's URL.
func ParseProxy(text string) (*url.URL, error) {
	proxy, err := url.Parse(text)
	if err != nil || proxy.Scheme != "http" && proxy.Scheme != "https" || proxy.Hostname() == "" {
		return nil, errors.New("must look like http://host:4750 or https://user:password@host")
	}
	if proxy.Port() == "" {
		proxy.Host = net.JoinHostPort(proxy.Hostname(), proxy.Scheme) // the dialer knows the services' ports
	}
	return proxy, nil
}

// ConnectThrough returns a [ConnectFunc] that tunnels to the checked address.
// The proxy never sees a name, so it cannot resolve one to somewhere else.
func ConnectThrough(proxy *url.URL, roots *x509.CertPool) ConnectFunc {
	direct := &net.Dialer{Timeout: proxyTimeout}
	dial := direct.DialContext
	if proxy.Scheme == "https" {
		dial = (&tls.Dialer{NetDialer: direct, Config: &tls.Config{RootCAs: roots}}).DialContext
	}
	var authorization string
	if password, _ := proxy.User.Password(); proxy.User != nil {
		authorization = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)) + "\r\n"
	}
	return func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		conn, err := dial(ctx, "tcp", proxy.Host)
		if err != nil {
			return nil, ErrProxyDown
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		err = tunnel(conn, to, authorization)
		if !stop() {
			return nil, ctx.Err()
		}
		if err != nil {
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

func tunnel(conn net.Conn, to netip.AddrPort, authorization string) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", to, authorization); err != nil {
		return ErrProxyDown
	}
	// The client speaks first in HTTP and in TLS, so the reader cannot take the receiver's bytes.
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyReply)), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return ErrProxyDown
	}
	switch status := reply.StatusCode; {
	case status/100 == 2:
		return nil
	// Smokescreen denies with the status that others use to ask for credentials.
	case status == http.StatusForbidden, status == http.StatusProxyAuthRequired && reply.Header.Get("X-Smokescreen-Error") != "":
		return ErrProxyDenied
	// Smokescreen says so when it is overloaded; Squid's bare 503 is about the host.
	case status == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != "":
		return ErrProxyFailed
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return ErrProxyUnreachable
	default:
		return ErrProxyFailed
	}
}
