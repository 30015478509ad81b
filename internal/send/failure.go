package send

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	reasonNotHTTP     = "the reply is not valid HTTP"
	reasonLongHeaders = "the reply's headers are too large, or it has too many 1xx replies"
	reasonUnreachable = "the host is unreachable"
)

// failure is a kind of error. Its reason is fixed, because an error's own text
// can hold the URL or bytes that the receiver chose.
type failure struct {
	matches func(error) bool
	verdict webhook.Verdict
	reason  string
}

// failures is searched in order.
var failures = []failure{
	{lacksIPv6, webhook.Down, reasonUnreachable + " over IPv6"},
	{is(errNoRoom), webhook.OurFault, errNoRoom.Error()},
	{is(syscall.EMFILE, syscall.ENFILE), webhook.OurFault, "the sender has run out of file descriptors"},
	{is(syscall.EADDRNOTAVAIL, syscall.EADDRINUSE), webhook.OurFault, "the sender has no free local port"},
	{is(syscall.ENOBUFS, syscall.ENOMEM), webhook.OurFault, "the sender has run out of memory for connections"},
	{is(egress.ErrProxyDown), webhook.OurFault, egress.ErrProxyDown.Error()},
	{is(egress.ErrProxyFailed), webhook.OurFault, egress.ErrProxyFailed.Error()},
	{is(egress.ErrResolverDown), webhook.OurFault, egress.ErrResolverDown.Error()},

	{is(egress.ErrProxyDenied), webhook.Down, egress.ErrProxyDenied.Error()},
	{is(egress.ErrProxyUnreachable), webhook.Down, egress.ErrProxyUnreachable.Error()},
	{is(egress.ErrUnknownName), webhook.Down, egress.ErrUnknownName.Error()},
	{is(egress.ErrNameServers), webhook.Down, egress.ErrNameServers.Error()},
	{is(syscall.ECONNREFUSED), webhook.Down, "the connection was refused: nothing listens on that port"},
	{is(syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EHOSTDOWN), webhook.Down, reasonUnreachable},
	{is(context.DeadlineExceeded, os.ErrDeadlineExceeded, syscall.ETIMEDOUT), webhook.Down, "timeout: the host does not answer"},

	{hasExpired, webhook.Down, "the TLS certificate has expired or is not yet valid"},
	{isA[x509.HostnameError], webhook.Down, "the TLS certificate is for another host"},
	{isA[x509.UnknownAuthorityError], webhook.Down, "the TLS certificate is not from a trusted authority, or its chain is incomplete"},
	{isA[*tls.CertificateVerificationError], webhook.Down, "the TLS certificate is not valid"},
	{isA[tls.RecordHeaderError], webhook.Down, "the receiver does not speak TLS on that port"},
	{says("tls: certificate required"), webhook.Down, "the receiver requires a TLS client certificate"},
	{says("tls: bad certificate", "tls: unknown certificate authority", "tls: expired certificate"), webhook.Down, "the receiver does not accept the TLS client certificate"},
	{is(errHandshake), webhook.Down, errHandshake.Error()},

	{is(errLongReply), webhook.Rejected, reasonLongHeaders},
	{says("header list"), webhook.Rejected, reasonLongHeaders},
	{says("malformed", "Content-Length", "transfer encoding"), webhook.Rejected, reasonNotHTTP},

	{wasReset, webhook.Down, "the connection was reset"},
	{wasClosed, webhook.Down, "the receiver closed the connection without a reply"},
	{says("client connection lost"), webhook.Down, "the HTTP/2 connection stopped answering"},
	{says("stream error"), webhook.Down, "the HTTP/2 stream was reset"},
	{says("connection error"), webhook.Down, "the receiver broke the HTTP/2 protocol or its limits"},
}

// explainError says whose fault err is, and why in plain words.
func explainError(err error) (webhook.Verdict, string) {
	if refusal, ok := errors.AsType[egress.RefusedError](err); ok {
		return webhook.Down, refusal.Error()
	}
	for _, kind := range failures {
		if kind.matches(err) {
			return kind.verdict, kind.reason
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return webhook.Down, "the connection failed: " + errno.Error()
	}
	return webhook.Down, "the connection failed"
}

var wasReset = is(syscall.ECONNRESET, syscall.EPIPE)

func wasClosed(err error) bool {
	return is(io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, errTimedOut)(err) || says("GOAWAY", "client conn is closed", "client conn not usable", "client conn could not be established", "force closed")(err)
}

// wasDropped reports whether the connection ended before a reply came.
func wasDropped(err error) bool { return wasReset(err) || wasClosed(err) }

// wasTurnedAway matches what HTTP/2 says of a request that the receiver has not worked on.
// Some receivers call a stream over their limit a protocol error.
var wasTurnedAway = says("REFUSED_STREAM", "graceful shutdown GOAWAY", "client conn not usable", "PROTOCOL_ERROR; received from peer")

func hasExpired(err error) bool {
	invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
	return ok && invalid.Reason == x509.Expired
}

// lacksIPv6 spots a machine without IPv6, which gets the same error as one
// without a free port. Waiting would not help, so the ladder must be spent.
func lacksIPv6(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	if !ok || !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return false
	}
	to, ok := op.Addr.(*net.TCPAddr)
	return ok && to.IP.To4() == nil
}

func is(targets ...error) func(error) bool {
	return func(err error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// says matches the errors that net/http and crypto/tls do not export.
func says(phrases ...string) func(error) bool {
	return func(err error) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
	}
}
