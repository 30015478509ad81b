package bench

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/alecthomas/kong"
)

// TestMain lets the bench start this binary as its child. The relay stands in
// for the server too.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	var child struct {
		BenchRelay RelayCommand `cmd:""`
		Serve      struct {
			RelayCommand                          `embed:""`
			Dev                                   bool
			Data, APIKey, Database, EncryptionKey string
		} `cmd:""`
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	parsed := kong.Parse(&child, kong.BindTo(ctx, (*context.Context)(nil)))
	if child.Serve.Data != "" {
		parsed.FatalIfErrorf(os.Mkdir(child.Serve.Data, 0o700))
	}
	parsed.FatalIfErrorf(parsed.Run())
}

// smallBench returns a command that runs in a fraction of a second.
func smallBench(t *testing.T, flags ...string) *Command {
	t.Helper()
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each child idles a second as it exits
	command, err := parseFlags(flags...)
	if err != nil {
		t.Fatal(err)
	}
	return command
}

func parseFlags(flags ...string) (*Command, error) {
	var command Command
	small := []string{"--duration=200ms", "--warmup=20ms", "--accounts=10", "--producers=4", "--scale=0.01"}
	_, err := kong.Must(&command).Parse(append(small, flags...))
	return &command, err
}

func mustMeasure(t *testing.T, command *Command) report {
	t.Helper()
	report, err := command.measure(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return report
}
