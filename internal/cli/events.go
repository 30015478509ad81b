package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/doorbellhq/doorbell/client"
)

type eventsCommand struct {
	session
	List   listEvents   `cmd:"" default:"withargs" help:"List events, newest first."`
	Get    getEvent     `cmd:"" help:"Show an event, and what became of it at each endpoint."`
	Follow followEvents `cmd:"" help:"Print an account's events as they are published."`
}

func (*eventsCommand) Help() string {
	return `Examples:

  doorbell events --account acct_1 --since 2h --undelivered
  doorbell events get evt_01JH…
  doorbell events follow --account acct_1 --type 'order.*' --json | jq .data`
}

type listEvents struct {
	Account     string `help:"Only this account's."`
	Type        string `help:"Only this type, or a family such as order.*."`
	Reference   string `help:"Only those with this reference."`
	Undelivered bool   `help:"Only those with a delivery that is pending, failed or skipped."`
	period
	limited
}

func (l *listEvents) Run(ctx context.Context, c *eventsCommand) (err error) {
	query := client.EventQuery{Account: l.Account, Type: l.Type, Reference: l.Reference, Undelivered: l.Undelivered, Paging: l.paging()}
	if query.Since, query.Until, err = l.bounds(); err != nil {
		return err
	}
	doorbell, err := c.client()
	if err != nil {
		return err
	}
	return printList(c.JSON, l.limited, doorbell.Events(ctx, query), []string{"ID", "CREATED", "ACCOUNT", "TYPE", "DATA"}, func(e *client.Event) []string {
		return []string{e.ID, moment(e.CreatedAt), e.Account, e.Type, excerpt(e.Data)}
	})
}

// excerpt is the start of a text, on one line.
func excerpt(text []byte) string {
	const length = 60
	short := []rune(strings.Join(strings.Fields(string(text[:min(len(text), 16*length)])), " "))
	if len(short) > length {
		return string(short[:length-1]) + "…"
	}
	return string(short)
}

type getEvent struct {
	ID  string `arg:"" help:"The event's id."`
	Raw bool   `help:"Print only its data, byte for byte."`
}

type routedEvent struct {
	*client.Event
	Routing []client.Routing `json:"routing"`
}

func (g *getEvent) Run(ctx context.Context, c *eventsCommand) error {
	show := showEvent
	if g.Raw {
		c.JSON, show = false, showData
	}
	return ask(c.session, func(d *client.Client) (_ *routedEvent, err error) {
		var e routedEvent
		if e.Event, err = d.Event(ctx, g.ID); err == nil && !g.Raw {
			e.Routing, err = d.Routing(ctx, g.ID)
		}
		return &e, err
	}, show)
}

func showData(e *routedEvent) {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		fmt.Println(plainLines(e.Data))
	} else {
		fmt.Printf("%s", e.Data)
	}
}

func plainLines(text []byte) string {
	return plainBut(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n\t")
}

func showEvent(e *routedEvent) {
	printFields("id", e.ID, "type", e.Type, "account", e.Account, "created", moment(e.CreatedAt), "occurred", moment(e.OccurredAt), "priority", e.Priority,
		"ordering key", e.OrderingKey, "reference", e.Reference, "api version", e.APIVersion, "channels", strings.Join(e.Channels, ", "))
	fmt.Printf("\n%s\n\n", plainLines(e.Data))
	if len(e.Routing) == 0 {
		say("The account has no endpoints.")
		return
	}
	routes := newTable()
	routes.row("ENDPOINT", "URL", "STATE", "ATTEMPTS", "STATUS", "WHY")
	for _, r := range e.Routing {
		if d := r.Delivery; d != nil {
			routes.row(r.Endpoint, r.URL, d.State, fmt.Sprint(d.Attempts), statusText(d.LastStatus), strings.Trim(d.Reason+": "+d.LastError, ": "))
		} else {
			routes.row(r.Endpoint, r.URL, "not matched", "", "", cmp.Or(r.Detail, r.Reason))
		}
	}
	routes.Flush()
}

// feedFlags pick an account's feed.
type feedFlags struct {
	Account string `help:"Whose events. An account's own key implies it."`
	Type    string `help:"Only this type, or a family such as order.*."`
	After   string `help:"Start after this event." placeholder:"ID"`
}

// start fixes where the feed begins, which is now unless After is set.
func (f *feedFlags) start(ctx context.Context, doorbell *client.Client) error {
	now, err := doorbell.FeedPosition(ctx, f.Account) // which also tries the server and the key
	f.After = cmp.Or(f.After, now)
	return err
}

// follow handles events until it is interrupted.
func (f *feedFlags) follow(ctx context.Context, doorbell *client.Client, handle func(*client.Event) error) error {
	var reported time.Time
	feed := client.Feed{Account: f.Account, Type: f.Type, After: f.After, OnBreak: func(err error) {
		if time.Since(reported) > time.Minute {
			reported = time.Now()
			note("%v. Trying again; nothing will be skipped.", err)
		}
	}}
	for event, err := range doorbell.Follow(ctx, feed) {
		if reported = (time.Time{}); err == nil {
			err = handle(event)
		}
		if err != nil && ctx.Err() == nil {
			return err
		} else if err != nil {
			break
		}
	}
	return nil
}

type followEvents struct{ feedFlags }

func (f *followEvents) Run(ctx context.Context, c *eventsCommand) error {
	doorbell, err := c.client()
	if err == nil {
		err = f.start(ctx, doorbell)
	}
	if err != nil {
		return err
	}
	note("Waiting for events. Ctrl-C stops.")
	return f.follow(ctx, doorbell, func(e *client.Event) error {
		if c.JSON {
			return printLine(e)
		}
		say("%s  %s  %s  %s", e.ID, moment(e.CreatedAt), e.Type, excerpt(e.Data))
		return nil
	})
}
