//go:build unix

package server

import "golang.org/x/sys/unix"

// freeBytes leaves out the blocks that are reserved for root.
func freeBytes(dir string) (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}
