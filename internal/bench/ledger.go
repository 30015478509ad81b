package bench

import (
	"math"
	"sync/atomic"
	"time"
)

// ledger sets what the server acknowledged against what arrived. Deliveries
// are numbered before they are published, because one often arrives before its
// acknowledgement does.
type ledger struct {
	numbered      atomic.Uint32
	owed, arrived bitset

	acknowledged atomic.Int64 // events
	refused      atomic.Int64 // events, each time
	delivered    atomic.Int64 // first arrivals
	repeated     atomic.Int64
	invalid      atomic.Int64 // altered, misrouted or badly signed

	// Only events published in this window are timed, however late they arrive.
	timedFrom, timedUntil atomic.Int64
	latency               histogram
}

// reserve numbers an event's deliveries and returns the first number.
func (l *ledger) reserve(deliveries uint32) uint32 {
	return l.numbered.Add(deliveries) - deliveries
}

func (l *ledger) acknowledge(first, deliveries uint32) {
	for i := range deliveries {
		l.owed.add(first + i)
	}
	l.acknowledged.Add(1)
}

func (l *ledger) arrive(delivery uint32, sent, now time.Duration) {
	if !l.arrived.add(delivery) {
		l.repeated.Add(1)
		return
	}
	if int64(sent) >= l.timedFrom.Load() && int64(sent) < l.timedUntil.Load() {
		l.latency.record(now - sent)
	}
	l.delivered.Add(1)
}

// outstanding counts acknowledged deliveries that have not arrived.
func (l *ledger) outstanding() int64 { return l.owed.countMissingFrom(&l.arrived) }

func (l *ledger) startTiming() {
	l.timedFrom.Store(int64(clock()))
	l.timedUntil.Store(math.MaxInt64)
}

func (l *ledger) stopTiming() { l.timedUntil.Store(int64(clock())) }
