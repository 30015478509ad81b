package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const (
	soakDuration = 10 * time.Minute
	soakInterval = 30 * time.Second
)

// point is one interval of a soak.
type point struct {
	Seconds   float64 `json:"seconds"`
	EventRate float64 `json:"events_per_second"`
	StoreMiB  float64 `json:"store_mib"`
	RSSMiB    float64 `json:"rss_mib"`
	P99       float64 `json:"p99_ms"`
}

func soak(ctx context.Context, c *Command) ([]result, error) {
	short := *c
	short.ServeFlag = append([]string{"--retention", c.Retention.String()}, c.ServeFlag...)
	return once(func(ctx context.Context, t *trial) error {
		healthy, err := t.addHealthyFleet(ctx, t.Accounts)
		if err != nil {
			return err
		}
		window := func(ctx context.Context, t *trial) error { return t.recordSeries(ctx, healthy) }
		if t.LongTransaction {
			window = besideLongTransaction(window)
		}
		return t.measureLoads(ctx, healthy, window, t.loadOn(healthy.accounts, cmp.Or(t.Rate, 3000*t.Scale)))
	})(ctx, &short)
}

// besideLongTransaction holds a snapshot, as a report or a forgotten console would.
func besideLongTransaction(window script) script {
	return func(ctx context.Context, t *trial) error {
		conn, err := connectPostgres(ctx, t.storage.(*scratchDatabase).url)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(ctx) }()
		if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"); err != nil {
			return err
		}
		if err := window(ctx, t); err != nil {
			return err
		}
		if _, err := conn.Exec(ctx, "COMMIT"); err != nil {
			return errors.Join(errors.New("the long transaction did not last"), err)
		}
		return nil
	}
}

func (t *trial) recordSeries(ctx context.Context, f *fleet) error {
	interval, first := min(soakInterval, t.Retention/4), t.takeSample()
	defer t.showProgress("soaking", int64(t.Duration), func() int64 { return int64(clock() - first.at) })()
	for due, before, seen := interval, first, new(histogram); due <= t.Duration; due += interval {
		if err := routine.Sleep(ctx, first.at+due-clock()); err != nil {
			return err
		}
		now := t.takeSample()
		p99, _ := seen.catchUp(&f.latency).quantile(0.99)
		size, err := t.storage.size(ctx)
		if err != nil {
			return err
		}
		rate := float64(now.events-before.events) / (now.at - before.at).Seconds()
		t.series, before = append(t.series, point{due.Seconds(), rate, float64(size) / (1 << 20), now.rssKiB / 1024, milliseconds(p99)}), now
	}
	t.compareStretches()
	return nil
}

// compareStretches sets the last third of the time since retention set in against the first.
func (t *trial) compareStretches() {
	level := slices.DeleteFunc(slices.Clone(t.series), func(p point) bool { return p.Seconds <= t.Retention.Seconds() })
	n := max(len(level)/3, 1)
	for figure, of := range map[metric]func(point) float64{
		storeGrowth:   func(p point) float64 { return p.StoreMiB },
		memoryGrowth:  func(p point) float64 { return p.RSSMiB },
		latencyGrowth: func(p point) float64 { return p.P99 },
	} {
		var early, late float64
		for i := range n {
			early, late = early+of(level[i]), late+of(level[len(level)-1-i])
		}
		if early > 0 {
			t.figures[figure] = late / early
		}
	}
}

func seriesRows(series []point) (rows []string) {
	if len(series) > 0 {
		rows = append(rows, "", "after (s)\tevents/s\tstore (MiB)\tRSS (MiB)\tp99 (ms)")
	}
	for _, p := range series {
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.1f\t%.1f\t%.1f", humanize.Ftoa(p.Seconds), p.EventRate, p.StoreMiB, p.RSSMiB, p.P99))
	}
	return rows
}
