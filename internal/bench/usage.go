package bench

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"
)

// usage is what a process has cost so far.
type usage struct {
	cpu                time.Duration
	rssKiB, peakRSSKiB float64
}

// readUsage returns false where there is no Linux /proc to ask.
func readUsage(pid int) (usage, bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))

	// See proc_pid_stat(5). The fields follow a name that may hold spaces.
	const userField, systemField, tick = 11, 12, 10 * time.Millisecond
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= systemField {
		return usage{}, false
	}
	user, _ := strconv.Atoi(string(fields[userField]))
	system, _ := strconv.Atoi(string(fields[systemField]))
	u := usage{time.Duration(user+system) * tick, numberAfter(status, "VmRSS:"), numberAfter(status, "VmHWM:")}
	return u, u.rssKiB > 0
}

func numberAfter(text []byte, label string) (number float64) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	_, _ = fmt.Sscan(string(rest), &number)
	return number
}
