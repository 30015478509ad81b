package bench

import (
	"math"
	"testing"
	"time"
)

func TestLedgerOwesOnlyWhatWasAcknowledged(t *testing.T) {
	var l ledger
	l.reserve(bitsPerChunk - 1) // refused, and puts the next across two chunks
	first := l.reserve(3)
	l.arrive(first, 0, 1) // before its acknowledgement
	l.acknowledge(first, 3)
	l.arrive(0, 0, 1)
	if got := l.outstanding(); got != 2 {
		t.Errorf("%d outstanding, want 2", got)
	}
}

func TestLedgerTimesOnlyEventsOfTheWindow(t *testing.T) {
	var l ledger
	l.timedFrom.Store(int64(time.Hour))
	l.timedUntil.Store(int64(2 * time.Hour))
	l.arrive(0, 0, time.Hour)
	l.arrive(101, 2*time.Hour, 3*time.Hour)
	for i := 1; i <= 100; i++ {
		l.arrive(uint32(i), time.Hour, time.Hour+time.Duration(i)*time.Millisecond)
	}
	for q, want := range map[float64]float64{0.5: 50, 0.99: 99, 1: 100} {
		if got, _ := l.latency.quantile(q); math.Abs(milliseconds(got)/want-1) > 0.006 {
			t.Errorf("quantile %v is %v, want %v ms", q, got, want)
		}
	}
}
