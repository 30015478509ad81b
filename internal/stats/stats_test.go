package stats

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onBoth(t *testing.T, test func(*testing.T, *Recorder)) {
	run := func(t *testing.T, config store.Config) {
		config.EncryptionKey = make([]byte, store.KeySize)
		st, err := store.Open(t.Context(), config)
		must(t, err)
		t.Cleanup(func() { must(t, st.Close(context.Background())) })
		test(t, New(st, func() int { return 7 }))
	}
	t.Run("sqlite", func(t *testing.T) { run(t, store.Config{Path: filepath.Join(t.TempDir(), "db")}) })
	t.Run("postgres", func(t *testing.T) { run(t, store.Config{URL: pgtest.URL(t)}) })
}

func outcome(endpoint webhook.ID, trigger webhook.Trigger, verdict webhook.Verdict) *webhook.Outcome {
	attempt := &webhook.Attempt{Trigger: trigger, Result: webhook.Result{Verdict: verdict, Duration: time.Second}}
	return &webhook.Outcome{Delivery: webhook.Delivery{Endpoint: endpoint}, Attempt: attempt}
}

func TestEveryRangeHasTheSameSums(t *testing.T) {
	onBoth(t, func(t *testing.T, r *Recorder) {
		a, b := r.store.NewID(time.Now(), 1), r.store.NewID(time.Now(), 2)
		for range 2 {
			r.Apply(&store.Changes{Published: make([]store.Published, 3), Settled: []*webhook.Outcome{
				outcome(a, webhook.TriggerFirst, webhook.Accepted), outcome(a, webhook.TriggerFirst, webhook.Rejected),
				outcome(b, webhook.TriggerReplay, webhook.Accepted), outcome(b, webhook.TriggerTest, webhook.Rejected),
			}})
			must(t, r.Flush(t.Context()))
		}
		want := map[webhook.ID]store.Rollup{
			a:  {Succeeded: 2, Failed: 2, Duration: 4 * time.Second},
			b:  {Succeeded: 2, Duration: 2 * time.Second},
			{}: {Succeeded: 4, Failed: 2, Duration: 6 * time.Second, Published: 6, Open: 7},
		}
		for _, step := range []time.Duration{finestSpan, time.Minute, time.Hour, 3 * time.Hour} {
			series, err := r.Series(t.Context(), time.Now(), Range{step, 20}, a, b, webhook.ID{})
			must(t, err)
			for id, sums := range want {
				var got store.Rollup
				for _, point := range series[id] {
					got.Add(point.Rollup)
				}
				if (step > finestSpan || id.IsZero()) && got != sums {
					t.Errorf("%v in steps of %v: %+v, want %+v", id, step, got, sums)
				}
			}
		}
	})
}

func TestSumsFallInTheirStepUntilForgotten(t *testing.T) {
	onBoth(t, func(t *testing.T, r *Recorder) {
		now, sums := time.Date(2026, 1, 2, 10, 30, 0, 0, time.UTC), map[store.Bucket]store.Rollup{}
		for ago := range 10 {
			sums[bucketAt(now.Add(-time.Duration(ago)*time.Hour), time.Hour, webhook.ID{})] = store.Rollup{Published: 1, Backlog: int64(ago)}
		}
		must(t, r.store.AddRollups(t.Context(), sums))
		wantSteps := func(want ...store.Rollup) {
			t.Helper()
			series, err := r.Series(t.Context(), now, Range{3 * time.Hour, len(want)}, webhook.ID{})
			must(t, err)
			for i, sums := range want {
				if got := series[webhook.ID{}][i]; got.Rollup != sums {
					t.Errorf("step %d: %+v, want %+v", i, got, sums)
				}
			}
		}
		wantSteps(store.Rollup{Published: 3, Backlog: 7}, store.Rollup{Published: 3, Backlog: 4}, store.Rollup{Published: 2, Backlog: 1})
		must(t, r.store.ForgetRollups(t.Context(), time.Hour, now.Add(-3*time.Hour)))
		wantSteps(store.Rollup{}, store.Rollup{Published: 1, Backlog: 2}, store.Rollup{Published: 2, Backlog: 1})
	})
}

func TestStoppingStoresTheLastSums(t *testing.T) {
	onBoth(t, func(t *testing.T, r *Recorder) {
		r.Apply(&store.Changes{Published: make([]store.Published, 3)})
		stopped, stop := context.WithCancel(t.Context())
		stop()
		r.Run(stopped)
		series, err := r.Series(t.Context(), time.Now(), Range{time.Hour, 2}, webhook.ID{})
		must(t, err)
		if points := series[webhook.ID{}]; points[0].Published+points[1].Published != 3 {
			t.Errorf("points: %+v", points)
		}
	})
}
