package simulate

import (
	"container/heap"
	"time"
)

// Epoch is the wall time at which every simulation starts.
var Epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// clock runs functions in the order of their times, and then of their booking.
type clock struct {
	elapsed time.Duration
	booked  int64
	agenda  agenda
}

// Elapsed returns the time since the start.
func (c *clock) Elapsed() time.Duration { return c.elapsed }

// Now returns the wall time.
func (c *clock) Now() time.Time { return Epoch.Add(c.elapsed) }

// After calls fn once wait has passed.
func (c *clock) After(wait time.Duration, fn func()) {
	c.booked++
	heap.Push(&c.agenda, &entry{c.elapsed + wait, c.booked, fn})
}

// Spread calls fn n times, evenly over a period that starts now.
func (c *clock) Spread(n int, period time.Duration, fn func(i int)) {
	start, i := c.elapsed, 0
	var next func()
	next = func() {
		fn(i)
		if i++; i < n {
			c.After(start+spreadAt(i, n, period)-c.elapsed, next)
		}
	}
	if n > 0 {
		c.After(0, next)
	}
}

func spreadAt(i, n int, period time.Duration) time.Duration {
	return time.Duration(float64(period) / float64(n) * float64(i))
}

type entry struct {
	at    time.Duration
	order int64
	fn    func()
}

type agenda []*entry

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(*entry)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
