package signature

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Tolerance is how far a request's timestamp may be from the receiver's clock.
// It limits how long a captured request can be replayed.
const Tolerance = 5 * time.Minute

// Every error from [Verify] wraps one of these.
var (
	ErrNoSecret      = errors.New("no secret to verify with")
	ErrMissingHeader = errors.New("missing header")
	ErrTimestamp     = errors.New("bad timestamp")
	ErrMismatch      = errors.New("no signature matches: check the secret, and that the body is the bytes received")
)

// Verify checks that a request was signed with one of the secrets, within
// [Tolerance] of now. The body must be the bytes received, not JSON that was
// parsed and written again. Pass both secrets during a rotation.
func Verify(header http.Header, body []byte, secrets ...Secret) error {
	// Anyone can sign with the empty key of a zero Secret.
	if len(secrets) == 0 || slices.ContainsFunc(secrets, func(s Secret) bool { return s.key == nil }) {
		return ErrNoSecret
	}
	at, err := signedAt(header)
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		want := []byte(secret.Sign(header.Get(HeaderID), at, body))
		for got := range strings.FieldsSeq(header.Get(HeaderSignature)) {
			if hmac.Equal([]byte(got), want) {
				return nil
			}
		}
	}
	return ErrMismatch
}

// signedAt returns the request's timestamp, if it is signed and recent.
func signedAt(header http.Header) (time.Time, error) {
	for _, name := range [...]string{HeaderID, HeaderTimestamp, HeaderSignature} {
		if header.Get(name) == "" {
			return time.Time{}, fmt.Errorf("%w: %s", ErrMissingHeader, strings.ToLower(name))
		}
	}
	seconds, err := strconv.ParseInt(header.Get(HeaderTimestamp), 10, 64)
	now := time.Now()
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%w: it is not a number of Unix seconds", ErrTimestamp)
	case seconds < now.Add(-Tolerance).Unix():
		return time.Time{}, fmt.Errorf("%w: it is more than %s old; the request is a replay, or a clock is wrong", ErrTimestamp, Tolerance)
	case seconds > now.Add(Tolerance).Unix():
		return time.Time{}, fmt.Errorf("%w: it is more than %s ahead; a clock is wrong", ErrTimestamp, Tolerance)
	}
	return time.Unix(seconds, 0), nil
}
