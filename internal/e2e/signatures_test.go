package e2e

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-github/v93/github"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v85/webhook"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

// judges say whether a receiver that holds a secret accepts a request.
var judges = map[string]func(v visit, secret string) bool{
	"standard": func(v visit, secret string) bool {
		verifier, err := standardwebhooks.NewWebhook(secret)
		return err == nil && verifier.Verify(v.body, v.Header) == nil
	},
	"ed25519": func(v visit, public string) bool {
		key, err := signature.ParsePublicKey(public)
		return err == nil && signature.VerifyEd25519(v.Header, v.body, key) == nil
	},
	"stripe": func(v visit, secret string) bool {
		return stripe.ValidatePayload(v.body, v.Header.Get("Stripe-Signature"), secret) == nil
	},
	"github": func(v visit, secret string) bool {
		v.Body = io.NopCloser(bytes.NewReader(v.body))
		_, err := github.ValidatePayload(v.Request, []byte(secret))
		return err == nil && github.WebHookType(v.Request) != "" && github.DeliveryID(v.Request) == v.Header.Get("webhook-id")
	},
	"shopify": func(v visit, secret string) bool {
		return v.Header.Get("X-Shopify-Hmac-Sha256") == base64.StdEncoding.EncodeToString(hmacSHA256(secret, string(v.body))) &&
			v.Header.Get("X-Shopify-Topic") != "" && v.Header.Get("X-Shopify-Shop-Domain") == "a"
	},
}

func hmacSHA256(secret, text string) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (c *client) rotate(endpoint string, fields object) string {
	c.t.Helper()
	if fields == nil {
		fields = object{}
	}
	return as[api.Rotated](c.call("POST", "/v1/webhook_endpoints/"+endpoint+"/rotate_secret", fields), http.StatusOK).Secret
}

func TestEverySignatureIsAcceptedThroughARotation(t *testing.T) {
	n := onSQLite(t).start()
	for name, accepts := range judges {
		to := newGateway(t, nil, nil)
		endpoint := to.endpoint(n.client, object{"signature": name})
		expect := func(when string, want map[string]bool) {
			t.Helper()
			v := to.sample(n.client, endpoint.ID)
			for secret, accepted := range want {
				if accepts(v, secret) != accepted {
					t.Errorf("%s, %s: want %s accepted: %v; got %v", name, when, secret, accepted, v.Header)
				}
			}
		}
		first := endpoint.Secret
		expect("at first", map[string]bool{first: true})
		second, hasRoom := n.rotate(endpoint.ID, nil), name != "github" && name != "shopify"
		expect("in the grace", map[string]bool{first: true, second: hasRoom})
		third := n.rotate(endpoint.ID, object{"grace": "0s"})
		expect("after 0s", map[string]bool{first: false, second: false, third: true})
		fourth := n.rotate(endpoint.ID, object{"grace": "100ms"})
		await(t, "the grace to end", func() bool { return !accepts(to.sample(n.client, endpoint.ID), third) })
		expect("after the grace", map[string]bool{fourth: true})
		if read := get[api.Endpoint](n.client, "/v1/webhook_endpoints/"+endpoint.ID); read.Secret != "" || (read.PublicKey == fourth) != (name == "ed25519") {
			t.Errorf("%s reads back as %+v", name, read)
		}
	}
}

func TestImportedSecretsSignAndCanBeGivenAgain(t *testing.T) {
	n, to := onSQLite(t).start(), newGateway(t, nil, nil)
	standard := signature.NewSecret()
	for name, secret := range map[string]struct{ given, held string }{
		"standard": {strings.TrimPrefix(standard, "whsec_"), standard},
		"ed25519":  {"whsk_6Xb/dCcHpPea21PS1N9VY/NZW723CEc77N4rJCubMbfVKIDij2HKpMKkioLlX0dRqSKJp4AJ6p9lMicMFs6Kvg==", "whpk_1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4="},
		"stripe":   {"whsec_not-base64", "whsec_not-base64"},
		"github":   {"It's a Secret to Everybody", "It's a Secret to Everybody"},
	} {
		endpoint := to.endpoint(n.client, object{"signature": name, "secret": secret.given})
		again := n.changeEndpoint(endpoint.ID, object{"secret": secret.given})
		if endpoint.Secret != secret.held || again.Secret != "" || !judges[name](to.sample(n.client, endpoint.ID), secret.held) {
			t.Errorf("%s: shown as %q, then as %q, or not accepted", name, endpoint.Secret, again.Secret)
		}
	}
}

func TestANewSignatureKeepsASecretThatItCanUse(t *testing.T) {
	n, to := onSQLite(t).start(), newGateway(t, nil, nil)
	endpoint := to.endpoint(n.client, object{"signature": "github", "secret": "an old text"}).ID
	secret := n.rotate(endpoint, nil)
	if changed := n.changeEndpoint(endpoint, object{"signature": "standard"}); changed.Secret != "" || !judges["standard"](to.sample(n.client, endpoint), secret) {
		t.Error("the current secret was lost because an earlier one did not fit")
	}
	n.call("PATCH", "/v1/webhook_endpoints/"+endpoint, object{"secret": signature.NewSecret()}).refused(422, webhook.CodeInvalid, "secret")
	for _, name := range []string{"ed25519", "stripe"} {
		if changed := n.changeEndpoint(endpoint, object{"signature": name}); changed.Secret == "" || !judges[name](to.sample(n.client, endpoint), changed.Secret) {
			t.Errorf("%s did not get a secret of its own", name)
		}
	}
}

func TestAnOwnScheme(t *testing.T) {
	n, to := onSQLite(t).start(), newGateway(t, nil, nil)
	endpoint := to.endpoint(n.client, object{"url": to.URL + "/in?x=%2B", "secret": "00ff", "signature": object{
		"hash": "SHA-512", "encoding": "base64url", "key": "hex", "signed": "{url}|{timestamp_ms}|{body}|{type}", "separator": ";",
		"headers": object{"Authorization": "HMAC {signature}", "X-At": "{timestamp_ms}", "X-About": "{account} {path}"},
	}})
	n.rotate(endpoint.ID, object{"secret": "11"})
	v := to.sample(n.client, endpoint.ID)
	sign := func(key ...byte) string {
		mac := hmac.New(sha512.New, key)
		fmt.Fprintf(mac, "%s/in?x=%%2B|%s|%s|doorbell.test", to.URL, v.Header.Get("X-At"), v.body)
		return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
	}
	if v.Header.Get("Authorization") != "HMAC "+sign(0x11)+";"+sign(0, 0xff) || v.Header.Get("X-About") != "a /in?x=%2B" || v.Header.Get("webhook-signature") != "" {
		t.Errorf("got %v", v.Header)
	}
}

// It follows docs/migrating.md.
func TestMovingFromAHomeMadeSender(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const count, data = 12, `{"z":1, "a":1.10}`
		n, to := in.start(func(c *server.Config) {
			c.EndpointDefaults = `{"format": "raw", "headers": {"User-Agent": "Acme-Hooks/1.0"}, "signature": {"signed": "{timestamp}.{body}",
				"headers": {"X-Acme-Signature": "sha256={signature}", "X-Acme-Timestamp": "{timestamp}", "X-Acme-Event": "{type}"}}}`
		}), newGateway(t, nil, nil)
		row := func(i int) object {
			return object{"account": fmt.Sprint("c", i/2), "external_id": fmt.Sprint(i), "url": fmt.Sprint(to.URL, "/", i), "secret": fmt.Sprint("old /", i)}
		}
		for i := range count / 2 { // a run that is cut short
			n.createEndpoint(row(i))
		}
		for i := range count {
			if found := list[api.Endpoint](n.client, fmt.Sprintf("/v1/webhook_endpoints?account=c%d&external_id=%d", i/2, i)); len(found) == 0 {
				n.createEndpoint(row(i))
			} else {
				n.changeEndpoint(found[0].ID, row(i))
			}
		}
		n.call("POST", "/v1/webhook_endpoints", row(0)).refused(409, webhook.CodeConflict, "external_id")
		for i := range count / 2 {
			n.publish(fmt.Sprint("c", i), "order.paid", data)
		}
		n.awaitDeliveries("state=succeeded", count)
		for _, v := range to.await("POST", count) {
			want := "sha256=" + hex.EncodeToString(hmacSHA256("old "+v.URL.Path, v.Header.Get("X-Acme-Timestamp")+"."+data))
			if string(v.body) != data || v.Header.Get("X-Acme-Signature") != want || v.Header.Get("X-Acme-Event") != "order.paid" || v.UserAgent() != "Acme-Hooks/1.0" {
				t.Errorf("%s got %s with %v", v.URL, v.body, v.Header)
			}
		}
	})
}
