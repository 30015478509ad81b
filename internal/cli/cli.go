// Package cli is the doorbell command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/doorbellhq/doorbell/internal/bench"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type commands struct {
	Serve      serveCommand       `cmd:"" help:"Store, sign and deliver events, and serve the API."`
	Demo       demoCommand        `cmd:"" help:"Try the portal and the console on sample traffic."`
	Publish    publishCommand     `cmd:"" help:"Publish an event, or many from JSON Lines."`
	Listen     listenCommand      `cmd:"" help:"Forward an account's events, signed, to a receiver on this machine."`
	Endpoints  endpointsCommand   `cmd:"" help:"List, add, change and test endpoints."`
	Events     eventsCommand      `cmd:"" help:"Find events, see what became of one, or follow them."`
	Replay     replayCommand      `cmd:"" help:"Send failed and skipped deliveries again."`
	Cancel     cancelCommand      `cmd:"" help:"Skip deliveries that are waiting."`
	Verify     verifyCommand      `cmd:"" help:"Check a request's signature, and say why it does not match."`
	Status     statusCommand      `cmd:"" help:"Show the nodes, the sources and the backlog."`
	Keys       keysCommand        `cmd:"" help:"List, make and revoke API keys, straight on the database."`
	Outbox     outboxCommand      `cmd:"" help:"Set up a transactional outbox."`
	Backup     backupCommand      `cmd:"" help:"Copy a SQLite installation, while it runs."`
	Restore    restoreCommand     `cmd:"" help:"Bring a backup into service, paused."`
	Purge      purgeCommand       `cmd:"" help:"Remove old history and give its disk space back, now."`
	Archive    archiveCommand     `cmd:"" help:"Search the archive, or publish from it again."`
	Migrate    migrateCommand     `cmd:"" help:"Bring a database's schema up to date, or copy a SQLite installation into PostgreSQL."`
	Simulate   simulateCommand    `cmd:"" help:"Play an outage on a virtual clock, beside a plain retry ladder."`
	Bench      bench.Command      `cmd:"" help:"Measure a server under load, on this machine."`
	BenchRelay bench.RelayCommand `cmd:"" hidden:""`
	Completion completionCommand  `cmd:"" help:"Print the script that completes commands in a shell."`
	Version    versionCommand     `cmd:"" help:"Print the version."`
}

// Main runs the command line, and exits on an error.
func Main() {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(signalled, func() {
		stop() // first, so that a second signal ends the process at any point of the drain
		cancel(context.Cause(signalled))
	})

	dropEmptyVariables()
	parser := newParser(ctx, &commands{})
	kongplete.Complete(parser)
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	if err := run(parser, args); err != nil {
		parser.Errorf("%s", plainBut(err.Error(), "\n\t"))
		parser.Exit(exitCode(err))
	}
}

func run(parser *kong.Kong, args []string) error {
	command, err := parser.Parse(args)
	if err != nil {
		// An unquoted space splits a URL, and its password with it.
		if strings.HasPrefix(err.Error(), "unexpected argument") && slices.ContainsFunc(args, mayHoldPassword) {
			return usageError("there is an argument too many; if a URL has a space, write it as %%20")
		}
		return exitError{err, exitUsage}
	}
	// An unset shell variable must not widen a command to everything.
	for _, step := range command.Path {
		if flag := step.Flag; flag != nil && slices.Contains(filters, flag.Name) && flag.Target.IsZero() {
			return usageError("--%s is empty; give a value, or leave it out", flag.Name)
		}
	}
	return command.Run()
}

func mayHoldPassword(arg string) bool { return strings.Contains(arg, "@") }

var filters = []string{"account", "endpoint", "type", "reference", "external-id", "since", "until", "after"}

func newParser(ctx context.Context, grammar *commands) *kong.Kong {
	return kong.Must(grammar,
		kong.Name("doorbell"),
		kong.Description("Doorbell delivers webhooks."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Vars{"ladder": webhook.DefaultLadder},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Resolvers(kong.ResolverFunc(fromFile)),
	)
}

// dropEmptyVariables makes a variable without a value count as unset. Compose
// files pass those on, and an empty retry schedule would mean no retries.
func dropEmptyVariables() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "DOORBELL_") {
			_ = os.Unsetenv(name) // it fails only for a malformed name
		}
	}
}

// fromFile reads a flag's value from the file that its variable names with "_FILE" added.
func fromFile(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	for _, variable := range flag.Envs {
		path := os.Getenv(variable + "_FILE")
		if path == "" {
			continue
		}
		if os.Getenv(variable) != "" {
			return nil, fmt.Errorf("both %s and %[1]s_FILE are set", variable)
		}
		text, err := os.ReadFile(path)
		if err != nil {
			// Without the path, which may be the secret itself.
			return nil, fmt.Errorf("%s_FILE must name a file to read: %w", variable, errors.Unwrap(err))
		}
		value := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
		if value == "" {
			// A secret that failed to mount must not start a server on other data or keys.
			return nil, fmt.Errorf("%s_FILE: %s is empty", variable, path)
		}
		return value, nil
	}
	return nil, nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "dev"
}

type versionCommand struct{}

func (versionCommand) Run() error {
	fmt.Println("doorbell", version())
	return nil
}
