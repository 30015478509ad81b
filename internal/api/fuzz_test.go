package api

import (
	"errors"
	"net/url"
	"testing"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func FuzzCursorAndLimit(f *testing.F) {
	for _, cursor := range []string{"", "AAAAAAAAAAAAAAAAAAAAAA", "_____________________w", "AAAAAAAAAAAAAAAAAAAAAA==", "AAAA", "%"} {
		f.Add(cursor, "1000")
	}
	f.Add("", "1001")
	f.Add("", "0")
	read := func(cursor, limit string) (store.Page, error) {
		c := &call{query: url.Values{"cursor": {cursor}, "limit": {limit}}}
		page := c.page()
		return page, c.err
	}
	f.Fuzz(func(t *testing.T, cursor, limit string) {
		page, err := read(cursor, limit)
		if err != nil {
			if refusal, ok := errors.AsType[*webhook.Error](err); !ok || refusal.Field != "cursor" && refusal.Field != "limit" {
				t.Errorf("%v does not name its parameter", err)
			}
			return
		}
		if page.Limit < 1 || page.Limit > maxLimit {
			t.Errorf("%q is a limit of %d", limit, page.Limit)
		}
		if page.After != nil {
			written := *listOf(store.List[int]{Next: page.After}, func(item int) int { return item }).NextCursor
			if again, err := read(written, limit); err != nil || *again.After != *page.After {
				t.Errorf("%q is written as %q, which does not read back: %v", cursor, written, err)
			}
		}
	})
}
