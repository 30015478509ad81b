//go:build unix

package send

import (
	"crypto/tls"
	"errors"
	"syscall"
	"time"
)

// isQuiet reports whether an idle connection is still open, and has had nothing
// since its last reply that would pass for the next one.
func (c *conn) isQuiet() bool {
	under := c.socket.Conn
	toProxy, secured := under.(*tls.Conn)
	if secured {
		under = toProxy.NetConn()
	}
	if (secured || c.to.scheme == "https") && !c.staysSilent(time.Unix(1, 0)) {
		return false
	}
	opened, isSocket := under.(syscall.Conn)
	if !isSocket {
		return true
	}
	raw, err := opened.SyscallConn()
	var peeked error
	if err == nil {
		err = raw.Control(func(fd uintptr) { _, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	}
	return err == nil && errors.Is(peeked, syscall.EAGAIN)
}
