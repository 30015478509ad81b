//go:build !unix

package send

import "time"

// isQuiet reports whether an idle connection is still open, and has had nothing
// since its last reply that would pass for the next one. Here that takes a short wait.
func (c *conn) isQuiet() bool { return c.staysSilent(time.Now().Add(time.Millisecond)) }
