package store

import (
	"errors"
	"slices"
	"strings"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Cursor is a row's place in a list: the values that the list is sorted by.
type Cursor [2]int64

// Page asks for part of a list.
type Page struct {
	Limit     int
	Ascending bool
	After     *Cursor
}

// List is part of a list. Next is nil at its end.
type List[T any] struct {
	Items []T
	Next  *Cursor
}

// after returns the condition for rows past the cursor.
func (p Page) after(columns ...string) (c clause) {
	if p.After == nil {
		return c
	}
	past := " <"
	if p.Ascending {
		past = " >"
	}
	if len(columns) == 1 {
		c.and(columns[0]+past+" ?", p.After[0])
		return c
	}
	// Spelt out, so that an index on the first column alone is enough.
	c.and(columns[0]+past+"= ?", p.After[0])
	c.and("("+columns[0]+past+" ? OR "+columns[1]+past+" ?)", p.After[0], p.After[1])
	return c
}

// orderBy asks for one row more than the page holds, to learn whether it is the last.
func (p Page) orderBy(columns ...string) clause {
	direction := " DESC"
	if p.Ascending {
		direction = ""
	}
	var distinct []string
	for _, column := range columns {
		if !slices.Contains(distinct, column) {
			distinct = append(distinct, column)
		}
	}
	return stmt(" ORDER BY "+strings.Join(distinct, direction+", ")+direction+" LIMIT ?", p.Limit+1)
}

// source is a page's worth of rows, read in the order of one index.
type source struct {
	columns, table string
	index          string // empty for the primary key
	// eachEndpointOf, if set, reads an index that starts with the endpoint once for each of an account's.
	eachEndpointOf webhook.AccountKey
	prefix         []equal // the index's leading columns
	where          clause
	order          []string // the index's other columns
	page           Page
}

type equal struct {
	column string
	value  any
}

// ownedBy makes src read index for one endpoint, or else for all of an account's.
func (src *source) ownedBy(index string, account webhook.AccountKey, endpoint webhook.Stamp) {
	if endpoint != 0 {
		src.index, src.prefix = index, []equal{{"endpoint", endpoint}}
	} else if account != 0 {
		src.index, src.eachEndpointOf = index, account
	}
}

// merge returns a statement for the first rows of several sources together.
func (s *Store) merge(sources []source) clause {
	c := stmt("SELECT * FROM (")
	for i, src := range sources {
		if i > 0 {
			c.add(" UNION ALL ")
		}
		c.add("SELECT * FROM (")
		c.join(s.db.top(src))
		c.add(") part")
	}
	c.add(") merged")
	c.join(sources[0].page.orderBy(sources[0].order...))
	return c
}

// errPageFull ends a page before its limit, without the row at hand.
var errPageFull = errors.New("the page is full")

func list[T any](q querier, c clause, page Page, scan func(row) (T, Cursor, error)) (List[T], error) {
	var result List[T]
	var last Cursor
	err := q.query(c.text, func(r row) error {
		if result.Next != nil {
			return nil
		}
		item, at, err := scan(r)
		switch {
		case len(result.Items) == page.Limit, errors.Is(err, errPageFull):
			result.Next = &last
		case err != nil:
			return err
		default:
			result.Items, last = append(result.Items, item), at
		}
		return nil
	}, c.args...)
	return result, err
}
