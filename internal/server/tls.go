package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// certificateLife is how soon a renewed certificate is taken up.
const certificateLife = time.Minute

// tlsConfig returns nil for plain HTTP.
func (c *Config) tlsConfig() (*tls.Config, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		return nil, nil
	}
	if c.TLSCert == "" || c.TLSKey == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		current.Store(&certificate)
		return nil
	}
	reload := &rate.Sometimes{Interval: certificateLife}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		reload.Do(func() {
			if err := load(); err != nil {
				slog.Warn("keeping the earlier certificate", "error", err)
			}
		})
		return current.Load(), nil
	}}, load()
}
