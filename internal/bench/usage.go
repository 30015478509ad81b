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

// procStat is what proc_pid_stat(5) says of a process.
type procStat struct {
	name               string
	parent             int
	cpu, endedChildren time.Duration
}

// readStat returns nothing where there is no Linux /proc to ask.
func readStat(pid int) procStat {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The fields follow a name that may hold spaces.
	const parentField, userField, childrenField, tick = 1, 11, 13, 10 * time.Millisecond
	nameEnd := bytes.LastIndexByte(stat, ')')
	fields := bytes.Fields(stat[nameEnd+1:])
	if len(fields) <= childrenField+1 {
		return procStat{}
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(string(fields[field]))
		return n
	}
	userAndSystem := func(field int) time.Duration { return time.Duration(number(field)+number(field+1)) * tick }
	return procStat{string(stat[bytes.IndexByte(stat, '(')+1 : nameEnd]), number(parentField), userAndSystem(userField), userAndSystem(childrenField)}
}

// readUsage returns false where there is no Linux /proc to ask.
func readUsage(pid int) (usage, bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	u := usage{readStat(pid).cpu, numberAfter(status, "VmRSS:"), numberAfter(status, "VmHWM:")}
	return u, u.rssKiB > 0
}

func numberAfter(text []byte, label string) (number float64) {
	_, rest, _ := bytes.Cut(text, []byte(label))
	_, _ = fmt.Sscan(string(rest), &number)
	return number
}
