package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartup gives up the binary's pages. Starting runs the set-up of every
// library, used or not, and only what is needed again is mapped again.
func unmapStartup() {
	self, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	var ours bool
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr
		var rights string
		if n, _ := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); n == 3 {
			start, end, ours = from, to, !strings.Contains(rights, "w") && strings.HasSuffix(line, " "+self+"\n")
		}
		// Pages that differ from the file, as after relocation, must stay.
		if ours && strings.Join(strings.Fields(line), " ") == "Anonymous: 0 kB" {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
