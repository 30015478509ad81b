package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/doorbellhq/doorbell/internal/demo"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type demoCommand struct {
	Listen string `help:"Address to serve on." default:"127.0.0.1:8470" placeholder:"HOST:PORT"`
}

func (c *demoCommand) Run(ctx context.Context) error {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	data, err := os.MkdirTemp("", "doorbell-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)
	// The variables of a real installation must not reach the demo, so its settings are spelt out.
	config := server.Config{
		Listen: c.Listen, Storage: server.Storage{Data: data}, APIKey: manage.NewKeyText(), Dev: true, BrandName: "Sample Shop", PublicCatalog: true,
		Timeout: webhook.Duration(15 * time.Second), DisableAfter: webhook.Duration(5 * webhook.Day), MaxEndpoints: 100,
		RetrySchedule: []webhook.Duration{webhook.Duration(5 * time.Second), webhook.Duration(5 * time.Minute), webhook.Duration(30 * time.Minute)},
	}
	running, err := server.Start(ctx, config, version())
	if err != nil {
		return err
	}
	if err := startDemo(ctx, running, config.APIKey); err != nil {
		return errors.Join(err, running.Stop())
	}
	return running.Wait(ctx)
}

func startDemo(ctx context.Context, running *server.Server, key string) error {
	if err := demo.Start(ctx, running.Operator(), running.Publisher()); err != nil {
		return err
	}
	portal, err := running.Operator().PortalLink(ctx, demo.Account, webhook.RoleAccount)
	if err != nil {
		return err
	}
	console, err := running.ConsoleURL(ctx)
	if err != nil {
		return err
	}
	_, err = fmt.Printf(`The demo is running, with sample traffic to receivers that are healthy, slow, flaky and down.

  A customer's portal:     %s
  The operator's console:  %s

Each link works once. The admin key signs in at %s/console/ and calls the API:

  %s

Ctrl-C stops the demo and removes its data.
`, portal.URL(running.URL, "portal"), console, running.URL, key)
	return err
}
