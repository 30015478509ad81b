package webhook

import (
	"testing"
	"time"
)

func TestTwentyAsksWithGapsThatDoubleUpToADay(t *testing.T) {
	now := time.Now()
	consent, asks := NewConsent(now), 0
	for gap := 10 * time.Second; asks < 100; gap = min(2*gap, Day) {
		consent.Withhold(now, "no")
		if asks++; consent.NextAsk.IsZero() {
			break
		}
		if got := consent.NextAsk.Sub(now); got != gap {
			t.Errorf("after ask %d the gap is %v, want %v", asks, got, gap)
		}
		now = consent.NextAsk
	}
	if asks != 20 {
		t.Errorf("%d asks", asks)
	}
}
