package chaos

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/pgtest"
)

const (
	// childVariable makes the test binary act as the doorbell command.
	childVariable = "CHAOS_RUN_AS_DOORBELL"
	adminKey      = "admin-key-of-the-tests-0123456789abcdef"
	encryptionKey = "ZW5jcnlwdGlvbi1rZXktb2YtdGhlLXRlc3RzLTAxMjM="
	descriptors   = 1024
	keptLogLines  = 60
)

// node is "doorbell serve" on a port that it keeps through restarts.
type node struct {
	*client.Client
	c                       *campaign
	address, data, database string

	process *os.Process
	ended   chan struct{}
	log     []string // its last lines, to be read once it has ended
}

func (c *campaign) newNode(database string) *node {
	n := &node{c: c, address: fmt.Sprint("127.0.0.1:", pgtest.FreePort(c.t)), data: c.t.TempDir(), database: database}
	var err error
	// Callers that wait too long for a node turn to another.
	n.Client, err = client.New(client.Config{URL: "http://" + n.address, APIKey: adminKey, RetryFor: -1,
		HTTPClient: &http.Client{Timeout: 8 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}})
	c.check(err)
	c.t.Cleanup(func() {
		if n.kill(); c.t.Failed() {
			c.t.Logf("%s last wrote:\n%s", n.address, strings.Join(n.log, "\n"))
		}
	})
	n.start(descriptors)
	n.awaitReady()
	return n
}

func (n *node) start(descriptors int) {
	self, err := os.Executable()
	n.c.check(err)
	cmd := exec.Command("/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh", self,
		"serve", "--dev", "--listen", n.address, "--data", n.data, "--retry-schedule", "100ms,100ms,1s,1s,1s,1s,2s,2s,5s,5s")
	cmd.Env = []string{childVariable + "=1", "TMPDIR=" + n.data, "GORACE=halt_on_error=1",
		"DOORBELL_API_KEY=" + adminKey, "DOORBELL_ENCRYPTION_KEY=" + encryptionKey, "DOORBELL_DATABASE=" + n.database}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.StderrPipe()
	n.c.check(err)
	n.c.check(cmd.Start())
	n.process, n.ended = cmd.Process, make(chan struct{})
	go func() {
		defer close(n.ended)
		n.readLog(output)
		if _ = cmd.Wait(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			n.c.complain("%s ended by itself: %s\n%s", n.address, cmd.ProcessState, strings.Join(n.log, "\n"))
		}
	}()
}

func (n *node) readLog(output io.Reader) {
	dying := false
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := lines.Text()
		dying = dying || strings.Contains(line, "DATA RACE") || strings.HasPrefix(line, "panic:") || strings.HasPrefix(line, "fatal error:")
		if n.log = append(n.log, line); len(n.log) > keptLogLines && !dying {
			n.log = n.log[1:]
		}
	}
}

func (n *node) awaitReady() {
	n.c.await(n.address+" to be ready", func() bool { return n.Ready(n.c.t.Context()) == nil })
}

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Kill() // an earlier end has been complained of
		<-n.ended
	}
}

func (n *node) signal(signal syscall.Signal) { n.c.check(n.process.Signal(signal)) }

// limit lowers one of the process's limits, and returns what lifts it again.
func (n *node) limit(resource int, value uint64) (lift func()) {
	var usual unix.Rlimit
	n.c.check(unix.Prlimit(n.process.Pid, resource, nil, &usual))
	n.c.check(unix.Prlimit(n.process.Pid, resource, &unix.Rlimit{Cur: value, Max: usual.Max}, nil))
	return func() { n.c.check(unix.Prlimit(n.process.Pid, resource, &usual, nil)) }
}
