package portal

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

//go:embed templates assets snippets
var files embed.FS

// templates parses each page when it is first shown, which keeps an idle server small.
type templates struct {
	funcs  template.FuncMap
	parsed sync.Map // name → *template.Template
}

func newTemplates(prefix string) *templates { return &templates{funcs: templateFuncs(prefix)} }

func (t *templates) get(name string) (*template.Template, error) {
	if parsed, ok := t.parsed.Load(name); ok {
		return parsed.(*template.Template), nil
	}
	parsed, err := template.New("layout.html").Funcs(t.funcs).ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/"+name+".html")
	if err == nil {
		t.parsed.Store(name, parsed)
	}
	return parsed, err
}

// view is what every template gets.
type view[Data any] struct {
	Title, Root, Path string
	Brand             Brand
	Console           bool
	Nav               []navItem
	Account           string
	CanChange         bool
	FormToken         string
	Done              string
	Data              Data
}

// In reports whether the page is within a section.
func (v view[Data]) In(section string) bool { return strings.HasPrefix(v.Path, v.Root+section) }

// doneMessages are fixed, so that no link can put words on a page.
var doneMessages = map[string]string{
	"saved":    "Saved.",
	"paused":   "Paused. Events are kept until you resume.",
	"enabled":  "Sending is on.",
	"deleted":  "The endpoint is deleted.",
	"resent":   "The event is being sent again.",
	"asked":    "The URL was asked for its consent.",
	"revoked":  "The key is revoked.",
	"imported": "The event types are imported.",
}

func render[Data any](v *visit, name, title string, data Data) error {
	page := view[Data]{
		Title: title, Root: v.root(), Path: v.Prefix + v.request.URL.Path, Brand: v.Brand, Console: v.site == consoleSite,
		Done: doneMessages[v.request.URL.Query().Get("done")], Data: data,
	}
	if v.session != nil {
		page.Account, _ = v.session.Holder()
		page.Nav, page.FormToken, page.CanChange = v.site.nav, v.formToken(), v.session.Require(manage.Manage) == nil
	}
	t, err := v.templates.get(name)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := t.Execute(&body, page); err != nil {
		return err
	}
	v.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.writer.WriteHeader(v.status)
	_, _ = v.writer.Write(body.Bytes()) // a visitor who has gone needs no answer
	return nil
}

// trouble is an error page.
type trouble struct{ Heading, Detail, Action, Path string }

func (v *visit) fail(err error) {
	page := trouble{Heading: "Something went wrong", Detail: "The page could not be loaded. Nothing is lost; try again in a moment."}
	refusal, refused := errors.AsType[*webhook.Error](err)
	switch v.status = http.StatusServiceUnavailable; {
	case !refused:
		if v.Err() == nil {
			slog.Error("a page failed", "page", v.request.Pattern, "error", err)
		}
	case refusal.Code == webhook.CodeUnauthorized && v.site == consoleSite:
		_ = v.redirect("/sign-in", "")
		return
	case refusal.Code == webhook.CodeUnauthorized:
		v.status, page = http.StatusUnauthorized, trouble{Heading: "You are signed out", Detail: v.wayIn()}
	default:
		headings := map[webhook.Code]string{webhook.CodeNotFound: "Not found", webhook.CodeForbidden: "Not allowed", webhook.CodeRateLimited: "Too many requests"}
		v.status, page = refusal.Code.Status(), trouble{Heading: cmp.Or(headings[refusal.Code], "That did not work"), Detail: sentence(refusal.Error())}
	}
	if v.session != nil {
		page.Action, page.Path = "Back to "+strings.ToLower(v.site.nav[0].Label), v.root()+"/"
	}
	if err := render(v, "trouble", page.Heading, page); err != nil {
		http.Error(v.writer, page.Heading, v.status)
	}
}

// faultIn returns a refusal that a form can show beside its fields, and nil for any other error.
func (v *visit) faultIn(err error) *webhook.Error {
	refusal, ok := errors.AsType[*webhook.Error](err)
	if !ok || refusal.Code.Status() != http.StatusUnprocessableEntity && refusal.Code != webhook.CodeConflict && refusal.Code != webhook.CodeMalformed {
		return nil
	}
	v.status = refusal.Code.Status()
	return refusal
}
