package client

import (
	"bytes"
	"encoding/json"
)

// Settings are what an endpoint's owner chooses. A zero field takes its default.
type Settings struct {
	URL            string            `json:"url,omitzero"`
	EnabledEvents  []string          `json:"enabled_events,omitzero"` // exact types, families such as "order.*", or "*"
	Channels       []string          `json:"channels,omitzero"`
	Filter         string            `json:"filter,omitzero"` // a CEL expression
	Description    string            `json:"description,omitzero"`
	Metadata       map[string]string `json:"metadata,omitzero"`
	ExternalID     string            `json:"external_id,omitzero"` // unique in the account
	Status         string            `json:"status,omitzero"`      // enabled, paused or disabled
	Timeout        Duration          `json:"timeout,omitzero"`
	RetrySchedule  []Duration        `json:"retry_schedule,omitzero"` // nil is the server's; empty, no retries
	MaxConcurrency int               `json:"max_concurrency,omitzero"`
	RateLimit      float64           `json:"rate_limit,omitzero"` // requests a second
	Ordering       string            `json:"ordering,omitzero"`   // none, key or endpoint
	Format         string            `json:"format,omitzero"`     // snapshot, thin, raw or cloudevents
	ThinFields     []string          `json:"thin_fields,omitzero"`
	APIVersion     string            `json:"api_version,omitzero"`
	Signature      Signature         `json:"signature,omitzero"`
	Headers        map[string]string `json:"headers,omitzero"` // their values are masked when read
	Auth           Auth              `json:"auth,omitzero"`
	TLS            TLS               `json:"tls,omitzero"`
	Handshake      bool              `json:"handshake,omitzero"` // send nothing until the URL has consented
}

// EndpointChange holds the [Settings] to change, each made by [Set] or [Reset].
type EndpointChange struct {
	URL            Field[string]            `json:"url,omitzero"`
	EnabledEvents  Field[[]string]          `json:"enabled_events,omitzero"`
	Channels       Field[[]string]          `json:"channels,omitzero"`
	Filter         Field[string]            `json:"filter,omitzero"`
	Description    Field[string]            `json:"description,omitzero"`
	Metadata       Field[map[string]string] `json:"metadata,omitzero"`
	ExternalID     Field[string]            `json:"external_id,omitzero"`
	Status         Field[string]            `json:"status,omitzero"`
	Timeout        Field[Duration]          `json:"timeout,omitzero"`
	RetrySchedule  Field[[]Duration]        `json:"retry_schedule,omitzero"`
	MaxConcurrency Field[int]               `json:"max_concurrency,omitzero"`
	RateLimit      Field[float64]           `json:"rate_limit,omitzero"`
	Ordering       Field[string]            `json:"ordering,omitzero"`
	Format         Field[string]            `json:"format,omitzero"`
	ThinFields     Field[[]string]          `json:"thin_fields,omitzero"`
	APIVersion     Field[string]            `json:"api_version,omitzero"`
	Signature      Field[Signature]         `json:"signature,omitzero"`
	Headers        Field[map[string]string] `json:"headers,omitzero"`
	Auth           Field[Auth]              `json:"auth,omitzero"`
	TLS            Field[TLS]               `json:"tls,omitzero"`
	Handshake      Field[bool]              `json:"handshake,omitzero"`
}

// Signature says how deliveries are signed: by a name, or by a scheme of your own.
type Signature struct {
	Name   string // standard, ed25519, stripe, github or shopify
	Scheme *Scheme
}

// MarshalJSON implements [json.Marshaler].
func (s Signature) MarshalJSON() ([]byte, error) {
	if s.Scheme != nil {
		return json.Marshal(s.Scheme)
	}
	return json.Marshal(s.Name)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Signature) UnmarshalJSON(text []byte) error {
	if *s = (Signature{}); bytes.HasPrefix(text, []byte("{")) {
		return json.Unmarshal(text, &s.Scheme)
	}
	return json.Unmarshal(text, &s.Name)
}

// Scheme describes an existing HMAC signature.
type Scheme struct {
	Hash      string            `json:"hash,omitzero"`
	Encoding  string            `json:"encoding,omitzero"`
	Key       string            `json:"key,omitzero"`    // how the secret becomes the key: text, base64 or hex
	Signed    string            `json:"signed,omitzero"` // such as "{timestamp}.{body}"
	Headers   map[string]string `json:"headers"`         // one of them with {signature}
	Separator string            `json:"separator,omitzero"`
}

// Auth is how Doorbell proves itself to a receiver.
type Auth struct {
	Type         string   `json:"type"` // basic, bearer or oauth2
	Username     string   `json:"username,omitzero"`
	Password     string   `json:"password,omitzero"`
	Token        string   `json:"token,omitzero"`
	TokenURL     string   `json:"token_url,omitzero"`
	ClientID     string   `json:"client_id,omitzero"`
	ClientSecret string   `json:"client_secret,omitzero"`
	Scopes       []string `json:"scopes,omitzero"`
	Audience     string   `json:"audience,omitzero"`
}

// TLS holds an endpoint's own certificates, as PEM.
type TLS struct {
	CA         string `json:"ca,omitzero"`
	ClientCert string `json:"client_cert,omitzero"`
	ClientKey  string `json:"client_key,omitzero"`
}
