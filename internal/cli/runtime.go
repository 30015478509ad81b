package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between collections the heap may grow by its own size, within these bounds,
// or by minGCPercent if that is more.
const (
	minHeadroom  = 48 << 20
	maxHeadroom  = 160 << 20
	minGCPercent = 35
)

// paceCollector sets GOGC after every collection. The standard 100 collects a
// small, busy heap hundreds of times a second, and doubles a large one.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	base := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), 4<<20)
	debug.SetGCPercent(int(max(100*min(max(base, minHeadroom), maxHeadroom)/base, minGCPercent)))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// spareProcessor lets the store's writer go on as soon as a sync returns,
// instead of queueing behind the requests that it has just set off.
func spareProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}
}
