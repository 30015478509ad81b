package webhook

import (
	"testing"
	"time"
)

func TestPublishedVectors(t *testing.T) {
	const body = `{"test": 2432232314}`
	for _, v := range []struct{ name, secret, body, header, want string }{
		{"standard", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", body, "webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="},
		{"ed25519", "whsk_6Xb/dCcHpPea21PS1N9VY/NZW723CEc77N4rJCubMbfVKIDij2HKpMKkioLlX0dRqSKJp4AJ6p9lMicMFs6Kvg==", body, "webhook-signature",
			"v1a,hnO3f9T8Ytu9HwrXslvumlUpqtNVqkhqw/enGzPCXe5BdqzCInXqYXFymVJaA7AZdpXwVLPo3mNl8EM+m7TBAg=="},
		{"github", "It's a Secret to Everybody", "Hello, World!", "X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
	} {
		m := &Signable{ID: "msg_p5jXN8AQM9LWM0D4loKWxJek", At: time.Unix(1614265330, 0), Body: []byte(v.body)}
		ep := &Endpoint{Settings: Settings{Signature: Signature{Name: v.name}}}
		if err := ep.Rotate(m.At, v.secret, 0); err != nil {
			t.Fatal(err)
		}
		signatures, err := ep.Sign(m)
		headers := map[string]string{}
		ep.Signature.Headers(m, signatures, func(name, value string) { headers[name] = value })
		if err != nil || headers[v.header] != v.want {
			t.Errorf("%s: got %v, %v; want %s", v.name, headers, err, v.want)
		}
	}
}

func TestRotationsAreBounded(t *testing.T) {
	ep, now := &Endpoint{}, time.Now()
	for i := range maxSecrets + 1 {
		if err := ep.Rotate(now, "", time.Hour); HasCode(err, CodeLimit) != (i == maxSecrets) {
			t.Fatalf("secret %d: %v", i+1, err)
		}
	}
	if err := ep.Rotate(now.Add(time.Hour), "", MaxGrace); err != nil || len(ep.Secrets) != 2 {
		t.Errorf("after the grace: %d secrets, %v", len(ep.Secrets), err)
	}
	if err := ep.Rotate(now, "", MaxGrace+1); !HasCode(err, CodeInvalid) {
		t.Errorf("too long a grace: %v", err)
	}
}
