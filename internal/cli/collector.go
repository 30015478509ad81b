package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by this much between collections, or by this share if that is more.
const (
	minHeadroom  = 48 << 20
	minGCPercent = 40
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
	debug.SetGCPercent(int(max(100*minHeadroom/base, minGCPercent)))
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
