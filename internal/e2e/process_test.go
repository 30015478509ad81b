package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// childVariable makes the test binary act as the doorbell command.
const childVariable = "E2E_RUN_AS_DOORBELL"

// command prepares doorbell in an empty directory, with none of the caller's settings.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{childVariable + "=1", "PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// serveCommand prepares "doorbell serve --dev" on the installation.
func (in *installation) serveCommand(flags ...string) *exec.Cmd {
	in.t.Helper()
	cmd := command(in.t, append([]string{"serve", "--dev", "--listen", "127.0.0.1:0", "--data", in.Data}, flags...)...)
	cmd.Env = append(cmd.Env, "DOORBELL_API_KEY="+adminKey, "DOORBELL_ENCRYPTION_KEY="+in.EncryptionKey, "DOORBELL_DATABASE="+in.Database)
	return cmd
}

// spawn runs a server as a child process, and waits until it listens.
func (in *installation) spawn(flags ...string) *process {
	in.t.Helper()
	return launch(in.t, in.serveCommand(flags...)).listening()
}

// process is a child. Its client works once it is listening.
type process struct {
	*client
	cmd   *exec.Cmd
	ended chan struct{}

	mu      sync.Mutex
	written bytes.Buffer
}

// launch starts a command, which is killed when the test ends.
func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{client: newClient(t, "", adminKey), cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = p, p, time.Second
	check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // exitCode tells how it went
		close(p.ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-p.ended
		if strings.Contains(p.output(), "DATA RACE") {
			t.Error("the child has a data race")
		}
		if t.Failed() {
			t.Logf("%q wrote:\n%s", cmd.Args[1:], p.output())
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.written.Write(text)
}

// output returns what it has written to both streams.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.written.String()
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

var banner = regexp.MustCompile(`listening on (\S+)\n`)

func (p *process) listening() *process {
	p.t.Helper()
	await(p.t, "the server to listen", func() bool { return p.hasEnded() || banner.MatchString(p.output()) })
	match := banner.FindStringSubmatch(p.output())
	if match == nil {
		p.t.Fatal("the server did not start")
	}
	p.url = match[1]
	return p
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	p.http.CloseIdleConnections()
	check(p.t, p.cmd.Process.Signal(signal))
}

// exitCode waits for the end. It is -1 if a signal caused that.
func (p *process) exitCode() int {
	p.t.Helper()
	await(p.t, "the process to end", p.hasEnded)
	return p.cmd.ProcessState.ExitCode()
}
