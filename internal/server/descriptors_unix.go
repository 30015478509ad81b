//go:build unix

package server

import "syscall"

// descriptorLimit reads the soft limit, which Go has already raised to the hard one.
func descriptorLimit() int {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it cannot fail for this resource
	return int(min(limit.Cur, 1<<20))
}
