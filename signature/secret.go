// Package signature signs and verifies webhooks as Standard Webhooks
// (https://www.standardwebhooks.com) lays down. Doorbell signs with it, and a
// receiver calls [Verify].
package signature

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

const (
	secretPrefix = "whsec_"
	newKeySize   = 32
	minKeySize   = 24
	maxKeySize   = 64
)

// Secret is the key that a sender and a receiver share. [ParseSecret] makes one.
type Secret struct{ key []byte }

// NewSecret returns the text of a new random secret.
func NewSecret() string {
	key := make([]byte, newKeySize)
	_, _ = rand.Read(key) // never fails
	return Secret{key}.Text()
}

// ParseSecret reads "whsec_" and the padded base64 of 24 to 64 bytes, the form
// that every official library accepts. The prefix may be left out, and space
// around the text is ignored. Errors never repeat the text.
func ParseSecret(text string) (Secret, error) {
	encoded := strings.TrimPrefix(strings.TrimSpace(text), secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	switch {
	case encoded == "":
		return Secret{}, errors.New("the secret is empty")
	case err != nil:
		return Secret{}, errors.New(`the secret must be "whsec_" followed by standard base64: letters, digits, "+" and "/", padded with "="`)
	case len(key) < minKeySize || len(key) > maxKeySize:
		return Secret{}, fmt.Errorf("the secret decodes to %d bytes; it must hold %d to %d", len(key), minKeySize, maxKeySize)
	}
	return Secret{key}, nil
}

// Text returns the secret in the form to store and to show to its owner.
func (s Secret) Text() string { return secretPrefix + base64.StdEncoding.EncodeToString(s.key) }

// String hides the key, so that printing a Secret does not leak it.
func (Secret) String() string { return secretPrefix + "********" }

// GoString hides the key from the %#v verb.
func (s Secret) GoString() string { return s.String() }
