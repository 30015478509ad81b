package webhook

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/signature"
)

// Limits and defaults of a rotation.
const (
	DefaultGrace = Day
	MaxGrace     = 90 * Day
	maxSecrets   = 5
)

// The signatures of Standard Webhooks.
const (
	SignatureStandard = "standard"
	SignatureEd25519  = "ed25519"
)

// Signature says how an endpoint's deliveries are signed: by a name, or by a
// scheme of its own. The zero value is Standard Webhooks.
type Signature struct {
	Name string
	Own  *Scheme
}

// MarshalJSON implements [json.Marshaler].
func (s Signature) MarshalJSON() ([]byte, error) {
	if s.Own != nil {
		return json.Marshal(s.Own, json.Deterministic(true))
	}
	return json.Marshal(cmp.Or(s.Name, SignatureStandard))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Signature) UnmarshalJSON(text []byte) error {
	if *s = (Signature{}); jsontext.Value(text).Kind() != '{' {
		if json.Unmarshal(text, &s.Name) != nil {
			return errSignature
		}
		return nil
	}
	err := Decode(text, &s.Own)
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Field = "signature." + refusal.Field
	}
	return err
}

var errSignature = Invalid("signature", "must be standard, ed25519, stripe, github, shopify, or an object that describes a scheme")

// Scheme returns nil for the signatures of Standard Webhooks.
func (s Signature) Scheme() *Scheme { return cmp.Or(s.Own, presets[s.Name]) }

func (s Signature) validate() error {
	if s.Own != nil {
		return s.Own.validate()
	}
	if s.Name != "" && s.Name != SignatureStandard && s.Name != SignatureEd25519 && s.Scheme() == nil {
		return errSignature
	}
	return nil
}

// Secret signs deliveries until it expires.
type Secret struct {
	Text      string    `json:"text"`
	ExpiresAt time.Time `json:"expires_at,omitzero"` // zero for the current one
}

func (s Secret) expired(at time.Time) bool { return !s.ExpiresAt.IsZero() && !at.Before(s.ExpiresAt) }

// Signable is what a signature can cover.
type Signable struct {
	ID, Type, Account string
	Target            *url.URL
	At                time.Time
	Body              []byte
}

// Sign returns the signatures of m: one for each secret in force, where there is room.
func (ep *Endpoint) Sign(m *Signable) (string, error) {
	signatures, separator := make([]string, 0, 2), " "
	scheme := ep.Signature.Scheme()
	for _, secret := range ep.Secrets {
		if secret.expired(m.At) {
			continue
		}
		one, err := ep.Signature.sign(secret.Text, m)
		if err != nil {
			return "", err
		}
		signatures = append(signatures, one)
	}
	switch {
	case len(signatures) == 0:
		return "", errors.New("the endpoint has no secret in force")
	case scheme != nil && scheme.Separator == "":
		return signatures[len(signatures)-1], nil // the oldest, which the receiver surely has
	case scheme != nil:
		separator = scheme.Separator
	}
	return strings.Join(signatures, separator), nil
}

func (s Signature) sign(text string, m *Signable) (string, error) {
	if scheme := s.Scheme(); scheme != nil {
		return scheme.sign(text, m)
	}
	if s.Name == SignatureEd25519 {
		key, err := privateKey(text)
		if err != nil {
			return "", err
		}
		return key.Sign(m.ID, m.At, m.Body), nil
	}
	secret, err := signature.ParseSecret(text)
	if err != nil {
		return "", err
	}
	return secret.Sign(m.ID, m.At, m.Body), nil
}

// privateKeys spares each attempt a derivation that costs as much as signing.
var privateKeys = NewCache[string, signature.PrivateKey](20_000)

func privateKey(text string) (signature.PrivateKey, error) {
	return privateKeys.Get(text, func() (signature.PrivateKey, error) { return signature.ParsePrivateKey(text) })
}

// Headers gives set the headers that carry signatures, which Sign returned for m.
func (s Signature) Headers(m *Signable, signatures string, set func(name, value string)) {
	scheme := s.Scheme()
	if scheme == nil {
		set("webhook-signature", signatures)
		return
	}
	for name, template := range scheme.Headers {
		set(name, expand(template, m, signatures))
	}
}

// secret checks a secret to import, or with no text makes one.
func (s Signature) secret(text string) (Secret, error) {
	scheme := s.Scheme()
	switch text = strings.TrimSpace(text); {
	case text != "":
	case s.Name == SignatureEd25519:
		text = signature.NewPrivateKey().Text()
	case scheme != nil && scheme.Key == "hex":
		key := make([]byte, 32)
		_, _ = rand.Read(key) // it never fails
		text = hex.EncodeToString(key)
	default:
		text = signature.NewSecret()
	}
	if err := CheckText("secret", text, 1024); err != nil {
		return Secret{}, err
	}
	if text == Mask || s.Name != SignatureEd25519 && strings.HasPrefix(text, "whsk_") {
		return Secret{}, Invalid("secret", `is not a secret for this signature; a "whsk_" key needs "signature": "ed25519"`)
	}
	if _, err := s.sign(text, &Signable{Target: &url.URL{}}); err != nil {
		return Secret{}, Invalid("secret", "%v", err)
	}
	if standard, err := signature.ParseSecret(text); err == nil && scheme == nil && s.Name != SignatureEd25519 {
		text = standard.Text()
	}
	return Secret{Text: text}, nil
}

// DropUnfitSecrets forgets the secrets that the signature cannot use: all of
// them, if the current one is such.
func (ep *Endpoint) DropUnfitSecrets() {
	unfit := func(s Secret) bool {
		checked, err := ep.Signature.secret(s.Text)
		return err != nil || checked.Text != s.Text
	}
	if len(ep.Secrets) > 0 && unfit(ep.Secrets[0]) {
		ep.Secrets = nil
	}
	ep.Secrets = slices.DeleteFunc(slices.Clone(ep.Secrets), unfit)
}

// HasSecret reports whether text is the current secret, as it is shown or as it was imported.
func (ep *Endpoint) HasSecret(text string) bool {
	given, err := ep.Signature.secret(text)
	return text == ep.ReceiverSecret() || err == nil && given.Text == ep.Secrets[0].Text
}

// Rotate makes text, or else a new secret, the current one. Earlier ones sign
// on for grace at most.
func (ep *Endpoint) Rotate(now time.Time, text string, grace time.Duration) error {
	current, err := ep.Signature.secret(text)
	if err != nil {
		return err
	}
	if grace > MaxGrace {
		return Invalid("grace", "must be at most 90d")
	}
	secrets := []Secret{current}
	for _, old := range ep.Secrets {
		if end := now.Add(grace); old.ExpiresAt.IsZero() || old.ExpiresAt.After(end) {
			old.ExpiresAt = end
		}
		if !old.expired(now) && old.Text != current.Text {
			secrets = append(secrets, old)
		}
	}
	if len(secrets) > maxSecrets {
		return Refuse(CodeLimit, "grace", `would leave more than %d secrets signing; wait, or end the earlier ones with "0s"`, maxSecrets)
	}
	ep.Secrets = secrets
	return nil
}

// PublicKey returns the current ed25519 key's public half, or "".
func (ep *Endpoint) PublicKey() string {
	if ep.Signature.Name != SignatureEd25519 || len(ep.Secrets) == 0 {
		return ""
	}
	key, err := privateKey(ep.Secrets[0].Text)
	if err != nil {
		return ""
	}
	return key.Public().String()
}

// ReceiverSecret returns what a receiver verifies with. A private key never leaves.
func (ep *Endpoint) ReceiverSecret() string {
	if ep.Signature.Name == SignatureEd25519 {
		return ep.PublicKey()
	}
	return ep.Secrets[0].Text
}
