package signature

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	privatePrefix    = "whsk_"
	publicPrefix     = "whpk_"
	asymmetricPrefix = "v1a,"
)

// PrivateKey signs with ed25519. Its receivers hold only the [PublicKey].
type PrivateKey struct{ key ed25519.PrivateKey }

// PublicKey verifies what its [PrivateKey] signed.
type PublicKey struct{ key ed25519.PublicKey }

// NewPrivateKey returns a new random key.
func NewPrivateKey() PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // never fails
	return PrivateKey{key}
}

// ParsePrivateKey reads "whsk_" and the base64 of a 32-byte seed, or of the
// seed followed by its public key. Errors never repeat the text.
func ParsePrivateKey(text string) (PrivateKey, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), privatePrefix)
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize {
		return PrivateKey{}, errors.New(`an ed25519 key must be "whsk_" followed by the standard base64 of 32 or 64 bytes`)
	}
	key := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if len(raw) == ed25519.PrivateKeySize && !key.Equal(ed25519.PrivateKey(raw)) {
		return PrivateKey{}, errors.New("the ed25519 key's second half is not the public key of its first")
	}
	return PrivateKey{key}, nil
}

// Text returns the key in the form to store.
func (k PrivateKey) Text() string { return privatePrefix + base64.StdEncoding.EncodeToString(k.key) }

// String hides the key, so that printing it does not leak it.
func (PrivateKey) String() string { return privatePrefix + "********" }

// GoString hides the key from the %#v verb.
func (k PrivateKey) GoString() string { return k.String() }

// Public returns the key that receivers verify with.
func (k PrivateKey) Public() PublicKey { return PublicKey{k.key.Public().(ed25519.PublicKey)} }

// Sign returns the signature, "v1a,<base64>", of a message sent at the given time.
func (k PrivateKey) Sign(id string, at time.Time, body []byte) string {
	return asymmetricPrefix + base64.StdEncoding.EncodeToString(ed25519.Sign(k.key, signedText(id, at, body)))
}

func signedText(id string, at time.Time, body []byte) []byte {
	return append(fmt.Appendf(make([]byte, 0, len(id)+len(body)+16), "%s.%d.", id, at.Unix()), body...)
}

// ParsePublicKey reads "whpk_" and the base64 of 32 bytes.
func ParsePublicKey(text string) (PublicKey, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), publicPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(key) != ed25519.PublicKeySize {
		return PublicKey{}, errors.New(`a public key must be "whpk_" followed by the standard base64 of 32 bytes`)
	}
	return PublicKey{key}, nil
}

// String returns the key in the form that [ParsePublicKey] reads.
func (k PublicKey) String() string { return publicPrefix + base64.StdEncoding.EncodeToString(k.key) }

// maxSignatures bounds the work that one request can cause.
const maxSignatures = 16

// VerifyEd25519 is [Verify] for an endpoint that signs with ed25519.
func VerifyEd25519(header http.Header, body []byte, keys ...PublicKey) error {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(k PublicKey) bool { return k.key == nil }) {
		return ErrNoSecret
	}
	at, err := signedAt(header)
	if err != nil {
		return err
	}
	text, given := signedText(header.Get(HeaderID), at, body), strings.Fields(header.Get(HeaderSignature))
	for _, entry := range given[:min(len(given), maxSignatures)] {
		encoded, asymmetric := strings.CutPrefix(entry, asymmetricPrefix)
		signature, err := base64.StdEncoding.DecodeString(encoded)
		if asymmetric && err == nil && slices.ContainsFunc(keys, func(k PublicKey) bool { return ed25519.Verify(k.key, text, signature) }) {
			return nil
		}
	}
	return ErrMismatch
}
