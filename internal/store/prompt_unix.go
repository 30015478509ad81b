//go:build unix

package store

import (
	"context"
	"net"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

// promptWait is in milliseconds. A deadline that is set meanwhile is noticed that much later.
const promptWait = 10

// promptly has a connection wait for its answers in the kernel. Go would look for
// them only when it had nothing else to run, and the database would stand idle until then.
func promptly(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		raw, err := conn.(syscall.Conn).SyscallConn()
		return promptConn{conn, raw}, err
	}
}

type promptConn struct {
	net.Conn
	raw syscall.RawConn
}

func (c promptConn) Read(to []byte) (int, error) {
	_ = c.raw.Control(func(fd uintptr) { _, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, promptWait) })
	return c.Conn.Read(to)
}
