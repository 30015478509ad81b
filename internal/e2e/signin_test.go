package e2e

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestPortalLinksWorkOnceAndExpire(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		link, v := n.portalLink("a", "account"), n.visitor()
		if r := v.call("HEAD", link[len(n.url):], nil); r.status != http.StatusOK || r.header.Get("Set-Cookie") != "" {
			t.Errorf("%v sets %q", r, r.header.Get("Set-Cookie"))
		}
		cookie, err := http.ParseSetCookie(v.open(link, 303).header.Get("Set-Cookie"))
		if check(t, err); !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Path != "/portal/" {
			t.Errorf("the cookie is %v", cookie)
		}
		v.open("/portal/endpoints", 200)
		n.visitor().open(link, 410).says("This link has expired")
		n.visitor().open("/portal/enter?token="+cookie.Value, 410)

		late := n.portalLink("a", "account")
		_, err = in.db().ExecContext(t.Context(), "UPDATE sign_ins SET expires_at = expires_at - 15*60*1000")
		check(t, err)
		n.visitor().open(late, 410)
		v.open("/portal/endpoints", 200)
		_, err = in.db().ExecContext(t.Context(), "UPDATE sign_ins SET expires_at = expires_at - 12*60*60*1000")
		check(t, err)
		await(t, "the cookie to expire", func() bool { return v.call("GET", "/portal/endpoints", nil).status == 401 })
	})
}

func TestPortalSignInsEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		leaver, stayer, other := n.enterPortal("a", "account_read"), n.enterPortal("a", "account"), n.enterPortal("b", "account")
		kept := leaver.cookie("portal")
		leaver.submit("/portal/sign-out", nil, 303)
		parsePage(n.visitor().call("GET", "/portal/endpoints", nil, "Cookie", "doorbell_portal="+kept), 401).says("You are signed out")
		stayer.open("/portal/endpoints", 200)

		unused := n.portalLink("a", "account")
		if ended := as[api.SignInsEnded](n.call("DELETE", "/v1/portal_links?account=a", nil), 200); ended.Revoked != 2 {
			t.Errorf("%+v, want a cookie and a link", ended)
		}
		stayer.open("/portal/endpoints", 401)
		stayer.open(unused, 410)

		key := n.makeKey("admin", "")
		parent := n.withKey(key.Key)
		customer, operator, unused := parent.enterPortal("a", "account"), parent.enterConsole(), parent.portalLink("a", "account")
		operator.submit("/console/accounts/open", url.Values{"account": {"a"}}, 303)
		operator.open("/portal/endpoints", 200)
		n.enterConsole().submit("/console/revoke/"+key.ID, nil, 303)
		customer.open("/portal/endpoints", 401)
		customer.open(unused, 410)
		operator.open("/portal/endpoints", 401)
		operator.open("/console/jobs", 303)
		other.open("/portal/endpoints", 200)
	})
}

func TestPortalCookiesAreGoodNowhereElse(t *testing.T) {
	n := onSQLite(t).start()
	customer, operator := n.enterPortal("a", "account").cookie("portal"), n.enterConsole().cookie("console")
	for _, path := range slices.DeleteFunc(slices.Clone(consolePages), func(path string) bool { return path == "/console/sign-in" }) {
		parsePage(n.visitor().call("GET", path, nil, "Cookie", "doorbell_console="+customer), 303)
	}
	for _, value := range []string{operator, n.makeKey("account", "a").Key} {
		parsePage(n.visitor().call("GET", "/portal/events", nil, "Cookie", "doorbell_portal="+value), 401)
	}
	n.withKey(customer).call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
	n.withKey("").call("GET", "/v1/events", nil, "Cookie", "doorbell_portal="+customer).refused(401, webhook.CodeUnauthorized, "")
	for _, key := range []string{"", customer, n.makeKey("account", "a").Key, n.makeKey("publish", "").Key} {
		n.visitor().submit("/console/sign-in", url.Values{"key": {key}}, 401).says("not an admin key")
	}
}

func TestPortalFormsRefuseForgersReadersAndStrangers(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		f := furnish(t, n, "a", "private to a")
		owner, reader, stranger, operator := n.enterPortal("a", "account"), n.enterPortal("a", "account_read"), n.enterPortal("b", "account"), n.enterConsole()
		changes := len(list[api.AuditEntry](n.client, "/v1/audit_log?"))

		for v, paths := range map[*visitor][]string{
			owner:    slices.Concat(portalForms, f.forms(), []string{"/portal/sign-out"}),
			operator: slices.Concat(consoleForms, []string{"/console/revoke/" + f.key}),
		} {
			for _, path := range paths {
				wrong := f.filledIn()
				wrong.Set("csrf", reader.token)
				v.submit(path, wrong, 403).says("out of date")
				(&visitor{client: v.client}).submit(path, f.filledIn(), 403).says("out of date")
				v.submit(path, f.filledIn(), 403, "Origin", "https://elsewhere.test").says("another site")
				v.submit(path, f.filledIn(), 403, "Sec-Fetch-Site", "cross-site").says("another site")
			}
		}
		n.visitor().submit("/console/sign-in", url.Values{"key": {adminKey}}, 403, "Origin", "https://elsewhere.test")

		for _, path := range slices.Concat(portalForms, f.forms()) {
			reader.submit(path, f.filledIn(), 403).hides("out of date")
		}
		for _, path := range []string{"/portal/endpoints", "/portal/endpoints/" + f.endpoint, "/portal/events/" + f.event, "/portal/dead-letters", "/portal/settings"} {
			reader.open(path, 200).hides("Add endpoint", "Rotate", "Resend", "Make a key", f.key)
		}

		for _, path := range f.forms() {
			stranger.submit(path, f.filledIn(), 404).hides("private to a")
		}
		stranger.submit("/portal/settings", url.Values{"role": {"account"}, "account": {"a"}}, 404)
		for _, path := range append(f.pages(), "/portal/events/"+f.event+"/data", "/portal/endpoints?account=a") {
			stranger.open(path, 404).hides("private to a")
		}
		for _, path := range portalLists {
			stranger.open(path, 200).hides("private to a", f.endpoint, f.event, f.key)
		}
		stranger.open("/portal/events?q=private+to+a", 200).hides(f.event)

		if now := list[api.AuditEntry](n.client, "/v1/audit_log?"); len(now) != changes || len(n.attempts("")) != 2 {
			t.Errorf("a refused form had an effect: %+v", now)
		}
	})
}
