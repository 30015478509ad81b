package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/server"
)

type statusCommand struct {
	address
	server.Storage
	JSON bool `help:"Print JSON."`
}

func (*statusCommand) Help() string {
	return `It exits with 1 if shards have no node, or a source fails. With --database and no --url it reads the database, which knows nothing of sources.

Examples:

  doorbell status
  doorbell status --url https://hooks.example.com --json`
}

func (c *statusCommand) Run(ctx context.Context) error {
	read := c.askServer
	if c.URL == "" && c.Database != "" {
		read = c.readDatabase
	}
	status, err := read(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printLine(status)
	} else {
		showStatus(status)
	}
	if status.UnownedShards > 0 {
		err = errors.Join(err, fmt.Errorf("%d of 256 shards have no node, and their deliveries wait", status.UnownedShards))
	}
	for _, source := range status.Sources {
		if source.Error != "" {
			err = errors.Join(err, fmt.Errorf("the source %s fails: %s", source.Name, source.Error))
		}
	}
	return err
}

func showStatus(status *client.Status) {
	sending := "on"
	if status.Paused {
		sending = "paused"
	}
	fmt.Printf("Sending is %s. Waiting deliveries: %s.\n\n", sending, humanize.Comma(status.Backlog))
	rows := newTable()
	rows.row("NODE", "VERSION", "ROLES", "STATE", "SHARDS", "OPEN", "STARTED")
	for _, n := range status.Nodes {
		if n.Leader {
			n.State += ", leader"
		}
		rows.row(n.Name, n.Version, strings.Join(n.Roles, ","), n.State, fmt.Sprint(n.Shards), fmt.Sprint(n.OpenRequests), humanize.Time(n.StartedAt))
	}
	if len(status.Sources) > 0 {
		fmt.Fprintln(rows)
		rows.row("SOURCE", "LAG", "BEHIND", "PUBLISHED", "REJECTED", "ERROR")
	}
	for _, s := range status.Sources {
		rows.row(s.Name, s.Lag.String(), humanize.Comma(s.Behind), humanize.Comma(s.Published), humanize.Comma(s.Rejected), s.Error)
	}
	rows.Flush()
}

func (c *statusCommand) readDatabase(ctx context.Context) (shown *client.Status, _ error) {
	st, err := c.Visit(ctx)
	if err != nil {
		return nil, err
	}
	status, err := manage.New(manage.Config{Store: st}).CommandLine().Status(ctx)
	if err := errors.Join(err, st.Close(ctx)); err != nil {
		return nil, err
	}
	text, err := json.Marshal(api.StatusOf(status))
	if err == nil {
		err = json.Unmarshal(text, &shown)
	}
	return shown, err
}

func (c *statusCommand) askServer(ctx context.Context) (*client.Status, error) {
	doorbell, err := c.dial(c.Data, retryBriefly)
	if err != nil {
		return nil, err
	}
	return doorbell.Status(ctx)
}
