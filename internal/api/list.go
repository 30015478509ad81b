package api

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
)

var (
	accountParam = param{name: "account", doc: "Only this account's. An account's own key implies it."}
	limitParam   = param{name: "limit", kind: "integer", doc: "1 to 1000; the default is 50."}
	cursorParam  = param{name: "cursor", doc: "The next_cursor of the page before."}
	errCursor    = webhook.Invalid("cursor", "is not a next_cursor of this list")
)

// paged adds the parameters that every list takes.
func paged(params ...param) []param {
	return append(params, limitParam, cursorParam, param{name: "order", choices: []string{"desc", "asc"}, doc: "Newest first, unless asc."})
}

// List is a page of a list.
type List[T any] struct {
	Data       []T     `json:"data"`
	HasMore    bool    `json:"has_more"`
	NextCursor *string `json:"next_cursor"`
}

func (l List[T]) appendJSON(out []byte) (_ []byte, err error) {
	// Grown item by item, a page of large events would be copied five times over.
	items, size := make([][]byte, len(l.Data)), 128 // for what is around them
	for i, item := range l.Data {
		if items[i], err = appendJSON(nil, item); err != nil {
			return nil, err
		}
		size += len(items[i]) + len(",")
	}
	out = append(slices.Grow(out, size), `{"data":[`...)
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	out = append(strconv.AppendBool(append(out, `],"has_more":`...), l.HasMore), `,"next_cursor":`...)
	out, err = appendJSON(out, l.NextCursor)
	return append(out, '}'), err
}

func (l *List[T]) continueAt(cursor []byte) {
	l.HasMore, l.NextCursor = true, new(base64.RawURLEncoding.EncodeToString(cursor))
}

func listOf[Item, View any](items store.List[Item], view func(Item) View) List[View] {
	var l List[View]
	for _, item := range items.Items {
		l.Data = append(l.Data, view(item))
	}
	if next := items.Next; next != nil {
		l.continueAt(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(next[0])), uint64(next[1])))
	}
	return l
}

func (c *call) limit() int {
	if !c.query.Has("limit") {
		return defaultLimit
	}
	limit, err := strconv.Atoi(c.text("limit"))
	if err != nil || limit < 1 || limit > maxLimit {
		c.fail(webhook.Invalid("limit", "must be a whole number from 1 to %d", maxLimit))
	}
	return limit
}

func (c *call) cursor() []byte {
	cursor, err := base64.RawURLEncoding.DecodeString(c.text("cursor"))
	if err != nil {
		c.fail(errCursor)
	}
	return cursor
}

func (c *call) page() store.Page {
	page := store.Page{Limit: c.limit(), Ascending: c.text("order") == "asc"}
	switch cursor := c.cursor(); len(cursor) {
	case 0:
	case 16:
		page.After = &store.Cursor{int64(binary.BigEndian.Uint64(cursor)), int64(binary.BigEndian.Uint64(cursor[8:]))}
	default:
		c.fail(errCursor)
	}
	return page
}
