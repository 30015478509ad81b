package signature_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/signature"
)

// Whatever a header holds, it passes when the true signature is one of its entries, and not without that.
func FuzzSignatureHeader(f *testing.F) {
	for _, before := range []string{"", " ", "v1,", "v1a,", "v1,AAAA v2,x ", "v1a,====\t", "\xff "} {
		f.Add("evt_1", before, " v1,", []byte(`{"a":1}`))
	}
	secret, err := signature.ParseSecret(signature.NewSecret())
	if err != nil {
		f.Fatal(err)
	}
	key := signature.NewPrivateKey()
	f.Fuzz(func(t *testing.T, id, before, after string, body []byte) {
		now := time.Now()
		header := func(entry string) http.Header {
			return http.Header{signature.HeaderID: {id}, signature.HeaderTimestamp: {strconv.FormatInt(now.Unix(), 10)}, signature.HeaderSignature: {before + entry + after}}
		}
		place := func(entry string) int { return slices.Index(strings.Fields(before+entry+after), entry) }
		if signature.Verify(header(""), body, secret) == nil || signature.VerifyEd25519(header(""), body, key.Public()) == nil {
			t.Error("it passes unsigned")
		}
		entry := secret.Sign(id, now, body)
		if err := signature.Verify(header(entry), body, secret); (err == nil) != (id != "" && place(entry) >= 0) {
			t.Errorf("with %s: %v", entry, err)
		}
		entry = key.Sign(id, now, body)
		if err := signature.VerifyEd25519(header(entry), body, key.Public()); (err == nil) != (id != "" && place(entry) >= 0 && place(entry) < 16) {
			t.Errorf("with %s: %v", entry, err)
		}
	})
}

func FuzzSecretsReadBack(f *testing.F) {
	seed := strings.Repeat("A", 43) + "="
	for _, text := range []string{"", "whsec_", seed, " whsec_" + seed + "\r\n", "whsk_" + seed, "whpk_" + seed, "whsk_" + strings.Repeat("A", 86) + "==", "whsec_-_-_"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		readsBack(t, text, signature.ParseSecret, signature.Secret.Text)
		readsBack(t, text, signature.ParsePrivateKey, signature.PrivateKey.Text)
		readsBack(t, text, signature.ParsePublicKey, signature.PublicKey.String)
	})
}

func readsBack[Key any](t *testing.T, text string, parse func(string) (Key, error), format func(Key) string) {
	key, err := parse(text)
	if err != nil {
		return
	}
	if again, err := parse(format(key)); err != nil || format(again) != format(key) {
		t.Errorf("%q is stored as %q, which does not read back: %v", text, format(key), err)
	}
}
