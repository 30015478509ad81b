package server

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const minKeyLength = 32

// Storage says where an installation keeps its data.
type Storage struct {
	Data          string `help:"Directory for the SQLite file and generated keys." default:"./doorbell-data" env:"DOORBELL_DATA" placeholder:"DIR"`
	Database      string `help:"A postgres:// URL, in place of SQLite." env:"DOORBELL_DATABASE" placeholder:"URL"`
	EncryptionKey string `help:"Base64 of 32 bytes that encrypts stored secrets. Required with --database; otherwise generated into the data directory." env:"DOORBELL_ENCRYPTION_KEY" placeholder:"KEY"`
}

// Config holds the settings of "doorbell serve".
type Config struct {
	Listen string `help:"Address to serve on." default:"127.0.0.1:8470" env:"DOORBELL_LISTEN" placeholder:"HOST:PORT"`
	Storage
	APIKey string `help:"The first admin key, 32 characters or more. The default is generated into the data directory." env:"DOORBELL_API_KEY" placeholder:"KEY"`

	AllowCIDR []string `name:"allow-cidr" help:"Internal ranges that endpoints may be in." env:"DOORBELL_ALLOW_CIDR" placeholder:"CIDR"`
	AllowHTTP bool     `name:"allow-http" help:"Allow endpoints without TLS." env:"DOORBELL_ALLOW_HTTP"`
	Dev       bool     `help:"Allow endpoints on this machine, with or without TLS." env:"DOORBELL_DEV"`
	CAFile    string   `name:"ca-file" help:"PEM certificates to trust besides the system's." env:"DOORBELL_CA_FILE" placeholder:"FILE"`

	RetrySchedule    []webhook.Duration `help:"The gaps between attempts." default:"${ladder}" env:"DOORBELL_RETRY_SCHEDULE"`
	Timeout          webhook.Duration   `help:"How long an attempt may take." default:"15s" env:"DOORBELL_TIMEOUT"`
	DisableAfter     webhook.Duration   `help:"Disable an endpoint that has failed for this long." default:"5d" env:"DOORBELL_DISABLE_AFTER"`
	MaxEndpoints     int                `help:"Endpoints for an account without a limit of its own." default:"100" env:"DOORBELL_MAX_ENDPOINTS"`
	EndpointDefaults string             `help:"JSON fields that new endpoints start from." env:"DOORBELL_ENDPOINT_DEFAULTS" placeholder:"JSON"`
	Paused           bool               `help:"Pause all sending, until POST /v1/sending/resume." env:"DOORBELL_PAUSED"`

	SMTPURL  string `name:"smtp-url" help:"Mail server for notices, as smtp://user:password@host:587 or smtps://host." env:"DOORBELL_SMTP_URL" placeholder:"URL"`
	SMTPFrom string `name:"smtp-from" help:"Sender of those mails." env:"DOORBELL_SMTP_FROM" placeholder:"ADDRESS"`
}

func (c *Config) check() error {
	switch {
	case c.APIKey != "" && len(c.APIKey) < minKeyLength:
		return fmt.Errorf("--api-key has %d characters, and needs %d or more", len(c.APIKey), minKeyLength)
	case c.Timeout <= 0 || c.Timeout.Std() > 10*webhook.MaxTimeout:
		return errors.New("--timeout must be above zero and at most 5m")
	case c.DisableAfter <= 0:
		return errors.New("--disable-after must be above zero")
	case c.MaxEndpoints < 1 || c.MaxEndpoints > webhook.MaxEndpoints:
		return fmt.Errorf("--max-endpoints must be between 1 and %d", webhook.MaxEndpoints)
	}
	if err := webhook.CheckText("--api-key", c.APIKey, 1024); err != nil {
		return err
	}
	return webhook.CheckSchedule("--retry-schedule", c.RetrySchedule)
}

func (c *Config) guard() (egress.Guard, error) {
	guard := egress.Guard{AllowHTTP: c.AllowHTTP, Dev: c.Dev}
	for _, text := range strings.Fields(strings.Join(c.AllowCIDR, " ")) {
		prefix, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return guard, fmt.Errorf("--allow-cidr: %q is not a range such as 10.0.0.0/8", text)
		}
		guard.AllowCIDRs = append(guard.AllowCIDRs, prefix.Masked())
	}
	return guard, nil
}

// rootCAs returns nil for the system's.
func (c *Config) rootCAs() (*x509.CertPool, error) {
	if c.CAFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	pool, err := x509.SystemCertPool()
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("--ca-file: %s holds no PEM certificate", c.CAFile)
	}
	return pool, err
}
