//go:build !unix

package send

import (
	"errors"
	"os"
	"time"
)

// isQuiet reports whether an idle connection is still open, and has had nothing
// since its last reply that would pass for the next one. Here that takes a short wait.
func (c *conn) isQuiet() bool {
	_ = c.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := c.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
