package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const callsPerQuery = 5

// listTiming is how long a list's first page took.
type listTiming struct {
	Query  string  `json:"query"`
	Path   string  `json:"path"`
	Median float64 `json:"median_ms"`
	Worst  float64 `json:"worst_ms"`
	Calls  int     `json:"calls"`
	Rows   int     `json:"rows"`
	Error  string  `json:"error,omitempty"`
}

func timeLists(ctx context.Context, t *trial) error {
	kept := keptDir(t.Keep)
	s, err := kept.samples()
	if err == nil && s == nil {
		if s, err = fill(ctx, t); err == nil {
			err = kept.save(s)
		}
	}
	if err != nil {
		return err
	}
	document, err := getJSON[openAPI](t.api, "/openapi.json")
	if err != nil {
		return err
	}
	queries, err := document.queries(s)
	if err != nil {
		return err
	}
	if err := t.wait(ctx, "settling", t.Warmup); err != nil {
		return err
	}
	return t.timeQueries(ctx, queries)
}

// timeQueries passes over the combinations that the API refuses, such as an
// external_id without an account, but not over a whole list or filter.
func (t *trial) timeQueries(ctx context.Context, queries []query) error {
	var done atomic.Int64
	defer t.showProgress("timing lists", int64(len(queries)), done.Load)()
	refusals, taken := map[string]error{}, map[string]bool{}
	for _, q := range queries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		timing, err := t.timeQuery(q)
		done.Add(1)
		refused := isRefusal(err)
		for _, filter := range append([]string{""}, q.filters...) {
			if name := q.list + " " + filter; refused {
				refusals[name] = err
			} else {
				taken[name] = true
			}
		}
		if refused {
			t.figures[listsRefused]++
			continue
		}
		if err != nil {
			timing.Error = err.Error()
		}
		t.lists = append(t.lists, timing)
		t.figures[slowestList] = max(t.figures[slowestList], timing.Median)
	}
	for name, refusal := range refusals {
		if !taken[name] {
			return fmt.Errorf("%s was always refused: %w", name, refusal)
		}
	}
	t.figures[listsTimed] = float64(len(t.lists))
	slices.SortStableFunc(t.lists, func(a, b listTiming) int { return cmp.Compare(b.Median, a.Median) })
	return nil
}

// timeQuery stops repeating after a tenth of --duration, or the slow queries
// among hundreds would take hours.
func (t *trial) timeQuery(q query) (_ listTiming, err error) {
	call := t.api.newExchange(http.MethodGet, q.path)
	var reply []byte
	var took []time.Duration
	for began := clock(); ; {
		start := clock()
		reply, err = call.send(nil)
		took = append(took, (clock() - start).Round(10*time.Microsecond))
		if err != nil || len(took) == callsPerQuery || clock()-began > t.Duration/10 {
			break
		}
	}
	var page struct{ Data []struct{} }
	if err == nil {
		err = json.Unmarshal(reply, &page)
	}
	slices.Sort(took)
	return listTiming{
		Query: q.label, Path: q.path, Calls: len(took), Rows: len(page.Data),
		Median: milliseconds(took[len(took)/2]), Worst: milliseconds(took[len(took)-1]),
	}, err
}

// listRows is a table of its own, under the figures.
func listRows(lists []listTiming) []string {
	if len(lists) == 0 {
		return nil
	}
	rows := []string{"", "median (ms)\tworst (ms)\tcalls\trows\tfirst page of"}
	for _, l := range lists {
		rows = append(rows, fmt.Sprintf("%.1f\t%.1f\t%d\t%s\t%s", l.Median, l.Worst, l.Calls, l.outcome(), l.Query))
	}
	return rows
}

func (l listTiming) outcome() string {
	if l.Error != "" {
		return "failed"
	}
	return fmt.Sprint(l.Rows)
}
