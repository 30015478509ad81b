package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type archiveCommand struct {
	Archive string `help:"A directory or s3://bucket/prefix, as the server has it." required:"" env:"DOORBELL_ARCHIVE" placeholder:"PLACE"`

	Account   string `help:"Only this account's events."`
	Type      string `help:"Only this type, or a family such as order.*."`
	ID        string `help:"Only the event with this id."`
	Reference string `help:"Only events with this reference."`
	State     string `help:"Only events with a delivery that is succeeded, failed or skipped."`
	period

	Search  searchArchive  `cmd:"" default:"withargs" help:"List archived events, oldest first."`
	Publish publishArchive `cmd:"" help:"Publish archived events again, to a running server."`
}

func (c *archiveCommand) open() (*archive.Archive, archive.Filter, error) {
	filter, err := c.filter()
	if err != nil {
		return nil, filter, err
	}
	from, err := server.OpenArchive(c.Archive)
	return from, filter, err
}

func (c *archiveCommand) filter() (f archive.Filter, err error) {
	f = archive.Filter{Account: c.Account, Reference: c.Reference, Type: strings.TrimSpace(c.Type), State: strings.ToLower(strings.TrimSpace(c.State))}
	if f.Type != "" {
		if err := webhook.CheckPattern("--type", f.Type); err != nil {
			return f, err
		}
	}
	if state, _ := webhook.ParseState(f.State); f.State != "" && state == webhook.Pending {
		return f, errors.New("--state must be succeeded, failed or skipped")
	}
	if c.ID != "" {
		var valid bool
		if f.ID, valid = webhook.KindEvent.Parse(c.ID); !valid {
			return f, fmt.Errorf("--id %.40q is not an event's id", c.ID)
		}
	}
	f.Since, f.Until, err = c.bounds()
	return f, err
}

type searchArchive struct {
	JSON bool `help:"Print whole records, one to a line."`
}

func (*searchArchive) Help() string {
	return `Examples:

  doorbell archive --archive ./archive --account acct_1 --since 2027-01-02
  doorbell archive --archive s3://backups/doorbell --state failed --json | jq .data`
}

func (s *searchArchive) Run(ctx context.Context, c *archiveCommand) error {
	from, filter, err := c.open()
	if err != nil {
		return err
	}
	rows, found := newTable(), 0
	err = from.Search(ctx, filter, func() {}, func(r *archive.Record) error {
		if found++; s.JSON {
			line, err := r.Line()
			if err == nil {
				_, err = rows.out.Write(line)
			}
			return err
		}
		if found == 1 {
			rows.row("ID", "CREATED", "ACCOUNT", "TYPE", "REFERENCE", "DELIVERIES")
		}
		rows.row(r.ID, moment(time.Time(r.CreatedAt)), r.Account, r.Type, r.Reference, outcomes(r))
		if found%tableRows == 0 {
			return rows.Flush()
		}
		return nil
	})
	if err == nil && found == 0 && !s.JSON {
		note("No archived event matches.")
	}
	return cmp.Or(err, rows.Flush())
}

// outcomes writes "2 succeeded, 1 failed".
func outcomes(r *archive.Record) string {
	counts := map[string]int{}
	for _, d := range r.Deliveries {
		counts[d.State]++
	}
	var parts []string
	for _, state := range []webhook.State{webhook.Succeeded, webhook.Failed, webhook.Skipped} {
		if n := counts[state.String()]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
