package bench

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/doorbellhq/doorbell/signature"
)

const maxDeliverySize = 2 * maxPayloadSize

// discardLog silences complaints about connections cut on purpose.
var discardLog = log.New(io.Discard, "", 0)

func listenOnLoopback(ctx context.Context) (net.Listener, error) {
	// No keep-alive probes: they cost four system calls a connection.
	return (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp4", "127.0.0.1:0")
}

// listen serves the fleet on new ports until ctx ends, and returns their URLs.
func (f *fleet) listen(ctx context.Context, ports int, security *receiverTLS, netHTTP bool) ([]string, error) {
	scheme, serve := "http://", f.plainServer(ctx).Serve
	if security != nil || netHTTP {
		server := f.standardServer(security)
		context.AfterFunc(ctx, func() { _ = server.Close() })
		serve = server.Serve
		if security != nil {
			scheme, serve = "https://", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		}
	}
	urls := make([]string, ports)
	for i := range urls {
		listener, err := listenOnLoopback(ctx)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		go func() { _ = serve(listener) }() // one that fails shows as lost deliveries
		urls[i] = scheme + listener.Addr().String()
	}
	return urls, nil
}

// plainServer is on fasthttp, to leave the processor to the server under test.
func (f *fleet) plainServer(ctx context.Context) *fasthttp.Server {
	handle := func(c *fasthttp.RequestCtx) {
		header := &c.Request.Header
		status := f.receive(header.RequestURI(), c.PostBody(), func() http.Header {
			signed := http.Header{}
			for _, name := range []string{signature.HeaderID, signature.HeaderTimestamp, signature.HeaderSignature} {
				signed.Set(name, string(header.Peek(name)))
			}
			return signed
		})
		if status == noAnswer {
			hangUntilClosed(ctx, c.Conn())
			return
		}
		c.SetStatusCode(status)
	}
	return &fasthttp.Server{
		Handler:               handle,
		Logger:                discardLog,
		MaxRequestBodySize:    maxDeliverySize,
		ReadBufferSize:        8 << 10,
		NoDefaultServerHeader: true,
		NoDefaultContentType:  true,
		NoDefaultDate:         true,
	}
}

// hangUntilClosed frees the descriptor as soon as the sender gives up.
func hangUntilClosed(ctx context.Context, conn net.Conn) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	_, _ = conn.Read(make([]byte, 1))
	_ = conn.Close()
}

// standardServer is on net/http for both protocols of HTTPS, so that they can
// be compared: fasthttp has no HTTP/2. Without security it serves plain HTTP.
func (f *fleet) standardServer(security *receiverTLS) *http.Server {
	handle := func(w http.ResponseWriter, r *http.Request) {
		var status int
		if !withBody(w, r, func(body []byte) error {
			status = f.receive([]byte(r.RequestURI), body, func() http.Header { return r.Header })
			return nil
		}) {
			return
		}
		if status == noAnswer {
			<-r.Context().Done()
			return
		}
		w.WriteHeader(status)
	}
	server := &http.Server{Handler: http.HandlerFunc(handle), ReadHeaderTimeout: time.Minute, ErrorLog: discardLog}
	if security != nil {
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{security.certificate}}
		server.Protocols = new(http.Protocols)
		server.Protocols.SetHTTP1(!security.http2)
		server.Protocols.SetHTTP2(security.http2)
	}
	return server
}
