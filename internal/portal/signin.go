package portal

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

var errSignedOut = webhook.Refuse(webhook.CodeUnauthorized, "", "not signed in")

func (v *visit) cookieName() string { return "doorbell_" + v.site.name }

// resume finds the visitor's session. The console's cookie is no good in the portal, nor the reverse.
func (v *visit) resume() error {
	cookie, err := v.request.Cookie(v.cookieName())
	if err != nil {
		return errSignedOut
	}
	session, err := v.Service.Resume(v, cookie.Value)
	if err != nil {
		return err
	}
	if account, _ := session.Holder(); (account == "") != (v.site == consoleSite) {
		return errSignedOut
	}
	v.session, v.cookie = session, cookie.Value
	return nil
}

// setCookie with no value removes the cookie.
func (v *visit) setCookie(value string) {
	cookie := &http.Cookie{
		Name: v.cookieName(), Value: value, Path: v.root() + "/", MaxAge: int(manage.CookieLife.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.Secure || v.request.TLS != nil,
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	// In another site's frame only a partitioned cookie works. It must be Secure, which browsers grant to loopback too.
	if v.site == portalSite && len(v.FrameAncestors) > 0 && (cookie.Secure || isLoopback(v.request.Host) && v.request.Header.Get("Sec-Fetch-Dest") == "iframe") {
		cookie.SameSite, cookie.Secure, cookie.Partitioned = http.SameSiteNoneMode, true, true
	}
	http.SetCookie(v.writer, cookie)
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func (p *pages) signInRoutes() {
	for _, s := range []*site{portalSite, consoleSite} {
		p.open(s, "GET /enter", func(v *visit) error {
			if v.request.Method == http.MethodHead {
				return nil // a link checker must not spend the link
			}
			return v.enter(v.text("token"))
		})
		p.page(s, "POST /sign-out", func(v *visit) error {
			if err := v.session.SignOut(v); err != nil {
				return err
			}
			v.setCookie("")
			return v.redirect(s.nav[0].Path, "")
		})
	}
	p.open(consoleSite, "GET /sign-in", func(v *visit) error { return render(v, "sign-in", "Sign in", "") })
	p.open(consoleSite, "POST /sign-in", func(v *visit) error {
		session, err := v.Service.Authenticate(v, v.text("key"))
		var link manage.Link
		if err == nil {
			link, err = session.ConsoleLink(v)
		}
		if webhook.HasCode(err, webhook.CodeUnauthorized) || webhook.HasCode(err, webhook.CodeForbidden) {
			v.status = http.StatusUnauthorized
			return render(v, "sign-in", "Sign in", "That is not an admin key, or it has been revoked.")
		}
		if err != nil {
			return err
		}
		return v.enter(link.Token)
	})
}

func (v *visit) enter(token string) error {
	cookie, err := v.Service.Redeem(v, token)
	if webhook.HasCode(err, webhook.CodeNotFound) {
		trouble := trouble{Heading: "This link has expired", Detail: "A link works once, within 15 minutes. " + v.wayIn()}
		if v.resume() == nil || v.site == consoleSite {
			trouble.Action, trouble.Path = "Continue", v.root()+"/"
		}
		v.session, v.status = nil, http.StatusGone
		return render(v, "trouble", trouble.Heading, trouble)
	}
	if err != nil {
		return err
	}
	v.setCookie(cookie)
	return v.redirect(v.site.nav[0].Path, "")
}

func (v *visit) wayIn() string {
	if v.site == consoleSite {
		return "You can also sign in with an admin key."
	}
	if v.Brand.Name == "" {
		return "Go back to where you opened the webhook settings, and open them again."
	}
	return "Go back to " + v.Brand.Name + " and open the webhook settings again."
}
