package send

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	idleTimeout   = 50 * time.Second // under the minute after which load balancers hang up
	pingInterval  = 5 * time.Second  // of silence on HTTP/2, and again for the ping's answer
	tlsSessions   = 4096
	maxIdentities = 4096

	// Every HTTP/1.1 connection has both: room for the headers with a pooled body, and for a short reply.
	writeBufferSize = pooledSize + 1<<10
	readBufferSize  = 1 << 10

	roomTimeout    = 500 * time.Millisecond // under the shortest timeout of an attempt
	sweepInterval  = 20 * time.Millisecond
	arrivalTimeout = 50 * time.Millisecond // a reply may drip for ever
)

var (
	errNoRoom    = errors.New("the sender has reached its limit of open connections")
	errHandshake = errors.New("the TLS handshake failed")
)

// pool opens connections through the guard, keeps them for reuse, and holds
// their number under the limit.
type pool struct {
	transport  *http.Transport
	identities webhook.Cache[webhook.TLS, *http.Transport] // for endpoints with TLS settings of their own
	dialer     *egress.Dialer
	tls        *tls.Config
	connect    egress.ConnectFunc

	slots    chan struct{} // an item for each socket that is open or connecting
	sweeping atomic.Bool   // idle connections have just been closed

	closing  sync.RWMutex // held while idle connections are closed
	arriving atomic.Int32 // replies that have begun, and have not been handed over

	lifetime context.Context // when it ends, every connection closes
	end      context.CancelFunc
}

func newPool(config Config, connect egress.ConnectFunc) *pool {
	p := &pool{connect: connect, slots: make(chan struct{}, config.MaxConnections)}
	p.lifetime, p.end = context.WithCancel(context.Background())
	p.dialer = egress.NewDialer(config.Guard, config.Resolver, p.connectWithinLimit)
	p.tls = &tls.Config{
		RootCAs:            config.RootCAs,
		NextProtos:         []string{"h2", "http/1.1"},
		ClientSessionCache: tls.NewLRUClientSessionCache(tlsSessions),
	}
	p.transport = p.newTransport(p.tls)
	p.identities = webhook.NewCache[webhook.TLS, *http.Transport](maxIdentities)
	return p
}

// transportFor keeps connections apart by TLS identity: one made with an
// endpoint's certificate or CA never carries another's request.
func (p *pool) transportFor(identity webhook.TLS) (*http.Transport, error) {
	if identity == (webhook.TLS{}) {
		return p.transport, nil
	}
	return p.identities.Get(identity, func() (_ *http.Transport, err error) {
		config := p.tls.Clone()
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
		return p.newTransport(config), err
	})
}

// closeIdle first lets the replies that are arriving through. The transport calls
// a connection idle just before it hands over its reply, and closing it then loses that.
func (p *pool) closeIdle() {
	p.closing.Lock()
	defer p.closing.Unlock()
	for giveUp := time.Now().Add(arrivalTimeout); p.arriving.Load() > 0 && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
	p.transport.CloseIdleConnections()
	for _, transport := range p.identities.Values() {
		transport.CloseIdleConnections()
	}
}

func (p *pool) newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext: p.dialPlain,
		DialTLSContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			return p.dialTLS(ctx, config, hostPort)
		},
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    cap(p.slots),
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		WriteBufferSize:        writeBufferSize,
		ReadBufferSize:         readBufferSize,
		HTTP2: &http.HTTP2Config{
			SendPingTimeout:           pingInterval,
			PingTimeout:               pingInterval,
			WriteByteTimeout:          2 * pingInterval, // a blocked write blocks the pings too
			MaxReadFrameSize:          16 << 10,
			MaxReceiveBufferPerStream: maxDrain,
		},
	}
}

func (p *pool) close() {
	p.end()
	p.closeIdle()
}

// withAttemptDeadline gives a dial back the deadline that the transport takes from it.
func withAttemptDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithDeadline(ctx, ctx.Value(exchangeKey{}).(*exchange).deadline)
}

func (p *pool) dialPlain(ctx context.Context, _, hostPort string) (net.Conn, error) {
	ctx, cancel := withAttemptDeadline(ctx)
	defer cancel()
	return p.dialer.Dial(ctx, egress.HTTP, hostPort)
}

func (p *pool) dialTLS(ctx context.Context, config *tls.Config, hostPort string) (net.Conn, error) {
	ctx, cancel := withAttemptDeadline(ctx)
	defer cancel()
	plain, err := p.dialer.Dial(ctx, egress.HTTPS, hostPort)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.ServerName, _, _ = net.SplitHostPort(hostPort) // Dial has read it
	secured := tls.Client(plain, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		return nil, fmt.Errorf("%w: %w", errHandshake, err)
	}
	return secured, nil
}

func (p *pool) connectWithinLimit(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := p.takeSlot(ctx); err != nil {
		return nil, err
	}
	socket, err := p.connect(ctx, to)
	if err != nil {
		<-p.slots
		return nil, err
	}
	forget := context.AfterFunc(p.lifetime, func() { _ = socket.Close() })
	return &conn{Conn: socket, release: sync.OnceFunc(func() {
		forget()
		<-p.slots
	})}, nil
}

// takeSlot waits briefly for room, which it makes by closing idle connections.
func (p *pool) takeSlot(ctx context.Context) error {
	select {
	case <-p.lifetime.Done():
		return net.ErrClosed
	case p.slots <- struct{}{}:
		return nil
	default:
	}
	for giveUp := time.Now().Add(roomTimeout); time.Now().Before(giveUp); {
		// One sweep serves all who wait.
		if p.sweeping.CompareAndSwap(false, true) {
			p.closeIdle()
			time.AfterFunc(sweepInterval, func() { p.sweeping.Store(false) })
		}
		select {
		case p.slots <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(sweepInterval):
		}
	}
	return errNoRoom
}

// conn is a connection that holds one of the pool's slots until it closes.
type conn struct {
	net.Conn
	release  func()
	requests atomic.Int32 // under way on it
}

func (c *conn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
