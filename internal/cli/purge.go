package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type purgeCommand struct {
	server.Storage
	Retention *webhook.Duration `help:"Remove history older than this; 0 removes none. The default is the server's." env:"DOORBELL_RETENTION" placeholder:"DURATION"`
	Archive   string            `help:"A directory or s3://bucket/prefix that gets it first. The default is the server's." env:"DOORBELL_ARCHIVE" placeholder:"PLACE"`
	NoArchive bool              `help:"Remove it without a copy, even if there is an archive."`
}

func (*purgeCommand) Help() string {
	return `It works whether or not a server is running, and follows the --retention and --archive that servers were last given. An event that a delivery still waits on stays.

Examples:

  doorbell purge --data /var/lib/doorbell
  doorbell purge --retention 7d
  doorbell purge --retention 7d --archive s3://backups/doorbell`
}

func (c *purgeCommand) Run(ctx context.Context) error {
	st, err := c.Visit(ctx)
	if err != nil {
		return err
	}
	return errors.Join(c.purge(ctx, st), st.Close(ctx))
}

func (c *purgeCommand) purge(ctx context.Context, st *store.Store) error {
	policy, err := server.RecordedPolicy(ctx, st)
	if err != nil {
		return err
	}
	if policy == nil && c.Retention == nil {
		return errors.New("no server has recorded its retention in this database yet; give --retention")
	} else if policy == nil {
		policy = &server.Policy{}
	}
	if c.Retention != nil {
		policy.Retention = *c.Retention
	}
	before, err := c.Size(ctx, st)
	if err != nil {
		return err
	}
	if policy.Retention == 0 {
		fmt.Println("Removed nothing: a retention of 0 keeps history for ever.")
	} else if err := c.remove(ctx, st, policy); err != nil {
		return err
	}
	if err := st.Shrink(ctx); err != nil {
		return fmt.Errorf("giving the space back: %w", err)
	}
	after, err := c.Size(ctx, st)
	if err == nil {
		fmt.Printf("The database took %s, and now takes %s.\n", humanize.IBytes(uint64(before)), humanize.IBytes(uint64(after)))
	}
	return err
}

func (c *purgeCommand) remove(ctx context.Context, st *store.Store, policy *server.Policy) error {
	to, err := c.archive(policy)
	if err != nil {
		return err
	}
	var write store.Archiver
	fate := "without an archive"
	if to != nil {
		if err := to.Check(ctx); err != nil {
			return fmt.Errorf("nothing was removed: the archive %w", err)
		}
		write, fate = to.Write, "after archiving it to "+to.Location.String()
	}
	cutoff := time.Now().Add(-policy.Retention.Std())
	fmt.Printf("Removing history from before %s, %s.\n", cutoff.UTC().Format(time.RFC3339), fate)
	old, err := st.EventsBefore(ctx, cutoff)
	if err != nil {
		return err
	}
	if err := errors.Join(st.ForgetIdempotencyKeys(ctx, time.Now()), st.Purge(ctx, cutoff, write)); err != nil {
		return err
	}
	left, err := st.EventsBefore(ctx, cutoff)
	if err != nil {
		return err
	}
	fmt.Printf("Removed %s, with deliveries and attempts.\n", counted(max(old-left, 0), "event"))
	if left > 0 {
		fmt.Printf("Kept %s that deliveries still wait on.\n", counted(left, "older event"))
	}
	return nil
}

// archive returns nil if there is to be none.
func (c *purgeCommand) archive(recorded *server.Policy) (*archive.Archive, error) {
	switch {
	case c.NoArchive:
		return nil, nil
	case c.Archive != "":
		return server.OpenArchive(c.Archive)
	}
	return recorded.OpenArchive()
}
