package server

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const minKeyLength = 32

// Storage says where an installation keeps its data.
type Storage struct {
	Data          string `help:"Directory for the SQLite file and generated keys." default:"./doorbell-data" env:"DOORBELL_DATA" placeholder:"DIR"`
	Database      string `help:"A postgres:// URL, in place of SQLite." env:"DOORBELL_DATABASE" placeholder:"URL"`
	EncryptionKey string `help:"Base64 of 32 bytes that encrypts stored secrets. Required with --database; otherwise generated into the data directory." env:"DOORBELL_ENCRYPTION_KEY" placeholder:"KEY"`
}

// Validate is called when the command line is read. Errors name the directory, so it must hold no password.
func (s *Storage) Validate() error {
	if strings.Contains(s.Data, "://") {
		return errors.New("--data takes a directory; a URL goes in --database")
	}
	return nil
}

// Config holds the settings of "doorbell serve".
type Config struct {
	Listen        string           `help:"Address to serve on." default:"127.0.0.1:8470" env:"DOORBELL_LISTEN" placeholder:"HOST:PORT"`
	TLSCert       string           `name:"tls-cert" help:"PEM certificate to serve HTTPS with. It is read again every minute." env:"DOORBELL_TLS_CERT" placeholder:"FILE"`
	TLSKey        string           `name:"tls-key" help:"Its private key." env:"DOORBELL_TLS_KEY" placeholder:"FILE"`
	PublicURL     string           `name:"public-url" help:"Where others reach this server. Handshakes give its host as their origin, and offer a callback there." env:"DOORBELL_PUBLIC_URL" placeholder:"URL"`
	Roles         []string         `help:"What this node does: api takes events and serves the pages, sender delivers." default:"api,sender" env:"DOORBELL_ROLES"`
	ShutdownDelay webhook.Duration `help:"After SIGTERM, fail /readyz for this long while serving on, so that a load balancer notices." default:"0s" env:"DOORBELL_SHUTDOWN_DELAY"`
	Storage
	PreviousEncryptionKey string `help:"The key to rotate out: stored secrets are encrypted again under --encryption-key." env:"DOORBELL_PREVIOUS_ENCRYPTION_KEY" placeholder:"KEY"`
	APIKey                string `help:"The first admin key, 32 characters or more. The default is generated into the data directory." env:"DOORBELL_API_KEY" placeholder:"KEY"`

	AllowCIDR        []string `name:"allow-cidr" help:"Internal ranges that endpoints may be in." env:"DOORBELL_ALLOW_CIDR" placeholder:"CIDR"`
	AllowHTTP        bool     `name:"allow-http" help:"Allow endpoints without TLS." env:"DOORBELL_ALLOW_HTTP"`
	Dev              bool     `help:"Allow endpoints on this machine, with or without TLS." env:"DOORBELL_DEV"`
	CAFile           string   `name:"ca-file" help:"PEM certificates to trust besides the system's." env:"DOORBELL_CA_FILE" placeholder:"FILE"`
	EgressProxy      string   `help:"HTTP proxy that every outgoing request is tunnelled through." env:"DOORBELL_EGRESS_PROXY" placeholder:"URL"`
	EgressIPs        []string `name:"egress-ips" help:"The addresses that deliveries come from, to show in /v1/meta." env:"DOORBELL_EGRESS_IPS" placeholder:"IP"`
	RequireHandshake bool     `help:"Send to no URL that has not consented by the CloudEvents handshake." env:"DOORBELL_REQUIRE_HANDSHAKE"`

	RetrySchedule    []webhook.Duration `help:"The gaps between attempts." default:"${ladder}" env:"DOORBELL_RETRY_SCHEDULE"`
	Timeout          webhook.Duration   `help:"How long an attempt may take." default:"15s" env:"DOORBELL_TIMEOUT"`
	DisableAfter     webhook.Duration   `help:"Disable an endpoint that has failed for this long." default:"5d" env:"DOORBELL_DISABLE_AFTER"`
	MaxEndpoints     int                `help:"Endpoints for an account without a limit of its own." default:"100" env:"DOORBELL_MAX_ENDPOINTS"`
	EndpointDefaults string             `help:"JSON fields that new endpoints start from." env:"DOORBELL_ENDPOINT_DEFAULTS" placeholder:"JSON"`
	Paused           bool               `help:"Pause all sending, until POST /v1/sending/resume." env:"DOORBELL_PAUSED"`

	Sources
	History
	Disk
	Watching

	BrandName            string   `help:"Your platform's name, for the portal." env:"DOORBELL_BRAND_NAME" placeholder:"NAME"`
	BrandColor           string   `help:"Its colour, such as #4f46e5." env:"DOORBELL_BRAND_COLOR" placeholder:"HEX"`
	BrandLogo            string   `help:"An image file with its logo." env:"DOORBELL_BRAND_LOGO" placeholder:"FILE"`
	PortalFrameAncestors []string `help:"Origins whose pages may show the portal in a frame." env:"DOORBELL_PORTAL_FRAME_ANCESTORS" placeholder:"ORIGIN"`
	PublicCatalog        bool     `help:"Show the event catalog to anyone, at /public/catalog." env:"DOORBELL_PUBLIC_CATALOG"`

	SMTPURL  string `name:"smtp-url" help:"Mail server for notices, as smtp://user:password@host:587 or smtps://host." env:"DOORBELL_SMTP_URL" placeholder:"URL"`
	SMTPFrom string `name:"smtp-from" help:"Sender of those mails." env:"DOORBELL_SMTP_FROM" placeholder:"ADDRESS"`
}

func (c *Config) check() error {
	switch {
	case c.APIKey != "" && len(c.APIKey) < minKeyLength:
		return fmt.Errorf("--api-key has %d characters, and needs %d or more", len(c.APIKey), minKeyLength)
	case c.Timeout <= 0 || c.Timeout.Std() > 10*webhook.MaxTimeout:
		return errors.New("--timeout must be above zero and at most 5m")
	case c.NoArchive && c.Archive != "":
		return errors.New("give --archive or --no-archive, not both")
	case c.DisableAfter <= 0:
		return errors.New("--disable-after must be above zero")
	case c.MaxEndpoints < 1 || c.MaxEndpoints > webhook.MaxEndpoints:
		return fmt.Errorf("--max-endpoints must be between 1 and %d", webhook.MaxEndpoints)
	}
	for flag, url := range map[string]string{"--smtp-url": c.SMTPURL, "--egress-proxy": c.EgressProxy, "--otlp-endpoint": c.OTLPEndpoint} {
		if err := webhook.CheckUserinfo(url); err != nil {
			return fmt.Errorf("%s %w", flag, err)
		}
	}
	if c.Roles == nil {
		c.Roles = []string{cluster.RoleAPI, cluster.RoleSender}
	}
	c.Roles = slices.Compact(slices.Sorted(slices.Values(words(c.Roles))))
	if len(c.Roles) == 0 || slices.ContainsFunc(c.Roles, func(role string) bool { return role != cluster.RoleAPI && role != cluster.RoleSender }) {
		return fmt.Errorf("--roles takes api, sender or both, not %q", strings.Join(c.Roles, ","))
	}
	if _, err := ranges("--egress-ips", c.EgressIPs); err != nil {
		return err
	}
	if err := webhook.CheckText("--api-key", c.APIKey, 1024); err != nil {
		return err
	}
	return webhook.CheckSchedule("--retry-schedule", c.RetrySchedule)
}

// ranges reads addresses and ranges.
func ranges(flag string, texts []string) (prefixes []netip.Prefix, _ error) {
	for _, text := range words(texts) {
		prefix, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %q is not an address, or a range such as 10.0.0.0/8", flag, text)
		}
		prefixes = append(prefixes, prefix.Masked())
	}
	return prefixes, nil
}

// sending returns the sender's settings.
func (c *Config) sending() (config send.Config, err error) {
	config = send.Config{Guard: egress.Guard{AllowHTTP: c.AllowHTTP, Dev: c.Dev}, Timeout: c.Timeout.Std()}
	if config.Guard.AllowCIDRs, err = ranges("--allow-cidr", c.AllowCIDR); err != nil {
		return config, err
	}
	if config.RootCAs, err = c.rootCAs(); err != nil {
		return config, err
	}
	if c.EgressProxy != "" {
		if config.Proxy, err = egress.ParseProxy(strings.TrimSpace(c.EgressProxy)); err != nil {
			return config, fmt.Errorf("--egress-proxy %w", err)
		}
	}
	if c.PublicURL == "" {
		config.Origin, err = os.Hostname()
		return config, err
	}
	public, err := webhook.ParseURL("--public-url", c.PublicURL)
	if err != nil {
		return config, err
	}
	if public.User != nil || public.RawQuery != "" {
		return config, errors.New("--public-url must not have a user or a query")
	}
	c.PublicURL, config.Origin = strings.TrimRight(public.String(), "/"), public.Hostname()
	return config, nil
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
