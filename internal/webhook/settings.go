package webhook

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Limits and defaults of an endpoint's settings.
const (
	DefaultMaxConcurrency = 100
	MaxConcurrency        = 10_000
	MinTimeout            = time.Second
	MaxTimeout            = 30 * time.Second
	MaxRetries            = 50
	// MaxWait is how long a delivery may wait, whatever for.
	MaxWait = 7 * Day

	maxPatterns    = 500
	maxDescription = 2000
	maxMetadata    = 50
)

// DefaultLadder is the gaps between attempts, unless the operator or the endpoint has others.
const DefaultLadder = "5s,5m,30m,2h,5h,10h,14h,20h,24h"

// Format is the shape of a delivery's body.
type Format string

// The formats.
const (
	FormatSnapshot    Format = "snapshot"
	FormatThin        Format = "thin"
	FormatRaw         Format = "raw"
	FormatCloudEvents Format = "cloudevents"
)

// Settings are the fields of an endpoint that its owner may set.
type Settings struct {
	URL            string            `json:"url" doc:"Where events are POSTed. A user and password in it become Basic auth."`
	EnabledEvents  []string          `json:"enabled_events" doc:"Event types to receive: exact, \"order.*\" for all below \"order.\", or \"*\" (the default)."`
	Channels       []string          `json:"channels,omitzero" doc:"If set, only events published to one of these."`
	Filter         string            `json:"filter,omitzero" doc:"A CEL expression over type, data and channels, which must be true."`
	Description    string            `json:"description"`
	Metadata       map[string]string `json:"metadata" doc:"Up to 50 pairs for your own use."`
	ExternalID     string            `json:"external_id,omitzero" doc:"Your own id for it, unique in the account."`
	Status         Status            `json:"status" enum:"enabled,paused,disabled" doc:"Deliveries wait while paused, and are skipped while disabled."`
	Timeout        Duration          `json:"timeout,omitzero" doc:"1s to 30s. Unset, the server's --timeout holds."`
	RetrySchedule  []Duration        `json:"retry_schedule,omitzero" doc:"The gaps between attempts; [] for no retries. Unset, the server's --retry-schedule holds."`
	MaxConcurrency int               `json:"max_concurrency" doc:"The most requests open at once (default 100)."`
	RateLimit      float64           `json:"rate_limit,omitzero" doc:"The most requests a second. Unset, there is no limit."`
	Ordering       Ordering          `json:"ordering" enum:"none,key,endpoint" doc:"Send in publish order, one at a time, per ordering_key or for the whole endpoint."`
	Format         Format            `json:"format" enum:"snapshot,thin,raw,cloudevents" doc:"snapshot is the envelope with the data; thin, with only thin_fields of it; raw is the data alone."`
	ThinFields     []string          `json:"thin_fields,omitzero" doc:"Paths into the data, such as \"id\" or \"customer.email\"."`
	APIVersion     string            `json:"api_version,omitzero" doc:"Pins the data's shape to this version or the one before it."`
	Signature      Signature         `json:"signature" doc:"standard, ed25519, stripe, github, shopify, or a scheme of your own."`
	Headers        map[string]string `json:"headers,omitzero" doc:"Sent with every request. Their values are masked when read."`
	Auth           *Auth             `json:"auth,omitzero"`
	TLS            TLS               `json:"tls,omitzero"`
	Handshake      bool              `json:"handshake" doc:"Send nothing until the URL has consented by the CloudEvents handshake."`
}

// DefaultSettings returns what a new endpoint starts from.
func DefaultSettings() Settings {
	return Settings{
		EnabledEvents:  []string{"*"},
		Status:         Enabled,
		MaxConcurrency: DefaultMaxConcurrency,
		Ordering:       Unordered,
		Format:         FormatSnapshot,
		Signature:      Signature{Name: SignatureStandard},
	}
}

// Validate checks all but the URL, which [ParseURL] does, and trims what
// people paste with spaces around it.
func (s *Settings) Validate() error {
	if err := s.validatePatterns(); err != nil {
		return err
	}
	if err := s.validateNotes(); err != nil {
		return err
	}
	if err := cmp.Or(CheckText("external_id", s.ExternalID, MaxName), s.validateCredentials(), s.validateContract()); err != nil {
		return err
	}
	switch {
	case !slices.Contains([]Status{Enabled, Paused, Disabled}, s.Status):
		return Invalid("status", "must be enabled, paused or disabled")
	case !slices.Contains([]Ordering{Unordered, OrderedByKey, OrderedByEndpoint}, s.Ordering):
		return Invalid("ordering", "must be none, key or endpoint")
	case s.Timeout != 0 && (s.Timeout.Std() < MinTimeout || s.Timeout.Std() > MaxTimeout):
		return Invalid("timeout", "must be between %s and %s", MinTimeout, MaxTimeout)
	case s.MaxConcurrency < 1 || s.MaxConcurrency > MaxConcurrency:
		return Invalid("max_concurrency", "must be between 1 and %d", MaxConcurrency)
	case s.RateLimit != 0 && (s.RateLimit < 0.001 || s.RateLimit > 1e6):
		return Invalid("rate_limit", "must be between 0.001 and 1000000 requests a second")
	}
	return CheckSchedule("retry_schedule", s.RetrySchedule)
}

// CheckSchedule checks the gaps of a retry ladder.
func CheckSchedule(field string, gaps []Duration) error {
	if len(gaps) > MaxRetries {
		return Invalid(field, "has %d gaps; the limit is %d", len(gaps), MaxRetries)
	}
	var span time.Duration
	for _, gap := range gaps {
		if gap <= 0 {
			return Invalid(field, "every gap must be longer than zero")
		}
		if span += gap.Std(); gap.Std() > MaxWait || span > MaxWait {
			return Invalid(field, "spans more than 7 days, after which a delivery expires")
		}
	}
	return nil
}

func (s *Settings) validatePatterns() error {
	const field = "enabled_events"
	if len(s.EnabledEvents) == 0 || len(s.EnabledEvents) > maxPatterns {
		return Invalid(field, `must name between 1 and %d event types; ["*"] means all`, maxPatterns)
	}
	for i, pattern := range s.EnabledEvents {
		s.EnabledEvents[i] = strings.TrimSpace(pattern)
		if err := CheckPattern(field, s.EnabledEvents[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) validateNotes() error {
	if err := checkNote("description", s.Description); err != nil {
		return err
	}
	if len(s.Metadata) > maxMetadata {
		return Invalid("metadata", "has %d keys; the limit is %d", len(s.Metadata), maxMetadata)
	}
	for key, value := range s.Metadata {
		if err := CheckText("metadata", key, MaxName); err != nil {
			return err
		}
		if err := checkNote("metadata."+key, value); err != nil {
			return err
		}
	}
	return nil
}

var lineBreaks = strings.NewReplacer("\n", " ", "\r", " ", "\t", " ")

// checkNote checks free text, which may run over several lines.
func checkNote(field, text string) error {
	return CheckText(field, lineBreaks.Replace(text), maxDescription)
}
