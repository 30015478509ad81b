package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/publish"
)

type publishCommand struct {
	Input []string `arg:"" optional:"" help:"ACCOUNT TYPE DATA for one event, or a FILE of JSON Lines. The default is standard input."`
	session
	IdempotencyKey string `help:"Makes a second run within 72 hours harmless. A row without a key of its own gets this and its line number." placeholder:"KEY"`
	eventFlags
}

// eventFlags are for an event that is given in arguments.
type eventFlags struct {
	Priority    string   `help:"high, normal or low."`
	OrderingKey string   `help:"Events of one key are sent in order, where the endpoint asks for it." placeholder:"KEY"`
	Channels    []string `help:"The channels to publish to."`
	Reference   string   `help:"Your own id of the object, to search by."`
	APIVersion  string   `help:"The version of the data's shape."`
	OccurredAt  string   `help:"When it happened, if earlier than now." placeholder:"TIME"`
}

func (*publishCommand) Help() string {
	return `DATA is JSON, or @FILE, or - for standard input. A row of JSON Lines is what POST /v1/events takes. Each account's rows keep their order, and a bad row stops no other.

Examples:

  doorbell publish acct_1 order.paid '{"id": 7}'
  doorbell publish acct_1 order.paid @order.json --idempotency-key order-7
  doorbell publish events.jsonl
  tail -f events.jsonl | doorbell publish`
}

func (c *publishCommand) Run(ctx context.Context) error {
	switch {
	case len(c.Input) == 3:
		return c.one(ctx)
	case len(c.Input) > 1, len(c.Input) == 0 && term.IsTerminal(int(os.Stdin.Fd())):
		return usageError(`give ACCOUNT TYPE DATA, as in: doorbell publish acct_1 order.paid '{"id": 7}'; or a file of JSON Lines`)
	case !reflect.ValueOf(c.eventFlags).IsZero():
		return usageError("flags such as --priority are for one event; in JSON Lines, give the field in each row")
	}
	file, err := openInput(strings.Join(c.Input, ""))
	if err != nil {
		return err
	}
	defer file.Close()
	doorbell, err := c.patientClient(ctx)
	if err != nil {
		return err
	}
	return newRowRun(doorbell, c.IdempotencyKey, c.JSON).publish(ctx, file)
}

func (c *publishCommand) one(ctx context.Context) error {
	event := client.NewEvent{
		Account: c.Input[0], Type: c.Input[1], IdempotencyKey: c.IdempotencyKey, Priority: c.Priority,
		OrderingKey: c.OrderingKey, Channels: c.Channels, Reference: c.Reference, APIVersion: c.APIVersion,
	}
	var err error
	if event.OccurredAt, err = parseBound("--occurred-at", c.OccurredAt); err != nil {
		return err
	}
	if event.Data, err = readArgument(c.Input[2]); err != nil {
		return err
	}
	return ask(c.session, func(d *client.Client) (*client.Receipt, error) { return d.Publish(ctx, event) }, func(r *client.Receipt) {
		if say("Published %s, for %s.", r.ID, counted(int64(r.Deliveries), "endpoint")); r.Warning != "" {
			note("Warning: %s", r.Warning)
		}
	})
}

// openInput takes no name, or "-", for standard input.
func openInput(name string) (*os.File, error) {
	if name == "" || name == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, exitError{err, exitUsage}
	}
	return file, nil
}

// asUTF8 drops a byte order mark, and decodes the UTF-16 that PowerShell writes.
func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// readArgument returns the text itself, or what "@FILE" or "-" holds.
func readArgument(text string) ([]byte, error) {
	name, isFile := strings.CutPrefix(text, "@")
	if !isFile && text != "-" {
		return []byte(text), nil
	}
	file, err := openInput(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAtMost(asUTF8(file))
}

var errTooLong = errors.New("it is larger than any event: data is at most 1 MiB, and versions 4 MiB")

func readAtMost(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, publish.MaxBody+1))
	if len(text) > publish.MaxBody {
		return nil, usageError("the input: %w", errTooLong)
	}
	return text, err
}
