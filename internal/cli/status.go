package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/server"
)

type statusCommand struct {
	URL    string `name:"url" help:"The server to ask. The default is http://127.0.0.1:8470; with --database, the database is read instead." env:"DOORBELL_URL"`
	APIKey string `help:"An admin key. The default is the one in the data directory." env:"DOORBELL_API_KEY" placeholder:"KEY"`
	server.Storage
	JSON bool `help:"Print JSON."`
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
		return printJSON(status)
	}
	sending := "on"
	if status.Paused {
		sending = "paused"
	}
	fmt.Printf("Sending is %s. Waiting deliveries: %s.\n", sending, humanize.Comma(status.Backlog))
	if status.UnownedShards > 0 {
		fmt.Printf("%d of 256 shards have no node, and their deliveries wait.\n", status.UnownedShards)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nNODE\tVERSION\tROLES\tSTATE\tSHARDS\tOPEN\tSTARTED")
	for _, n := range status.Nodes {
		if n.Leader {
			n.State += ", leader"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%s\n", n.Name, n.Version, strings.Join(n.Roles, ","), n.State, n.Shards, n.OpenRequests, humanize.Time(time.Time(n.StartedAt)))
	}
	return table.Flush()
}

func (c *statusCommand) readDatabase(ctx context.Context) (api.Status, error) {
	st, err := c.Visit(ctx)
	if err != nil {
		return api.Status{}, err
	}
	status, err := manage.New(manage.Config{Store: st}).CommandLine().Status(ctx)
	return api.StatusOf(status), errors.Join(err, st.Close(ctx))
}

func (c *statusCommand) askServer(ctx context.Context) (status api.Status, _ error) {
	if c.APIKey == "" {
		key, err := os.ReadFile(c.APIKeyPath())
		if err != nil {
			return status, fmt.Errorf("give --api-key, or the server's --data: %w", err)
		}
		c.APIKey = string(key)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(cmp.Or(c.URL, "http://127.0.0.1:8470"), "/")+"/v1/status", nil)
	if err != nil {
		return status, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.APIKey))
	reply, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return status, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return status, fmt.Errorf("the server answered %s", reply.Status)
	}
	err = json.UnmarshalRead(reply.Body, &status)
	return status, err
}
