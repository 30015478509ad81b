package bench

import (
	"slices"
	"testing"
)

func TestEveryPageIsTimedUnderLoadSlowestFirst(t *testing.T) {
	report := mustMeasure(t, smallBench(t, "--scenario=lists", "--scale=0.0001", "--duration=1ms", "--rate=50"))
	if err := report.brokenPromises(); err != nil {
		t.Error(err)
	}
	got := report.Results[0]
	if len(got.Pages) == 0 || !slices.IsSortedFunc(got.Pages, slowestFirst) || got.Figures[slowestPage] != got.Pages[0].Median || got.Figures[eventRate] == 0 {
		t.Errorf("%d pages, with %v", len(got.Pages), got.Figures)
	}
}
