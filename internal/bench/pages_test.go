package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestEveryPageIsTimedUnderLoadSlowestFirst(t *testing.T) {
	// The relay, which other tests start as the server, has no pages.
	const key = "an-admin-key-for-the-bench-test-0123456789"
	running, err := server.Start(t.Context(), server.Config{
		Listen: "127.0.0.1:0", Storage: server.Storage{Data: t.TempDir()}, APIKey: key, Dev: true,
		Timeout: webhook.Duration(15 * time.Second), DisableAfter: webhook.Duration(webhook.Day), MaxEndpoints: 100,
	}, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := running.Stop(); err != nil {
			t.Error(err)
		}
	})
	report := mustMeasure(t, smallBench(t, "--url", running.URL, "--key", key, "--scenario=lists", "--scale=0.0001", "--duration=1ms", "--rate=50"))
	if err := report.brokenPromises(); err != nil {
		t.Error(err)
	}
	got := report.Results[0]
	if len(got.Pages) == 0 || !slices.IsSortedFunc(got.Pages, slowestFirst) || got.Figures[slowestPage] != got.Pages[0].Median || got.Figures[eventRate] == 0 {
		t.Errorf("%d pages, with %v", len(got.Pages), got.Figures)
	}
}
