package archive

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestThirtyTwoOverlappingFilesAreMergedAndOneMoreIsReadAfterwards(t *testing.T) {
	a := newArchive(t)
	var want []string
	// Each file has an event of its own, and a copy of the last one.
	for i := range 33 {
		write(t, a, historyAt(time.Duration(i)*time.Second, fmt.Sprint(i), 1), historyAt(time.Minute, "60", 1))
		if want = append(want, fmt.Sprint(i)); i < 31 {
			continue
		}
		want = append(want, "60")
		if got, _ := search(t, a, Filter{}); !slices.Equal(got, want) {
			t.Errorf("%d files give %v, want %v", i+1, got, want)
		}
	}
}
