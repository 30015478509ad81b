package cli

import (
	"context"
	"fmt"

	"github.com/doorbellhq/doorbell/internal/server"
)

type backupCommand struct {
	File    string `arg:"" help:"A new file to write."`
	WithKey bool   `help:"Also write the encryption key, to FILE.key. Whoever has both can read every endpoint's secrets."`
	server.Storage
}

func (*backupCommand) Help() string {
	return `The server can keep running. Example:

  doorbell backup /backups/doorbell-$(date +%F).db --data /var/lib/doorbell`
}

func (c *backupCommand) Run(ctx context.Context) error {
	done, err := c.Backup(ctx, c.File, c.WithKey)
	if err != nil {
		return err
	}
	fmt.Printf("Wrote %s (%s).\n", c.File, done.Size)
	switch {
	case c.WithKey:
		fmt.Printf("The encryption key is in %s. With it the backup gives away every endpoint's secrets, so keep the two apart.\n", done.KeyFile)
	case done.KeyFile != "":
		fmt.Printf("The encryption key is NOT in the backup, which cannot be restored without it. Keep a copy of %s.\n", done.KeyFile)
	default:
		fmt.Println("The encryption key is NOT in the backup, which cannot be restored without it. Keep the server's --encryption-key.")
	}
	return nil
}

type restoreCommand struct {
	File    string `arg:"" optional:"" help:"What doorbell backup wrote. Leave it out with --database."`
	Replace bool   `help:"Set aside the database that the data directory holds."`
	server.Storage
}

func (*restoreCommand) Help() string {
	return `Stop the server first. Examples:

  doorbell restore doorbell-2027-01-02.db --data /var/lib/doorbell --replace
  doorbell restore --database postgres://user@host/doorbell    # after pg_restore, or a recovery to a point in time`
}

func (c *restoreCommand) Run(ctx context.Context) error {
	done, err := c.Restore(ctx, c.File, c.Replace)
	if err != nil {
		return err
	}
	if done.From != "" {
		fmt.Printf("Restored the backup of %s into %s.\n", done.From, c.Data)
	}
	if done.SetAside != "" {
		fmt.Printf("What was there is now in %s.\n", done.SetAside)
	}
	if !done.HasKey {
		fmt.Println("Start the server with the same --encryption-key.")
	}
	fmt.Print(`Sending is paused, and sequence numbers have jumped ahead, so that none is used twice.

All that happened after the backup is undone: deliveries that were waiting then will be sent again, and keys that
were revoked since work again. When you have seen to that, resume in the console or with POST /v1/sending/resume.
`)
	return nil
}
