package signature_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	official "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/doorbellhq/doorbell/signature"
)

func parse(t testing.TB, text string) signature.Secret {
	t.Helper()
	secret, err := signature.ParseSecret(text)
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

func headers(id string, at time.Time, signatures string) http.Header {
	return http.Header{
		signature.HeaderID:        {id},
		signature.HeaderTimestamp: {strconv.FormatInt(at.Unix(), 10)},
		signature.HeaderSignature: {signatures},
	}
}

func keyOf(size int) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\xfb", size)))
}

func TestPublishedVector(t *testing.T) {
	secret := parse(t, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	got := secret.Sign("msg_p5jXN8AQM9LWM0D4loKWxJek", time.Unix(1614265330, 0), []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOfficialLibraryAgrees(t *testing.T) {
	for _, text := range []string{signature.NewSecret(), "whsec_" + keyOf(24), keyOf(64), " whsec_" + keyOf(25) + "\n"} {
		secret := parse(t, text)
		judge, err := official.NewWebhook(secret.Text())
		if err != nil {
			t.Fatal(err)
		}
		for _, id := range []string{"evt_1", strings.Repeat("long", 100)} {
			for _, body := range [][]byte{nil, []byte("\x00\xff"), []byte(strings.Repeat("🔔", 50_000))} {
				now := time.Now()
				if err := judge.Verify(body, headers(id, now, secret.Sign(id, now, body))); err != nil {
					t.Errorf("it refuses our signature: %v", err)
				}
				theirs, _ := judge.Sign(id, now, body)
				if err := signature.Verify(headers(id, now, theirs), body, secret); err != nil {
					t.Errorf("we refuse its signature: %v", err)
				}
			}
		}
	}
}

func TestNewSecret(t *testing.T) {
	text := signature.NewSecret()
	encoded, prefixed := strings.CutPrefix(text, "whsec_")
	if key, err := base64.StdEncoding.DecodeString(encoded); !prefixed || err != nil || len(key) != 32 {
		t.Errorf("%s is not whsec_ and 32 bytes of base64", text)
	}
	if text == signature.NewSecret() {
		t.Error("two secrets are the same")
	}
}

func TestMalformedSecretsAreRefused(t *testing.T) {
	for _, c := range []struct{ encoded, reason string }{
		{"", "empty"},
		{strings.TrimRight(keyOf(32), "="), "padded"},
		{strings.ReplaceAll(keyOf(32), "+", "-"), "standard base64"},
		{"correct horse battery staple", "standard base64"},
		{keyOf(23), "23 bytes"},
		{keyOf(65), "65 bytes"},
	} {
		_, err := signature.ParseSecret("whsec_" + c.encoded)
		if err == nil || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%q: got %v, want %q", c.encoded, err, c.reason)
		} else if c.encoded != "" && strings.Contains(err.Error(), c.encoded[:8]) {
			t.Errorf("the error repeats the secret: %v", err)
		}
	}
}

func TestPrintingHidesTheKey(t *testing.T) {
	secret := parse(t, signature.NewSecret())
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		if got := fmt.Sprintf(verb, secret); got != "whsec_********" {
			t.Errorf("%s prints %s", verb, got)
		}
	}
}

func TestVerify(t *testing.T) {
	// The bubble's clock stands still, so the tolerance can be tried to the second.
	synctest.Test(t, func(t *testing.T) {
		ours, other := parse(t, signature.NewSecret()), parse(t, signature.NewSecret())
		body, now := []byte(`{}`), time.Now()
		good := ours.Sign("id", now, body)
		signedAt := func(offset time.Duration) http.Header {
			return headers("id", now.Add(offset), ours.Sign("id", now.Add(offset), body))
		}
		with := func(name, value string) http.Header {
			header := signedAt(0)
			header.Set(name, value)
			return header
		}
		for name, c := range map[string]struct {
			header http.Header
			want   error
		}{
			"oldest allowed":     {signedAt(-5 * time.Minute), nil},
			"newest allowed":     {signedAt(5 * time.Minute), nil},
			"among others":       {with(signature.HeaderSignature, "v1a,AAAA junk v1,AAAA "+good), nil},
			"too old":            {signedAt(-5*time.Minute - time.Second), signature.ErrTimestamp},
			"too new":            {signedAt(5*time.Minute + time.Second), signature.ErrTimestamp},
			"largest timestamp":  {with(signature.HeaderTimestamp, "9223372036854775807"), signature.ErrTimestamp},
			"timestamp in words": {with(signature.HeaderTimestamp, "now"), signature.ErrTimestamp},
			"no id":              {with(signature.HeaderID, ""), signature.ErrMissingHeader},
			"no timestamp":       {with(signature.HeaderTimestamp, ""), signature.ErrMissingHeader},
			"no signature":       {with(signature.HeaderSignature, ""), signature.ErrMissingHeader},
			"another id":         {with(signature.HeaderID, "id2"), signature.ErrMismatch},
			"another time":       {headers("id", now.Add(time.Second), good), signature.ErrMismatch},
			"another version":    {with(signature.HeaderSignature, "v2"+good[2:]), signature.ErrMismatch},
			"cut short":          {with(signature.HeaderSignature, good[:20]), signature.ErrMismatch},
		} {
			if err := signature.Verify(c.header, body, other, ours); !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
		if err := signature.Verify(signedAt(0), body, other); !errors.Is(err, signature.ErrMismatch) {
			t.Errorf("another secret: got %v", err)
		}
	})
}

func TestVerifyNeedsARealSecret(t *testing.T) {
	var zero signature.Secret
	now := time.Now()
	header := headers("id", now, zero.Sign("id", now, nil))
	for _, secrets := range [][]signature.Secret{nil, {zero}} {
		if err := signature.Verify(header, nil, secrets...); !errors.Is(err, signature.ErrNoSecret) {
			t.Errorf("%d secrets: got %v", len(secrets), err)
		}
	}
}

func BenchmarkSign(b *testing.B) {
	secret, body, now := parse(b, signature.NewSecret()), make([]byte, 3000), time.Now()
	b.ReportAllocs()
	for b.Loop() {
		secret.Sign("evt_01JH5Y0V3M8Q2R7T9W4X6Z1B3C", now, body)
	}
}
