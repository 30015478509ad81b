package lane

import (
	"container/heap"
	"time"
)

// alarm calls ring at a time. Whoever it wakes looks for itself what is due,
// so ringing early is harmless, and only an earlier time moves it.
type alarm struct {
	at    time.Time // zero when not set
	index int
	ring  func(now time.Time)
}

type alarms []*alarm

func (h *alarms) set(a *alarm, at time.Time) {
	switch {
	case at.IsZero():
	case a.at.IsZero():
		a.at = at
		heap.Push(h, a)
	case at.Before(a.at):
		a.at = at
		heap.Fix(h, a.index)
	}
}

func (h *alarms) cancel(a *alarm) {
	if !a.at.IsZero() {
		heap.Remove(h, a.index)
		a.at = time.Time{}
	}
}

func (h *alarms) ring(now time.Time) {
	for len(*h) > 0 && !(*h)[0].at.After(now) {
		a := (*h)[0]
		h.cancel(a)
		a.ring(now)
	}
}

func (h *alarms) next() time.Time {
	if len(*h) == 0 {
		return time.Time{}
	}
	return (*h)[0].at
}

func (h *alarms) Len() int           { return len(*h) }
func (h *alarms) Less(i, j int) bool { return (*h)[i].at.Before((*h)[j].at) }

func (h *alarms) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
	(*h)[i].index, (*h)[j].index = i, j
}

func (h *alarms) Push(x any) {
	a := x.(*alarm)
	a.index = len(*h)
	*h = append(*h, a)
}

func (h *alarms) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return a
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
