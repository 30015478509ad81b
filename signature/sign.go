package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"time"
)

// The headers of a signed request.
const (
	HeaderID        = "Webhook-Id"        // the same on every attempt
	HeaderTimestamp = "Webhook-Timestamp" // of the attempt, in Unix seconds
	HeaderSignature = "Webhook-Signature" // one signature per secret, separated by spaces
)

const versionPrefix = "v1,"

// Sign returns the signature, "v1,<base64>", of a message sent at the given time.
func (s Secret) Sign(id string, at time.Time, body []byte) string {
	// One buffer holds the signed prefix, then the sum and its text.
	buf := append(make([]byte, 0, 96), id...)
	buf = append(buf, '.')
	buf = strconv.AppendInt(buf, at.Unix(), 10)
	buf = append(buf, '.')

	mac := hmac.New(sha256.New, s.key)
	mac.Write(buf)
	mac.Write(body)
	sum := mac.Sum(buf[:0])

	text := append(sum[len(sum):], versionPrefix...)
	return string(base64.StdEncoding.AppendEncode(text, sum))
}
