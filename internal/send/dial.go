package send

import (
	"bufio"
	"cmp"
	"container/list"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	pingInterval   = 5 * time.Second // of silence on HTTP/2, and again for the ping's answer
	tlsSessions    = 4096
	maxIdentities  = 4096
	readBufferSize = 1 << 10 // every HTTP/1.1 connection has one, for a short reply
)

var errHandshake = errors.New("the TLS handshake failed")

// conn is a connection to a receiver.
type conn struct {
	net.Conn // the socket, or TLS over it
	socket   *socket
	to       origin
	shared   *http.ClientConn // on HTTP/2
	reader   *bufio.Reader    // otherwise, through allowance
	// allowance is how much more may be read.
	allowance int

	// These are the pool's.
	requests  int
	idleSince time.Time
	place     *list.Element
}

// abort says no goodbye in TLS, which could wait on the receiver.
func (c *conn) abort() { _ = c.socket.Close() }

// hasRoom counts streams itself. Those that net/http reserves before the
// receiver has named a lower limit would wait for each other for ever.
func (c *conn) hasRoom() bool {
	free, open := c.shared.Available(), c.shared.InFlight()
	begun := open > 0 || !c.idleSince.IsZero() // the first stream, which no limit refuses, is for who dialled
	return begun && free > 0 && c.requests < free+open
}

func (c *conn) isUsable() bool {
	if c.shared != nil {
		return c.shared.Available() > 0
	}
	return c.isQuiet()
}

// staysSilent reads until the deadline. Even if that has passed, TLS hands over what it has read ahead.
func (c *conn) staysSilent(deadline time.Time) bool {
	_ = c.SetReadDeadline(deadline)
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// socket holds one of the pool's slots until it closes.
type socket struct {
	net.Conn
	release func()
}

func (s *socket) Close() error {
	defer s.release()
	return s.Conn.Close()
}

// connector opens connections through the guard.
type connector struct {
	*egress.Dialer
	pool       *pool
	connect    egress.ConnectFunc
	tls        *tls.Config
	identities webhook.Cache[webhook.TLS, *tls.Config] // for endpoints with TLS settings of their own
	http2      *http.Transport
}

// securedKey finds, in its context, the connection that HTTP/2 is to start on.
type securedKey struct{}

func newConnector(config Config, connections *pool, connect egress.ConnectFunc) *connector {
	d := &connector{pool: connections, connect: connect, identities: webhook.NewCache[webhook.TLS, *tls.Config](maxIdentities)}
	d.Dialer = egress.NewDialer(config.Guard, config.Resolver, d.connectWithinLimit)
	d.tls = &tls.Config{RootCAs: config.RootCAs, NextProtos: []string{"h2", "http/1.1"}, ClientSessionCache: tls.NewLRUClientSessionCache(tlsSessions)}
	d.http2 = &http.Transport{
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(securedKey{}).(*tls.Conn), nil
		},
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:           pingInterval,
			PingTimeout:               pingInterval,
			WriteByteTimeout:          2 * pingInterval, // a blocked write blocks the pings too
			MaxReadFrameSize:          16 << 10,
			MaxReceiveBufferPerStream: maxDrain,
		},
	}
	return d
}

func (d *connector) connectWithinLimit(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := d.pool.takeSlot(ctx); err != nil {
		return nil, err
	}
	opened, err := d.connect(ctx, to)
	if err != nil {
		<-d.pool.slots
		return nil, err
	}
	forget := context.AfterFunc(d.pool.lifetime, func() { _ = opened.Close() })
	return &socket{opened, sync.OnceFunc(func() {
		forget()
		<-d.pool.slots
	})}, nil
}

// open returns a new connection, which the pool counts as in use.
func (d *connector) open(ctx context.Context, to origin, deadline time.Time) (*conn, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	u := url.URL{Host: to.host}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[to.scheme]))
	plain, err := d.Dial(ctx, egress.Scheme(to.scheme), address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: plain, socket: plain.(*socket), to: to}
	if to.scheme == "https" {
		if err := d.secure(ctx, c, u.Hostname(), address); err != nil {
			c.abort()
			return nil, err
		}
	}
	if c.shared == nil {
		c.reader = bufio.NewReaderSize(allowed{c}, readBufferSize)
	}
	d.pool.add(c)
	return c, nil
}

func (d *connector) secure(ctx context.Context, c *conn, name, address string) error {
	config, err := d.tlsFor(c.to.identity)
	if err != nil {
		return err
	}
	config = config.Clone()
	config.ServerName = name
	secured := tls.Client(c.socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("%w: %w", errHandshake, err)
	}
	if c.Conn = secured; secured.ConnectionState().NegotiatedProtocol == "h2" {
		c.shared, err = d.http2.NewClientConn(context.WithValue(ctx, securedKey{}, secured), "https", address)
	}
	return err
}

func (d *connector) tlsFor(identity webhook.TLS) (*tls.Config, error) {
	if identity == (webhook.TLS{}) {
		return d.tls, nil
	}
	return d.identities.Get(identity, func() (_ *tls.Config, err error) {
		config := d.tls.Clone()
		config.ClientSessionCache = tls.NewLRUClientSessionCache(4)
		if identity.CA != "" {
			if config.RootCAs != nil {
				config.RootCAs = config.RootCAs.Clone()
			} else if config.RootCAs, err = x509.SystemCertPool(); err != nil {
				return nil, err
			}
			config.RootCAs.AppendCertsFromPEM([]byte(identity.CA))
		}
		config.Certificates, err = identity.Certificates()
		return config, err
	})
}
