package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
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

func parseBound(flag, text string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, strings.TrimSpace(text)); err == nil || text == "" {
		return day, nil
	}
	at, err := webhook.ParseTime(text)
	if err == nil {
		return at, nil
	}
	var ago webhook.Duration
	if ago.UnmarshalText([]byte(text)) != nil {
		return at, usageError("%s: %w, nor a date, nor a while ago such as 2h", flag, err)
	}
	return time.Now().Add(-ago.Std()), nil
}

type searchArchive struct {
	JSON bool `help:"Print whole records, one to a line."`
}

func (*searchArchive) Help() string {
	return `Examples:

  doorbell archive --archive ./archive --account acct_1 --since 2027-01-02
  doorbell archive --archive s3://backups/doorbell --state failed --json | jq .data`
}

// tableRows is how many rows are held back to align their columns.
const tableRows = 1000

func (s *searchArchive) Run(ctx context.Context, c *archiveCommand) error {
	from, filter, err := c.open()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	found := 0
	err = from.Search(ctx, filter, func() {}, func(r *archive.Record) error {
		if found++; s.JSON {
			line, err := r.Line()
			if err == nil {
				_, err = out.Write(line)
			}
			return err
		}
		if found == 1 {
			fmt.Fprintln(table, "ID\tCREATED\tACCOUNT\tTYPE\tREFERENCE\tDELIVERIES")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.ID, time.Time(r.CreatedAt).Format(time.RFC3339), plain(r.Account), r.Type, cmp.Or(plain(r.Reference), "-"), outcomes(r))
		if found%tableRows == 0 {
			return table.Flush()
		}
		return nil
	})
	if err == nil && found == 0 && !s.JSON {
		fmt.Fprintln(os.Stderr, "No archived event matches.")
	}
	return cmp.Or(err, table.Flush(), out.Flush())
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
