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

const (
	callsPerQuery  = 5
	allowancePause = 100 * time.Millisecond
)

// listTiming is how long a list's first page, or a web page, took.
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
	if s != nil {
		t.storage = nil // its size says nothing of this run's events
	} else if err == nil {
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
	if err := t.timeQueries(ctx, queries); err != nil {
		return err
	}
	return t.timePages(ctx, s)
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
	slices.SortStableFunc(t.lists, slowestFirst)
	return nil
}

func slowestFirst(a, b listTiming) int { return cmp.Compare(b.Median, a.Median) }

func (t *trial) timeQuery(q query) (listTiming, error) {
	timing, reply, err := t.timeCall(t.api.newExchange(http.MethodGet, q.path), q.label, q.path)
	var page struct{ Data []struct{} }
	if err == nil {
		err = json.Unmarshal(reply, &page)
	}
	timing.Rows = len(page.Data)
	return timing, err
}

// timeCall stops repeating after a tenth of --duration, or the slow queries
// among hundreds would take hours.
func (t *trial) timeCall(call *exchange, label, path string) (_ listTiming, reply []byte, err error) {
	var took []time.Duration
	for began := clock(); ; {
		start := clock()
		reply, err = call.send(nil)
		// The portal limits an account's requests. Waiting for its allowance is not the page's time.
		for giveUp := start + t.Patience; isRateLimited(err) && clock() < giveUp; {
			time.Sleep(allowancePause)
			began, start = began+clock()-start, clock()
			reply, err = call.send(nil)
		}
		took = append(took, (clock() - start).Round(10*time.Microsecond))
		if err != nil || len(took) == callsPerQuery || clock()-began > t.Duration/10 {
			break
		}
	}
	slices.Sort(took)
	return listTiming{
		Query: label, Path: path, Calls: len(took),
		Median: milliseconds(took[len(took)/2]), Worst: milliseconds(took[len(took)-1]),
	}, reply, err
}

// listRows is a table of its own, under the figures.
func listRows(heading string, lists []listTiming) []string {
	if len(lists) == 0 {
		return nil
	}
	rows := []string{"", "median (ms)\tworst (ms)\tcalls\trows\t" + heading}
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
