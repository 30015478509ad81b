package bench

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerDoubling keeps quantiles within about half a percent.
const bucketsPerDoubling = 64

// histogram counts durations without locks, in logarithmic buckets.
type histogram struct {
	buckets [64 * bucketsPerDoubling]atomic.Int64
}

func (h *histogram) record(d time.Duration) {
	h.buckets[int(math.Log2(float64(max(d, 1)))*bucketsPerDoubling)].Add(1)
}

func (h *histogram) count() (total int64) {
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return total
}

// quantile returns the duration that the share q of all are within, and false
// if there are none.
func (h *histogram) quantile(q float64) (time.Duration, bool) {
	rank := max(1, int64(math.Ceil(q*float64(h.count()))))
	for i := range h.buckets {
		if rank -= h.buckets[i].Load(); rank <= 0 {
			return time.Duration(math.Exp2((float64(i) + 0.5) / bucketsPerDoubling)), true
		}
	}
	return 0, false
}

// catchUp makes h a copy of source, and returns what that added.
func (h *histogram) catchUp(source *histogram) *histogram {
	var added histogram
	for i := range h.buckets {
		n := source.buckets[i].Load()
		added.buckets[i].Store(n - h.buckets[i].Swap(n))
	}
	return &added
}
