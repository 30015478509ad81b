package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func oauth2At(url, secret string) object {
	return object{"type": "oauth2", "token_url": url, "client_id": "id", "client_secret": secret, "scopes": []string{"x", "y"}, "audience": "hooks"}
}

func TestCredentialsArriveAndAreShownNowhere(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const marker = "marker0815"
		ca := newIdentity(t, "ca", nil)
		own, p := newIdentity(t, "own", ca), in.spawn()
		to := newGateway(t, ca.serverConfig(t, tls.RequireAndVerifyClientCert), func(w http.ResponseWriter, _ visit) { w.WriteHeader(500) })
		tokens := newGateway(t, nil, func(w http.ResponseWriter, _ visit) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"issued-%s"}`, marker)
		})
		encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
		secrets, shown := []string{marker, encode("ann:" + marker), encode(marker + ":"), strings.Split(own.keyPEM, "\n")[2], p.makeKey("account", "a").Key}, ""
		for want, auth := range map[string]object{
			"Basic " + encode("ann:"+marker): {"type": "basic", "username": "ann", "password": marker},
			"Basic " + encode(marker+":"):    {"type": "basic", "username": marker},
			"Bearer " + marker:               {"type": "bearer", "token": " Bearer " + marker + "\n"},
			"Bearer issued-" + marker:        oauth2At(tokens.URL, marker),
		} {
			id := to.endpoint(p.client, object{
				"auth": auth, "headers": object{"X-API-KEY": marker}, "signature": "github", "secret": marker,
				"tls": object{"ca": ca.certPEM, "client_cert": own.certPEM, "client_key": own.keyPEM},
			}).ID
			read := get[object](p.client, "/v1/webhook_endpoints/"+id)
			read["description"] = "edited"
			shown += fmt.Sprint(as[object](p.call("PATCH", "/v1/webhook_endpoints/"+id, read), 200))
			if v := to.sample(p.client, id); v.Header.Get("Authorization") != want || v.Header.Get("X-Api-Key") != marker || !judges["github"](v, marker) {
				t.Errorf("want %q, got %v", want, v.Header)
			}
		}
		for _, list := range []string{"webhook_endpoints", "attempts", "deliveries", "audit_log", "api_keys"} {
			shown += fmt.Sprint(get[object](p.client, "/v1/"+list))
		}
		p.signal(syscall.SIGTERM)
		p.exitCode()
		for place, text := range map[string]string{"the API": shown, "the log": p.output(), "the database": everythingStored(in)} {
			for _, secret := range secrets {
				if strings.Contains(text, secret) {
					t.Errorf("%q is in %s", secret, place)
				}
			}
		}
	})
}

func TestANewHostGetsNoStoredCredentials(t *testing.T) {
	n, old, next := onSQLite(t).start(), newGateway(t, nil, nil), newGateway(t, nil, nil)
	own := newIdentity(t, "own", nil)
	id := old.endpoint(n.client, object{
		"headers": object{"X-Key": "k"}, "auth": object{"type": "bearer", "token": "t"}, "tls": object{"client_cert": own.certPEM, "client_key": own.keyPEM},
	}).ID
	path := "/v1/webhook_endpoints/" + id
	n.changeEndpoint(id, object{"url": old.URL + "/moved"})
	if v := old.sample(n.client, id); v.Header.Get("X-Key") != "k" || v.Header.Get("Authorization") != "Bearer t" {
		t.Errorf("a new path lost its credentials: %v", v.Header)
	}
	n.call("PATCH", path, object{"url": next.URL, "headers": object{"X-Key": webhook.Mask}}).refused(422, webhook.CodeInvalid, "headers.X-Key")
	n.call("PATCH", path, object{"url": next.URL, "auth": object{"type": "bearer", "token": webhook.Mask}}).refused(422, webhook.CodeInvalid, "auth.token")
	moved := n.changeEndpoint(id, object{"url": next.URL})
	if v := next.sample(n.client, id); v.Header.Get("X-Key") != "" || v.Header.Get("Authorization") != "" || moved.TLS != (webhook.TLS{}) {
		t.Errorf("a new host got %v, with %+v", v.Header, moved.TLS)
	}
	n.changeEndpoint(id, object{"auth": oauth2At(old.URL, "s")})
	n.call("PATCH", path, object{"auth": oauth2At(next.URL, webhook.Mask)}).refused(422, webhook.CodeInvalid, "auth.client_secret")
}

func TestOAuth2TokensAreCachedAndRenewed(t *testing.T) {
	n := onSQLite(t).start()
	var issued, oldestValid atomic.Int32
	tokens := newGateway(t, nil, func(w http.ResponseWriter, v visit) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := v.BasicAuth(); id != "id" || secret != "s" || string(v.body) != "audience=hooks&grant_type=client_credentials&scope=x+y" {
			http.Error(w, `{"error":"marker"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"%d","expires_in":%s}`, issued.Add(1), v.URL.Path[1:])
	})
	to := newGateway(t, nil, func(w http.ResponseWriter, v visit) {
		if v.Header.Get("Authorization") < fmt.Sprint("Bearer ", oldestValid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	id := to.endpoint(n.client, object{"auth": oauth2At(tokens.URL+"/3600", "s")}).ID
	n.publishMany("a", "t", 20)
	if n.awaitDeliveries("state=succeeded", 20); issued.Load() != 1 {
		t.Errorf("20 deliveries took %d tokens", issued.Load())
	}
	oldestValid.Store(2)
	if attempt := n.ring(id); *attempt.Status != 200 || issued.Load() != 2 {
		t.Errorf("after a 401: status %d, with token %d", *attempt.Status, issued.Load())
	}
	n.changeEndpoint(id, object{"auth": oauth2At(tokens.URL+"/1", webhook.Mask)})
	await(t, "the token to be renewed", func() bool { return to.sample(n.client, id).Header.Get("Authorization") == "Bearer 4" })

	n.changeEndpoint(id, object{"auth": oauth2At(tokens.URL+"/1", "wrong")})
	if attempt := n.ring(id); attempt.Error == nil || *attempt.Error != "cannot get an OAuth2 token: the token server answered 401" || attempt.ResponseBody != "" {
		t.Errorf("with a wrong secret: %+v", attempt)
	}
}

func TestTokenCallsGoThroughTheGuard(t *testing.T) {
	ca := newIdentity(t, "ca", nil)
	n, to, tokens := onSQLite(t).start(), newGateway(t, ca.serverConfig(t, tls.NoClientCert), nil), newGateway(t, nil, nil)
	fields := object{"account": "a", "url": to.URL, "auth": oauth2At(tokens.URL, "s")}
	id := n.createEndpoint(fields).ID
	n.config.Dev, n.config.AllowCIDR = false, []string{"127.0.0.1"} // and no plain HTTP
	n.restart()
	n.call("POST", "/v1/webhook_endpoints", fields).refused(422, webhook.CodeURLRefused, "auth.token_url")
	if reason := n.ringError(id); !strings.Contains(reason, "OAuth2 token: plain HTTP is refused") || len(tokens.got("POST")) > 0 {
		t.Errorf("got %q, and %d token calls", reason, len(tokens.got("POST")))
	}
}

func TestTLSIdentitiesShareNoConnection(t *testing.T) {
	n, ca := onSQLite(t).start(), newIdentity(t, "ca", nil)
	to := newGateway(t, ca.serverConfig(t, tls.RequireAndVerifyClientCert), nil)
	ids := map[string]string{}
	for _, name := range []string{"ann", "bob"} {
		own := newIdentity(t, name, ca)
		ids[name] = to.endpoint(n.client, object{"tls": object{"ca": ca.certPEM, "client_cert": own.certPEM, "client_key": own.keyPEM}}).ID
	}
	connections := map[string]bool{}
	for _, name := range []string{"ann", "bob", "ann", "bob"} {
		v := to.sample(n.client, ids[name])
		if connections[v.RemoteAddr] = true; v.TLS.PeerCertificates[0].Subject.CommonName != name {
			t.Errorf("%s came as %s", name, v.TLS.PeerCertificates[0].Subject)
		}
	}
	if reason := n.ringError(to.endpoint(n.client, nil).ID); !strings.Contains(reason, "not from a trusted authority") {
		t.Errorf("without the CA: %q", reason)
	}
	if n.ringError(to.endpoint(n.client, object{"tls": object{"ca": ca.certPEM}}).ID) == "" || len(to.got("POST")) != 4 || len(connections) != 2 {
		t.Errorf("%d requests came over %d connections; want 4 over 2", len(to.got("POST")), len(connections))
	}

	n.config.CAFile = fileWith(t, ca.certPEM)
	n.restart()
	if reason := n.ringError(newGateway(t, ca.serverConfig(t, tls.NoClientCert), nil).endpoint(n.client, nil).ID); reason != "" {
		t.Errorf("with --ca-file: %q", reason)
	}
}

func TestMalformedTrustIsRefused(t *testing.T) {
	n, one, another := onSQLite(t).start(), newIdentity(t, "one", nil), newIdentity(t, "another", nil)
	signs := object{"X-Sig": "{signature}"}
	for _, bad := range []struct {
		field, reason string
		fields        object
	}{
		{"secret", "base64", object{"secret": "whsec_marker!"}},
		{"secret", "whsk_", object{"signature": "ed25519", "secret": "whsk_marker"}},
		{"secret", "hex", object{"signature": object{"key": "hex", "headers": signs}, "secret": "marker"}},
		{"signature", "stripe", object{"signature": "paypal"}},
		{"signature", "stripe", object{"signature": 1}},
		{"signature.hash", "sha256", object{"signature": object{"hash": "md5", "headers": signs}}},
		{"signature.algorithm", "not a known", object{"signature": object{"algorithm": "sha1"}}},
		{"signature.signed", "{body} once", object{"signature": object{"signed": "{id}", "headers": signs}}},
		{"signature.signed", "{timestamp}", object{"signature": object{"signed": "{time}.{body}", "headers": signs}}},
		{"signature.headers", "{signature}", object{"signature": object{}}},
		{"signature.headers.X", "not one of", object{"signature": object{"headers": object{"X": "}{signature}"}}}},
		{"headers", "not a header name", object{"headers": object{"X Y": "marker"}}},
		{"headers.X", "control", object{"headers": object{"X": "marker\r\nY: 1"}}},
		{"headers.X", "control", object{"headers": object{"X": "marker\x00"}}},
		{"headers.x", "twice", object{"headers": object{"X": "1", "x": "2"}}},
		{"headers.Host", "set by Doorbell", object{"headers": object{"Host": "marker"}}},
		{"headers.WEBHOOK-Signature", "set by Doorbell", object{"headers": object{"WEBHOOK-Signature": "marker"}}},
		{"headers.stripe-signature", "set by Doorbell", object{"signature": "stripe", "headers": object{"stripe-signature": "marker"}}},
		{"auth.type", "bearer", object{"auth": object{"type": "digest"}}},
		{"auth.token", "required", object{"auth": object{"type": "bearer"}}},
		{"auth.username", `":"`, object{"auth": object{"type": "basic", "username": "a:marker"}}},
		{"auth.token_url", "https://", object{"auth": oauth2At("marker", "s")}},
		{"tls.ca", "no certificate", object{"tls": object{"ca": "marker"}}},
		{"tls.ca", "private key", object{"tls": object{"ca": one.certPEM + one.keyPEM}}},
		{"tls.client_cert", "private key", object{"tls": object{"client_cert": one.certPEM + one.keyPEM, "client_key": one.keyPEM}}},
		{"tls.client_cert", "required", object{"tls": object{"client_key": one.keyPEM}}},
		{"tls.client_key", "private key", object{"tls": object{"client_cert": one.certPEM, "client_key": another.keyPEM}}},
	} {
		bad.fields["account"], bad.fields["url"] = "a", n.url
		p := as[api.Problem](n.call("POST", "/v1/webhook_endpoints", bad.fields), 422)
		if p.Field != bad.field || !strings.Contains(p.Detail, bad.reason) || strings.Contains(p.Detail, "marker") {
			t.Errorf("got %+v; want %s: %s", p, bad.field, bad.reason)
		}
	}
	path := "/v1/webhook_endpoints/" + n.createEndpoint(object{"account": "a", "url": n.url}).ID + "/rotate_secret"
	n.call("POST", path, object{"grace": "-1h"}).refused(422, webhook.CodeInvalid, "grace")
	n.call("POST", path, object{"secret": "short"}).refused(422, webhook.CodeInvalid, "secret")
}

func TestTheEncryptionKeyCanBeRotated(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, to := in.start(), newGateway(t, nil, nil)
		endpoint, key := to.endpoint(n.client, object{"headers": object{"X-Key": "k"}}), n.makeKey("account", "a")
		to.sample(n.client, endpoint.ID)
		n.changeEndpoint(endpoint.ID, object{"description": "a second revision"})
		old := n.config
		n.config.EncryptionKey = base64.StdEncoding.EncodeToString([]byte(strings.Repeat("n", store.KeySize)))
		for i, previous := range []string{encryptionKey, encryptionKey, ""} {
			n.config.PreviousEncryptionKey = previous
			n.restart()
			v := to.sample(n.withKey(key.Key), endpoint.ID)
			if !judges["standard"](v, endpoint.Secret) || v.Header.Get("X-Key") != "k" || len(n.attempts("account=a")) != i+2 {
				t.Errorf("start %d: something was lost: %v", i+1, v.Header)
			}
		}
		n.stop()
		if _, err := server.Start(t.Context(), old, "test"); !errors.Is(err, store.ErrWrongKey) {
			t.Errorf("with the old key: %v", err)
		}
	})
}
