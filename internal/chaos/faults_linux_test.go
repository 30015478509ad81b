package chaos

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

// killsPerFault is how much more common kills are than each other kind of fault.
const killsPerFault = 10

// plan returns kills and at least one of each other fault, shuffled.
func (c *campaign) plan(kills int, others ...func()) (faults []func()) {
	for range kills {
		faults = append(faults, c.kill)
	}
	for range max(1, kills/killsPerFault) {
		faults = append(faults, others...)
	}
	c.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (c *campaign) victim() *node { return c.nodes[c.random.IntN(len(c.nodes))] }

// lastUpTo lets a fault go on for between half and all of a time.
func (c *campaign) lastUpTo(longest time.Duration) {
	time.Sleep(longest/2 + time.Duration(c.random.Int64N(int64(longest/2))))
}

func (c *campaign) kill() { c.killAndRestart(c.victim()) }

// killAndRestart sometimes kills again during the start, and sometimes starts with few descriptors.
func (c *campaign) killAndRestart(n *node) {
	defer c.upsets.begin()()
	c.faults["kill"]++
	if n.kill(); c.random.IntN(10) == 0 {
		c.faults["kill while starting"]++
		n.start(descriptors)
		c.lastUpTo(150 * time.Millisecond)
		n.kill()
	}
	if c.random.IntN(10) == 0 {
		c.faults["start with 128 descriptors"]++
		n.start(128)
	} else {
		n.start(descriptors)
	}
	n.awaitReady()
}

// freeze stops a node. In a cluster it stays stopped until its lease has ended.
func (c *campaign) freeze() {
	defer c.upsets.begin()()
	c.faults["freeze"]++
	n := c.victim()
	if n.signal(syscall.SIGSTOP); len(c.nodes) > 1 {
		time.Sleep(8 * time.Second)
	}
	c.lastUpTo(2 * time.Second)
	n.signal(syscall.SIGCONT)
	n.awaitReady()
}

// starve lets a node open no file or socket. That excuses no repeat.
func (c *campaign) starve() {
	c.faults["no descriptors"]++
	lift := c.victim().limit(unix.RLIMIT_NOFILE, 8)
	c.lastUpTo(time.Second)
	lift()
}

// fillDisk fails every write to a file. That excuses no repeat, unless the node is killed meanwhile.
func (c *campaign) fillDisk() {
	c.faults["full disk"]++
	n := c.victim()
	lift := n.limit(unix.RLIMIT_FSIZE, 1)
	if c.lastUpTo(time.Second); c.random.IntN(3) == 0 {
		c.killAndRestart(n)
		return
	}
	lift()
}

func (c *campaign) crash(database *pgtest.Server) func() {
	return func() {
		defer c.upsets.begin()()
		c.faults["database crash"]++
		database.Crash()
		c.lastUpTo(2 * time.Second)
		database.Start()
		for _, n := range c.nodes {
			n.awaitReady()
		}
	}
}

// upsets knows until when the last fault that can cause repeats lasted.
type upsets struct{ until atomic.Int64 }

// inTransit is how long after a fault its requests may still be reaching a receiver.
const inTransit = 500 * time.Millisecond

func (u *upsets) begin() (end func()) {
	u.until.Store(math.MaxInt64)
	return func() { u.until.Store(time.Now().Add(inTransit).UnixMilli()) }
}

// since reports whether there has been such a fault since a time in Unix milliseconds.
func (u *upsets) since(at int64) bool { return at <= u.until.Load() }
