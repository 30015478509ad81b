package client

import (
	"context"
	"iter"
	"strconv"
)

// Paging says how a list is read.
type Paging struct {
	PageSize    int // items fetched at a time, up to 1,000; zero: 50
	OldestFirst bool
}

func (r request) paged(p Paging) request {
	return r.where("limit", when(p.PageSize != 0, strconv.Itoa(p.PageSize)), "order", when(p.OldestFirst, "asc"))
}

type page[T any] struct {
	Data       []T    `json:"data"`
	HasMore    bool   `json:"has_more"`
	NextCursor string `json:"next_cursor"`
}

func list[T any](ctx context.Context, c *Client, first request) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for r := first; ; {
			items, err := call[page[*T]](ctx, c, r)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items.Data {
				if !yield(item, nil) {
					return
				}
			}
			if !items.HasMore {
				return
			}
			r = first.where("cursor", items.NextCursor)
		}
	}
}
