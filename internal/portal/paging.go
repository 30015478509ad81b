package portal

import (
	"cmp"
	"fmt"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const pageSize = 25

// pager holds the links under a list. Either may be empty.
type pager struct{ First, Next string }

// listPage starts from the top if the cursor is not one of ours.
func (v *visit) listPage() store.Page {
	page, cursor := store.Page{Limit: pageSize}, store.Cursor{}
	if n, _ := fmt.Sscanf(v.text("cursor"), "%d_%d", &cursor[0], &cursor[1]); n == 2 {
		page.After = &cursor
	}
	return page
}

func (v *visit) pagerTo(next *store.Cursor) pager {
	if next == nil {
		return v.pagerAt("")
	}
	return v.pagerAt(fmt.Sprintf("%d_%d", next[0], next[1]))
}

func (v *visit) pagerAt(next string) (p pager) {
	query := v.request.URL.Query()
	query.Del("done")
	if query.Has("cursor") {
		query.Del("cursor")
		p.First = v.Prefix + v.request.URL.EscapedPath() + "?" + query.Encode()
	}
	if query.Set("cursor", next); next != "" {
		p.Next = v.Prefix + v.request.URL.EscapedPath() + "?" + query.Encode()
	}
	return p
}

// moment reads a time field. The page's script sends it with its zone; without that it is UTC.
func (v *visit) moment(name string) (time.Time, error) {
	text := v.text(name)
	if t, err := time.Parse("2006-01-02T15:04", text); err == nil {
		text = t.Format(time.RFC3339)
	} else if text == "" {
		return time.Time{}, nil
	}
	t, err := webhook.ParseTime(text)
	if err != nil {
		return t, webhook.Invalid(name, "%v", err)
	}
	return t, nil
}

// filters are what the lists of events and deliveries are narrowed by.
type filters struct {
	Search, Type, State, Endpoint string
	Since, Until                  time.Time
}

// Any reports whether the list is narrowed at all.
func (f filters) Any() bool { return f != filters{} }

func (v *visit) filters() (f filters, err error) {
	f = filters{Search: v.text("q"), Type: v.text("type"), State: v.text("state"), Endpoint: v.text("endpoint")}
	if f.Since, err = v.moment("since"); err == nil {
		f.Until, err = v.moment("until")
	}
	return f, cmp.Or(err, webhook.CheckText("search", f.Search, webhook.MaxName))
}
