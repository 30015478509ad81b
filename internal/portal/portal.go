// Package portal serves the customer portal and the operator console. Pages are
// rendered here from embedded templates, and call package manage as the API does.
package portal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const maxForm = 256 << 10

// Config is what the pages stand on.
type Config struct {
	Service *manage.Service
	Brand   Brand
	// Prefix is the path that a proxy serves Doorbell under, without a last slash.
	Prefix string
	// Secure says that browsers reach it by HTTPS.
	Secure bool
	// FrameAncestors are the origins that may show the portal in a frame.
	FrameAncestors []string
	PublicCatalog  bool
	EgressIPs      []string
	Mails          bool // notices are mailed
	OpenAPI        func() ([]byte, error)
}

type pages struct {
	Config
	mux       *http.ServeMux
	templates *templates
	origins   http.CrossOriginProtection
}

// site is the portal, the console or the public catalog.
type site struct {
	name string
	nav  []navItem
}

type navItem struct{ Label, Path string }

var (
	portalSite = &site{"portal", []navItem{
		{"Endpoints", "/endpoints"}, {"Events", "/events"}, {"Deliveries", "/deliveries"}, {"Dead letters", "/dead-letters"},
		{"Event catalog", "/catalog"}, {"Settings", "/settings"},
	}}
	consoleSite = &site{"console", []navItem{
		{"Overview", "/overview"}, {"Endpoints", "/endpoints"}, {"Accounts", "/accounts"}, {"Jobs", "/jobs"}, {"Nodes", "/nodes"}, {"Event catalog", "/catalog"},
		{"Keys", "/keys"}, {"Audit log", "/audit"}, {"API reference", "/reference"},
	}}
	publicSite = &site{name: "public"}
)

// Paths are the patterns that [New]'s handler serves.
var Paths = []string{"/{$}", "/portal", "/portal/", "/console", "/console/", "/public/", "/assets/"}

// New returns the handler of all pages.
func New(config Config) http.Handler {
	p := &pages{Config: config, mux: http.NewServeMux(), templates: newTemplates(config.Prefix)}
	p.assetRoutes()
	p.signInRoutes()
	p.endpointRoutes()
	p.eventRoutes()
	p.deliveryRoutes()
	p.catalogRoutes()
	p.settingsRoutes()
	p.consoleRoutes()
	p.mux.Handle("GET /{$}", http.RedirectHandler(p.Prefix+"/console/", http.StatusFound))
	for _, s := range []*site{portalSite, consoleSite} {
		home := http.RedirectHandler(p.Prefix+"/"+s.name+s.nav[0].Path, http.StatusFound)
		p.mux.Handle("GET /"+s.name+"/{$}", home)
		p.mux.Handle("GET /"+s.name, home) // the mux's own redirect would lose the prefix
		p.page(s, "/", func(*visit) error { return webhook.NotFound("page") })
	}
	p.open(publicSite, "/", func(*visit) error { return webhook.NotFound("page") })
	return p.mux
}

// visit is one request for a page.
type visit struct {
	context.Context
	*pages
	site    *site
	writer  http.ResponseWriter
	request *http.Request
	session *manage.Session // nil before signing in
	cookie  string
	status  int
}

// open serves a pattern such as "GET /enter" within a site, to anyone.
func (p *pages) open(s *site, pattern string, handle func(*visit) error) {
	p.mux.HandleFunc(strings.Replace(pattern, "/", "/"+s.name+"/", 1), func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Context: r.Context(), pages: p, site: s, writer: w, request: r, status: http.StatusOK}
		v.setHeaders()
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if p.origins.Check(r) != nil {
			v.fail(errForged)
		} else if err := handle(v); err != nil {
			v.fail(err)
		}
	})
}

var errForged = webhook.Refuse(webhook.CodeForbidden, "", "this form is out of date or came from another site; go back, reload the page and try again")

// page is open for those who have signed in. A form must carry their token.
func (p *pages) page(s *site, pattern string, handle func(*visit) error) {
	p.open(s, pattern, func(v *visit) error {
		if err := v.resume(); err != nil {
			return err
		}
		if v.request.Method == http.MethodPost {
			if budget := v.session.BodyBudget(); budget != nil {
				if !budget.TryAcquire(maxForm) {
					return webhook.Refuse(webhook.CodeRateLimited, "", "too many forms are being sent at once")
				}
				defer budget.Release(maxForm)
			}
			if v.request.ParseForm() != nil {
				return webhook.Refuse(webhook.CodeTooLarge, "", "the form is too large, or did not arrive whole")
			}
			if subtle.ConstantTimeCompare([]byte(v.request.PostFormValue("csrf")), []byte(v.formToken())) != 1 {
				return errForged
			}
		}
		return handle(v)
	})
}

// formToken is tied to the cookie, so a form left open under another sign-in cannot act on this one.
func (v *visit) formToken() string {
	sum := sha256.Sum256([]byte("form\n" + v.cookie))
	return hex.EncodeToString(sum[:16])
}

func (v *visit) setHeaders() {
	ancestors := "'none'"
	if v.site != consoleSite {
		ancestors = cmp.Or(strings.Join(v.FrameAncestors, " "), ancestors)
	}
	header := v.writer.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors "+ancestors)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

func (v *visit) root() string { return v.Prefix + "/" + v.site.name }

// redirect ends a form. done names a message for the next page, and may be empty.
func (v *visit) redirect(path, done string) error {
	if done != "" {
		path += "?done=" + done
	}
	http.Redirect(v.writer, v.request, v.root()+path, http.StatusSeeOther)
	return nil
}

// text returns a field of the form or the query, without the space that pasting adds.
func (v *visit) text(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.request.FormValue(name), "\r\n", "\n"))
}

func (v *visit) id() string { return v.request.PathValue("id") }
