package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const (
	startTimeout = time.Minute
	stopTimeout  = time.Minute
)

// process is this binary run as a child: the server or the relay.
type process struct {
	args    []string
	logPath string
	api     *client
	// onCrash is called if the child ends before it is told to.
	onCrash func(error)

	pid       int
	terminate context.CancelFunc
	exited    chan error
}

// start returns how long the child took to be ready. The child outlives ctx:
// only stop ends it.
func (p *process) start(ctx context.Context) (time.Duration, error) {
	began := clock()
	if err := p.spawn(context.WithoutCancel(ctx)); err != nil {
		return 0, err
	}
	for !p.api.ready() {
		if clock()-began > startTimeout {
			return 0, p.failure(fmt.Sprintf("was not ready after %s", startTimeout))
		}
		if err := routine.Sleep(ctx, 5*time.Millisecond); err != nil {
			return 0, err
		}
	}
	return clock() - began, nil
}

func (p *process) spawn(ctx context.Context) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	output, err := os.Create(p.logPath)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }() // the child has its own copy

	ctx, terminate := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, executable, p.args...)
	cmd.Env = withoutSettings(os.Environ())
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = stopTimeout
	killed := false
	cmd.Cancel = func() error {
		if cmd.Process.Signal(syscall.SIGTERM) == nil {
			return nil
		}
		killed = true // Windows has no SIGTERM
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		terminate()
		return err
	}
	exited := make(chan error, 1)
	p.pid, p.terminate, p.exited = cmd.Process.Pid, terminate, exited
	go func() {
		defer close(exited)
		err := cmd.Wait()
		if ctx.Err() == nil {
			p.onCrash(p.failure("ended early with " + cmd.ProcessState.String()))
		} else if !errors.Is(err, context.Canceled) && err != nil && !killed {
			exited <- p.failure("did not stop cleanly: " + err.Error())
		}
	}()
	return nil
}

// stop lets the child drain, and waits for it. It can be called again.
func (p *process) stop() error {
	if p.terminate == nil {
		return nil
	}
	p.api.http.CloseIdleConnections()
	p.terminate()
	return <-p.exited
}

func (p *process) failure(what string) error {
	const tailSize = 2000
	output, _ := os.ReadFile(p.logPath)
	return fmt.Errorf("doorbell %s %s; its last output:\n%s", p.args[0], what, output[max(0, len(output)-tailSize):])
}

// withoutSettings drops Doorbell's variables, which could point the child at a
// real database, outbox or mail server.
func withoutSettings(environment []string) []string {
	return slices.DeleteFunc(environment, func(variable string) bool {
		return strings.HasPrefix(strings.ToUpper(variable), "DOORBELL_")
	})
}
