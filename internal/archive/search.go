package archive

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Filter picks records. Zero fields pick all.
type Filter struct {
	Account   string
	Type      string // or a family, such as "order.*"
	ID        webhook.ID
	Reference string
	State     string // of at least one delivery
	// Since and Until bound when an event was published: from Since, and before Until.
	Since, Until time.Time
}

// reaches reports whether an event published from first to last, inclusive, can match.
func (f Filter) reaches(first, last time.Time) bool {
	if at := f.ID.Stamp.Time(); !f.ID.IsZero() && (at.Before(first) || at.After(last)) {
		return false
	}
	return !last.Before(f.Since) && (f.Until.IsZero() || first.Before(f.Until))
}

// picksEvent looks at what all copies of a record have in common.
func (f Filter) picksEvent(r *Record) bool {
	at := time.Time(r.CreatedAt)
	return f.reaches(at, at) && webhook.TypeMatches(f.Type, r.Type) && (f.Account == "" || f.Account == r.Account) &&
		(f.Reference == "" || f.Reference == r.Reference) && (f.ID.IsZero() || webhook.KindEvent.Format(f.ID) == r.ID)
}

func (f Filter) picksOutcome(r *Record) bool {
	return f.State == "" || slices.ContainsFunc(r.Deliveries, func(d Delivery) bool { return d.State == f.State })
}

// days yields, for each date in turn, the files that can hold a match, earliest first.
func (a *Archive) days(ctx context.Context, filter Filter) iter.Seq2[[]file, error] {
	return func(yield func([]file, error) bool) {
		list := func(folder string) ([]string, bool) {
			names, err := a.place.list(ctx, folder)
			if err != nil {
				yield(nil, fmt.Errorf("reading the archive %s: %w", a.Location, err))
				return nil, false
			}
			slices.Sort(names)
			return names, true
		}
		folders, _ := list("")
		for _, folder := range folders {
			if day, err := time.Parse(time.DateOnly, folder); err != nil || !filter.reaches(day, day.Add(webhook.Day-time.Millisecond)) {
				continue
			}
			names, listed := list(folder)
			var files []file
			for _, name := range names {
				if f, ours := parseFile(folder, name); ours && filter.reaches(f.first, f.last) {
					files = append(files, f)
				}
			}
			if !listed || !yield(files, nil) {
				return
			}
		}
	}
}

// Extent returns how many records a search will look at. It reads only names.
func (a *Archive) Extent(ctx context.Context, filter Filter) (records int64, _ error) {
	for files, err := range a.days(ctx, filter) {
		if err != nil {
			return 0, err
		}
		for _, f := range files {
			records += f.records
		}
	}
	return records, nil
}

// Search calls found with the records that match, oldest first and each event
// once, as far as [maxOpenFiles] allows. It calls looked for every record that it reads.
func (a *Archive) Search(ctx context.Context, filter Filter, looked func(), found func(*Record) error) error {
	for files, err := range a.days(ctx, filter) {
		for err == nil && len(files) > 0 {
			files, err = (&merger{archive: a, filter: filter, looked: looked}).run(ctx, files, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
