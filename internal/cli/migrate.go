package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/server"
)

type migrateCommand struct {
	server.Storage
	From *string `help:"A stopped server's data directory, to copy into --database." placeholder:"DIR"`
}

func (*migrateCommand) Help() string {
	return `A server migrates its schema when it starts, so the first form is only for doing that ahead. A copy is all or nothing, and leaves its source as it is.

Examples:

  doorbell migrate --database postgres://doorbell@db/doorbell
  doorbell migrate --from ./doorbell-data --database postgres://doorbell@db/doorbell`
}

func (c *migrateCommand) Run(ctx context.Context) error {
	if c.From != nil {
		return c.copy(ctx, strings.TrimSpace(*c.From))
	}
	version, err := c.Migrate(ctx)
	if err == nil {
		fmt.Printf("The schema of %s is up to date, at version %d.\n", databaseName(c.Storage), version)
	}
	return err
}

// databaseName leaves out a URL, which may hold a password.
func databaseName(s server.Storage) string {
	if s.Database != "" {
		return "the PostgreSQL database"
	}
	return "the SQLite database in " + s.Data
}

func (c *migrateCommand) copy(ctx context.Context, from string) error {
	var bar progress
	copied, err := c.CopyFrom(ctx, from, func(rows int64) func() {
		bar.start("Copying rows", rows)
		return bar.step
	})
	if bar.clear(); err != nil {
		return err
	}
	fmt.Printf("Copied %s into PostgreSQL:\n\n", from)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, t := range copied.Tables {
		if t.Rows > 0 {
			fmt.Fprintf(table, "%s\t  %s\n", humanize.Comma(t.Rows), t.Name)
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	encryptionKey, apiKey := "DOORBELL_ENCRYPTION_KEY=<the key that this command was given>", "DOORBELL_API_KEY=<the --api-key that the old server had>"
	if copied.EncryptionKeyFile != "" {
		encryptionKey = "DOORBELL_ENCRYPTION_KEY_FILE=" + shellQuote(copied.EncryptionKeyFile)
	}
	if copied.APIKeyFile != "" {
		apiKey = "DOORBELL_API_KEY_FILE=" + shellQuote(copied.APIKeyFile)
	}
	fmt.Printf(`
Start the server with the same keys, and its other settings as they were:

  export %s
  export %s
  doorbell serve --database <the same URL>

Start none on the SQLite database again: both would send the deliveries that wait.
`, encryptionKey, apiKey)
	return nil
}
