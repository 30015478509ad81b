// Package walbuffer joins the writes of a SQLite commit.
//
// SQLite makes two system calls for each page that it adds to its write-ahead
// log. This wraps its file layer to make one for many pages. All of them reach
// the file before the sync, and so before any reader is told of the commit.
package walbuffer

import (
	"fmt"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// capacity is under 128 KiB, which SQLite cannot write at once.
const capacity = 124 << 10

type (
	openFunc     = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	transferFunc = func(tls *libc.TLS, file, bytes uintptr, count int32, offset int64) int32
	syncFunc     = func(tls *libc.TLS, file uintptr, flags int32) int32
)

// Buffer serves one connection, which must have synchronous=FULL.
type Buffer struct {
	tls    *libc.TLS
	memory uintptr // a shared

	plainOpen openFunc
	plain     sqlite3.Tsqlite3_io_methods
	// SQLite has only the addresses of these, which the collector does not see.
	hooks struct {
		open        openFunc
		read, write transferFunc
		sync        syncFunc
	}

	committing bool
	offset     int64 // in the file, of what is held
	held       int32
	size       int64
}

// shared is what SQLite reads, and so lives outside Go's heap.
type shared struct {
	vfs     sqlite3.Tsqlite3_vfs
	methods sqlite3.Tsqlite3_io_methods
	name    [32]byte
	bytes   [capacity]byte
}

// New returns a buffer, which must be closed after its connection.
func New() *Buffer {
	b := &Buffer{tls: libc.NewTLS()}
	b.hooks.open, b.hooks.read, b.hooks.write, b.hooks.sync = b.open, b.read, b.write, b.sync
	b.memory = libc.Xcalloc(b.tls, 1, libc.Tsize_t(unsafe.Sizeof(shared{})))
	s := as[*shared](b.memory)
	copy(s.name[:], b.VFS())
	s.vfs = *as[*sqlite3.Tsqlite3_vfs](sqlite3.Xsqlite3_vfs_find(b.tls, 0))
	b.plainOpen = as[openFunc](s.vfs.FxOpen)
	s.vfs.FzName, s.vfs.FxOpen = as[uintptr](&s.name), as[uintptr](b.hooks.open)
	sqlite3.Xsqlite3_vfs_register(b.tls, as[uintptr](&s.vfs), 0)
	return b
}

// VFS is the name to open the connection with.
func (b *Buffer) VFS() string { return fmt.Sprintf("walbuffer%x", b.memory) }

// Size returns where in the log the last commit ended, or 0 if it wrote nothing.
func (b *Buffer) Size() int64 { return b.size }

// Close frees the buffer.
func (b *Buffer) Close() {
	sqlite3.Xsqlite3_vfs_unregister(b.tls, as[uintptr](&as[*shared](b.memory).vfs))
	libc.Xfree(b.tls, b.memory)
	b.tls.Close()
}

// Commit runs a COMMIT with its writes joined. Pages that a large transaction
// spills earlier are not held: after a rollback, the log may be another's.
func (b *Buffer) Commit(run func() error) error {
	b.committing, b.size = true, 0
	defer func() { b.committing, b.held = false, 0 }()
	return run()
}

func (b *Buffer) open(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32 {
	result := b.plainOpen(tls, vfs, name, file, flags, outFlags)
	if result == sqlite3.SQLITE_OK && flags&sqlite3.SQLITE_OPEN_WAL != 0 {
		opened, ours := as[*sqlite3.Tsqlite3_file](file), &as[*shared](b.memory).methods
		b.plain = *as[*sqlite3.Tsqlite3_io_methods](opened.FpMethods)
		*ours = b.plain
		ours.FxRead, ours.FxWrite, ours.FxSync = as[uintptr](b.hooks.read), as[uintptr](b.hooks.write), as[uintptr](b.hooks.sync)
		opened.FpMethods = as[uintptr](ours)
	}
	return result
}

func (b *Buffer) write(tls *libc.TLS, file, bytes uintptr, count int32, offset int64) int32 {
	if !b.committing {
		return as[transferFunc](b.plain.FxWrite)(tls, file, bytes, count, offset)
	}
	if offset != b.offset+int64(b.held) || b.held+count > capacity {
		if result := b.flush(tls, file); result != sqlite3.SQLITE_OK {
			return result
		}
		b.offset = offset
	}
	copy(as[*shared](b.memory).bytes[b.held:b.held+count], unsafe.Slice(as[*byte](bytes), count))
	b.held, b.size = b.held+count, max(b.size, offset+int64(count))
	return sqlite3.SQLITE_OK
}

func (b *Buffer) read(tls *libc.TLS, file, bytes uintptr, count int32, offset int64) int32 {
	if result := b.flush(tls, file); result != sqlite3.SQLITE_OK {
		return result
	}
	return as[transferFunc](b.plain.FxRead)(tls, file, bytes, count, offset)
}

func (b *Buffer) sync(tls *libc.TLS, file uintptr, flags int32) int32 {
	if result := b.flush(tls, file); result != sqlite3.SQLITE_OK {
		return result
	}
	return as[syncFunc](b.plain.FxSync)(tls, file, flags)
}

func (b *Buffer) flush(tls *libc.TLS, file uintptr) int32 {
	count := b.held
	if count == 0 {
		return sqlite3.SQLITE_OK
	}
	b.held = 0
	return as[transferFunc](b.plain.FxWrite)(tls, file, as[uintptr](&as[*shared](b.memory).bytes), count, b.offset)
}

// as converts between SQLite's addresses and Go's pointers and functions.
func as[To, From any](value From) To { return *(*To)(unsafe.Pointer(&value)) }
