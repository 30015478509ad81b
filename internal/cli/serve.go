package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"

	"golang.org/x/term"

	"github.com/doorbellhq/doorbell/internal/server"
)

type serveCommand struct {
	server.Config
	logging
	Profile string `help:"Write a CPU profile to this file." hidden:""`
}

func (c *serveCommand) Run(ctx context.Context) error {
	c.startLogging()
	spareProcessor()
	paceCollector()
	if c.Profile != "" {
		file, err := os.Create(c.Profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	running, err := server.Start(ctx, c.Config, version())
	if err != nil {
		return err
	}
	fmt.Printf(`Doorbell is listening on %[1]s

Publish an event:

  curl %[1]s/v1/events -H "Authorization: Bearer %[2]s" \
    -d '{"account": "acct_1", "type": "order.paid", "data": {"id": 7}}'

`, running.URL, c.keyExpression())
	// The link is as good as an admin key, so it goes to a person and never to a log.
	if term.IsTerminal(int(os.Stdout.Fd())) {
		link, err := running.ConsoleURL(ctx)
		if err != nil {
			return errors.Join(err, running.Stop())
		}
		fmt.Printf("Open the console (this link works once):\n\n  %s\n\n", link)
	}
	unmapStartup()
	return running.Wait(ctx)
}

// keyExpression is shell text that yields the admin key, which itself stays out of logs.
func (c *serveCommand) keyExpression() string {
	switch {
	case c.APIKey == "":
		return "$(cat " + shellQuote(c.APIKeyPath()) + ")"
	case os.Getenv("DOORBELL_API_KEY_FILE") != "":
		// Less the byte order mark and carriage return that a Windows editor adds.
		return "$(LC_ALL=C tr -cd ' -~' < " + shellQuote(os.Getenv("DOORBELL_API_KEY_FILE")) + ")"
	default:
		return "$DOORBELL_API_KEY"
	}
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
