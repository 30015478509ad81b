package webhook

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Scheme describes an HMAC signature, so that a platform can keep the one that
// its customers verify today.
type Scheme struct {
	Hash      string            `json:"hash" enum:"sha256,sha1,sha384,sha512" doc:"The default is sha256."`
	Encoding  string            `json:"encoding" enum:"hex,hex_upper,base64,base64url" doc:"Of the signature. The default is hex."`
	Key       string            `json:"key" enum:"text,base64,hex" doc:"How the secret becomes the key. The default, text, takes it as it is."`
	Signed    string            `json:"signed" doc:"The signed text, such as \"{timestamp}.{body}\". The default is \"{body}\"."`
	Headers   map[string]string `json:"headers" doc:"Headers to send, one of them with {signature}."`
	Separator string            `json:"separator,omitzero" doc:"Joins signatures during a rotation. Without it, the old secret alone signs until its grace ends."`
}

var presets = map[string]*Scheme{
	"stripe": {Hash: "sha256", Encoding: "hex", Key: "text", Signed: "{timestamp}.{body}", Separator: ",v1=",
		Headers: map[string]string{"Stripe-Signature": "t={timestamp},v1={signature}"}},
	"github": {Hash: "sha256", Encoding: "hex", Key: "text", Signed: "{body}",
		Headers: map[string]string{"X-Hub-Signature-256": "sha256={signature}", "X-GitHub-Event": "{type}", "X-GitHub-Delivery": "{id}"}},
	"shopify": {Hash: "sha256", Encoding: "base64", Key: "text", Signed: "{body}",
		Headers: map[string]string{"X-Shopify-Hmac-Sha256": "{signature}", "X-Shopify-Topic": "{type}", "X-Shopify-Shop-Domain": "{account}", "X-Shopify-Webhook-Id": "{id}"}},
}

var (
	hashes    = map[string]func() hash.Hash{"sha256": sha256.New, "sha1": sha1.New, "sha384": sha512.New384, "sha512": sha512.New}
	encodings = map[string]func([]byte) string{
		"hex":       hex.EncodeToString,
		"hex_upper": func(sum []byte) string { return strings.ToUpper(hex.EncodeToString(sum)) },
		"base64":    base64.StdEncoding.EncodeToString,
		"base64url": base64.RawURLEncoding.EncodeToString,
	}
	keyForms = map[string]func(string) ([]byte, error){
		"text": func(secret string) ([]byte, error) { return []byte(secret), nil },
		"hex":  hex.DecodeString,
		"base64": func(secret string) ([]byte, error) {
			return base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		},
	}
	placeholders = map[string]func(*Signable) string{
		"{id}":            func(m *Signable) string { return m.ID },
		"{type}":          func(m *Signable) string { return m.Type },
		"{account}":       func(m *Signable) string { return m.Account },
		"{timestamp}":     func(m *Signable) string { return strconv.FormatInt(m.At.Unix(), 10) },
		"{timestamp_ms}":  func(m *Signable) string { return strconv.FormatInt(m.At.UnixMilli(), 10) },
		"{timestamp_iso}": func(m *Signable) string { return m.At.UTC().Format(time.RFC3339) },
		"{path}":          func(m *Signable) string { return m.Target.RequestURI() },
		"{url}":           func(m *Signable) string { return m.Target.Scheme + "://" + m.Target.Host + m.Target.RequestURI() },
	}
	placeholder = regexp.MustCompile(`\{+[^{}]*\}+|[{}]`)
)

// expand fills in a template. The text of what it fills in is never read as a placeholder.
func expand(template string, m *Signable, signature string) string {
	var out strings.Builder
	for {
		start, end := strings.IndexByte(template, '{'), strings.IndexByte(template, '}')+1
		if start < 0 {
			return out.String() + template
		}
		out.WriteString(template[:start])
		if value := placeholders[template[start:end]]; value != nil {
			out.WriteString(value(m))
		} else {
			out.WriteString(signature)
		}
		template = template[end:]
	}
}

func (s *Scheme) sign(secret string, m *Signable) (string, error) {
	key, err := keyForms[s.Key](secret)
	if err != nil || len(key) == 0 {
		return "", errors.New("the secret must be " + s.Key + ", as the scheme's key says")
	}
	before, after, _ := strings.Cut(s.Signed, "{body}")
	mac := hmac.New(hashes[s.Hash], key)
	mac.Write([]byte(expand(before, m, "")))
	mac.Write(m.Body)
	mac.Write([]byte(expand(after, m, "")))
	return encodings[s.Encoding](mac.Sum(nil)), nil
}

func (s *Scheme) validate() error {
	for _, choice := range []struct {
		field, standard string
		value           *string
		known           []string
	}{
		{"hash", "sha256", &s.Hash, slices.Sorted(maps.Keys(hashes))},
		{"encoding", "hex", &s.Encoding, slices.Sorted(maps.Keys(encodings))},
		{"key", "text", &s.Key, slices.Sorted(maps.Keys(keyForms))},
	} {
		if *choice.value = strings.ToLower(strings.ReplaceAll(*choice.value, "-", "")); *choice.value == "" {
			*choice.value = choice.standard
		}
		if !slices.Contains(choice.known, *choice.value) {
			return Invalid("signature."+choice.field, "must be one of %s", strings.Join(choice.known, ", "))
		}
	}
	if s.Signed == "" {
		s.Signed = "{body}"
	}
	if strings.Count(s.Signed, "{body}") != 1 || len(s.Signed) > MaxName {
		return Invalid("signature.signed", "must hold {body} once, in at most %d bytes", MaxName)
	}
	if err := errors.Join(checkTemplate("signature.signed", s.Signed, "{body}"), CheckText("signature.separator", s.Separator, 32)); err != nil {
		return err
	}
	if err := checkHeaders("signature.headers", s.Headers, isFramingHeader); err != nil {
		return err
	}
	signs := false
	for name, template := range s.Headers {
		if err := checkTemplate("signature.headers."+name, template, "{signature}"); err != nil {
			return err
		}
		signs = signs || strings.Contains(template, "{signature}")
	}
	if !signs {
		return Invalid("signature.headers", `must have one with {signature}, as in {"X-Signature": "sha256={signature}"}`)
	}
	return nil
}

func checkTemplate(field, template, special string) error {
	found := placeholder.FindAllString(template, -1)
	if len(found) > 8 {
		return Invalid(field, "has more than 8 placeholders")
	}
	for _, name := range found {
		if name != special && placeholders[name] == nil {
			return Invalid(field, "%.40q is not one of %s, %s", name, special, strings.Join(slices.Sorted(maps.Keys(placeholders)), ", "))
		}
	}
	return nil
}
