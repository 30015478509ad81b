package bench

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"
)

// RelayCommand is the hidden `doorbell bench-relay`, which the bench starts.
type RelayCommand struct {
	Listen   string `required:"" help:"The loopback address to listen on."`
	InFlight int    `default:"128" help:"The most deliveries open at once; beyond it publishing waits."`
	CAFile   string `name:"ca-file" help:"The certificate authority of HTTPS receivers."`
}

// Run relays until ctx ends, then sends what it has accepted.
func (c *RelayCommand) Run(ctx context.Context) error {
	if !isLoopbackURL("http://" + c.Listen) {
		return errors.New("--listen must be on loopback: the relay checks no key")
	}
	if c.InFlight < 1 {
		return errors.New("--in-flight must be at least 1")
	}
	transport, err := c.transport()
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	r := newRelay(transport, c.InFlight)
	server := &http.Server{Addr: c.Listen, Handler: r.routes(), ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	err = errors.Join(err, server.Shutdown(context.WithoutCancel(ctx)))
	r.drain()
	return err
}

func (c *RelayCommand) transport() (*http.Transport, error) {
	transport := &http.Transport{
		MaxIdleConnsPerHost:   c.InFlight, // so that no connection is ever thrown away
		WriteBufferSize:       8 << 10,
		ResponseHeaderTimeout: 30 * time.Second,
		DisableCompression:    true,
		ForceAttemptHTTP2:     true,
	}
	if c.CAFile == "" {
		return transport, nil
	}
	authority, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no PEM certificate", c.CAFile)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}
