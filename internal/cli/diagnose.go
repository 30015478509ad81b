package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/signature"
)

type signedRequest struct {
	id, timestamp, signatures string
	body                      []byte
}

// finding says whether a request verifies, and why not.
type finding struct {
	Valid  bool   `json:"valid"`
	Reason string `json:"reason,omitzero"`
	Detail string `json:"detail"`
}

func fault(reason, format string, args ...any) finding {
	return finding{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// verifier is a key, which unlike those of package signature may be a wrong reading of a secret.
type verifier struct {
	version string
	key     []byte
}

func parseVerifier(secret string) (v verifier, err error) {
	if strings.HasPrefix(secret, "whpk_") {
		_, err = signature.ParsePublicKey(secret)
		v.version = "v1a"
	} else {
		_, err = signature.ParseSecret(secret)
		v.version = "v1"
	}
	v.key, _ = base64.StdEncoding.DecodeString(secret[strings.IndexByte(secret, '_')+1:]) // err covers it
	return v, err
}

func (v verifier) matches(signatures [][]byte, text []byte) bool {
	if v.version == "v1a" {
		return slices.ContainsFunc(signatures, func(s []byte) bool { return ed25519.Verify(v.key, text, s) })
	}
	mac := hmac.New(sha256.New, v.key)
	mac.Write(text)
	return slices.ContainsFunc(signatures, func(s []byte) bool { return hmac.Equal(s, mac.Sum(nil)) })
}

func (r signedRequest) text(body []byte) []byte {
	return append([]byte(r.id+"."+r.timestamp+"."), body...)
}

// read returns the signatures of a version, or what is wrong with their header.
func (r signedRequest) read(version string) (signatures [][]byte, _ finding) {
	wrong := fault("malformed_header", `webhook-signature must be "%s," and base64; several are separated by spaces.`, version)
	for entry := range strings.FieldsSeq(r.signatures) {
		given, encoded, _ := strings.Cut(entry, ",")
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		_, notHex := hex.DecodeString(encoded)
		switch {
		case given == version && notHex == nil && len(encoded) == 2*sha256.Size:
			wrong = fault("malformed_header", "The signature is written in hex; it must be base64.")
		case given == version && err == nil && (len(decoded) == sha256.Size || len(decoded) == ed25519.SignatureSize):
			signatures = append(signatures, decoded)
		case given != version && (given == "v1" || given == "v1a"):
			wrong = fault("wrong_kind_of_key", "A v1 signature needs the secret (whsec_…), and a v1a one the public key (whpk_…). This one is %s.", given)
		case strings.HasPrefix(entry, "t="), strings.HasPrefix(entry, "sha256="):
			wrong = fault("malformed_header", "That is a signature in Stripe's or GitHub's style; this command checks Standard Webhooks.")
		}
	}
	return signatures, wrong
}

func diagnose(r signedRequest, secret string, ignoreTime bool) finding {
	for _, header := range [][2]string{{"id", r.id}, {"timestamp", r.timestamp}, {"signature", r.signatures}} {
		if header[1] == "" {
			return fault("missing_header", "There is no webhook-%s header. Give it with --%[1]s, or in --headers.", header[0])
		}
	}
	seconds, err := strconv.ParseInt(r.timestamp, 10, 64)
	if err != nil || len(r.timestamp) > 11 {
		return fault("malformed_header", "webhook-timestamp must be whole Unix seconds, not milliseconds or a date.")
	}
	key, err := parseVerifier(secret)
	if err != nil {
		return fault("malformed_secret", "The secret cannot be read: %v.", err)
	}
	signatures, wrong := r.read(key.version)
	if len(signatures) == 0 {
		return wrong
	}
	if !key.matches(signatures, r.text(r.body)) {
		return explainMismatch(r, key, secret, signatures)
	}
	if at := time.Unix(seconds, 0); !ignoreTime && time.Since(at).Abs() > signature.Tolerance {
		return fault("timestamp", "The signature matches, but its time, %s, is %s from this clock, and receivers allow %s. For a saved request, give --ignore-time.",
			moment(at), time.Since(at).Abs().Round(time.Second), signature.Tolerance)
	}
	return finding{Valid: true, Detail: "The signature matches."}
}

// explainMismatch undoes the usual mistakes, one at a time, until the signature matches.
func explainMismatch(r signedRequest, key verifier, secret string, signatures [][]byte) finding {
	for _, change := range bodyChanges(r.body) {
		if key.matches(signatures, r.text(change.before)) {
			return fault("body_changed", "The secret is right, but the body was changed after it was signed: %s. Verify the bytes as they arrive.", change.what)
		}
	}
	bare := strings.TrimPrefix(secret, "whsec_")
	for _, text := range []string{bare, "whsec_" + bare} {
		if (verifier{"v1", []byte(text)}).matches(signatures, r.text(r.body)) {
			return fault("secret_not_decoded", `This signature was made with the secret's text as the key. The key is what follows "whsec_", decoded from base64.`)
		}
	}
	if key.matches(signatures, r.body) || key.matches(signatures, append([]byte(r.timestamp+"."), r.body...)) {
		return fault("wrong_signed_text", `This signature leaves out a part of the signed text, which is "ID.TIMESTAMP.BODY".`)
	}
	var envelope struct {
		ID string `json:"id"`
	}
	if json.Unmarshal(r.body, &envelope) == nil && envelope.ID != r.id {
		if other := (signedRequest{id: envelope.ID, timestamp: r.timestamp}); key.matches(signatures, other.text(r.body)) {
			return fault("wrong_id", "The signature is for the id in the body, %s, and not for the webhook-id given.", envelope.ID)
		}
	} else if envelope.ID == r.id && !bytes.HasPrefix(r.body, []byte(`{"id":"`)) && !bytes.HasPrefix(r.body, []byte(`{"specversion":"`)) {
		return fault("body_changed", "The body is not laid out as Doorbell sends it, so the JSON was parsed and written again. Verify the bytes as they arrive.")
	}
	return fault("wrong_secret", "No usual change to the body explains it, so the secret is probably wrong: another endpoint's, or one that was rotated out. "+
		"If it is right, the body or the timestamp is not the one that was signed.")
}

type bodyChange struct {
	what   string
	before []byte
}

func bodyChanges(body []byte) []bodyChange {
	const rewritten = "the JSON was parsed and written again"
	trimmed := bytes.TrimRight(body, " \t\r\n")
	changes := []bodyChange{
		{"a trailing newline or space was added", trimmed},
		{"a trailing newline was removed", append(bytes.Clone(body), '\n')},
		{"a byte order mark was added", bytes.TrimPrefix(trimmed, []byte("\ufeff"))},
		{"its line ends became CRLF", bytes.ReplaceAll(trimmed, []byte("\r\n"), []byte("\n"))},
	}
	for _, option := range []jsontext.Options{jsontext.PreserveRawStrings(true), jsontext.PreserveRawStrings(false), jsontext.EscapeForHTML(true)} {
		if compact := jsontext.Value(bytes.Clone(body)); compact.Format(option) == nil {
			changes = append(changes, bodyChange{rewritten, compact})
		}
	}
	var inner string
	if json.Unmarshal(body, &inner) == nil {
		changes = append(changes, bodyChange{"it was quoted as a JSON string", []byte(inner)})
	}
	return changes
}
