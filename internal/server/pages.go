package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/portal"
	"github.com/doorbellhq/doorbell/internal/publish"
)

// frameOrigin is a source of a content security policy's frame-ancestors.
var frameOrigin = regexp.MustCompile(`^(https?://)?(\*\.)?[a-z0-9_.-]+(:(\d+|\*))?$|^'self'$`)

// pages returns the settings of the portal and the console. PublicURL must have been checked.
func (c *Config) pages() (config portal.Config, err error) {
	config = portal.Config{PublicCatalog: c.PublicCatalog, EgressIPs: words(c.EgressIPs), Mails: c.SMTPURL != ""}
	for _, origin := range words(c.PortalFrameAncestors) {
		if origin = strings.ToLower(strings.TrimSuffix(origin, "/")); !frameOrigin.MatchString(origin) {
			return config, fmt.Errorf("--portal-frame-ancestors: %q is not an origin such as https://app.example.com", origin)
		}
		config.FrameAncestors = append(config.FrameAncestors, origin)
	}
	public, err := url.Parse(c.PublicURL)
	if err != nil {
		return config, err
	}
	config.Prefix, config.Secure = public.EscapedPath(), public.Scheme == "https"
	config.Brand, err = portal.NewBrand(c.BrandName, c.BrandColor, c.BrandLogo)
	return config, err
}

// words splits a list at spaces too.
func words(list []string) []string { return strings.Fields(strings.Join(list, " ")) }

// underPrefix serves paths with and without the public URL's, since some proxies strip it and some do not.
func underPrefix(prefix string, mux *http.ServeMux) http.Handler {
	if prefix == "" {
		return mux
	}
	stripped := http.StripPrefix(prefix, mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, prefixed := strings.CutPrefix(r.URL.Path, prefix)
		first, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
		// A prefix such as "/portal" must not be taken off a path that has lost it already.
		if prefixed && strings.HasPrefix(rest, "/") && slices.Contains(topLevel, first) {
			stripped.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

var topLevel = []string{"", "v1", "portal", "console", "public", "assets", "healthz", "readyz", "metrics", "openapi.json"}

// Operator returns a session that needs no key, for commands that run the server themselves.
func (s *Server) Operator() *manage.Session { return s.service.CommandLine() }

// Publisher returns the server's way in for events.
func (s *Server) Publisher() *publish.Publisher { return s.publisher }

// ConsoleURL returns a link that signs into the console once.
func (s *Server) ConsoleURL(ctx context.Context) (string, error) {
	link, err := s.Operator().ConsoleLink(ctx)
	return link.URL(cmp.Or(s.config.PublicURL, s.URL), "console"), err
}
