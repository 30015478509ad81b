package cli

import (
	"fmt"

	"github.com/doorbellhq/doorbell/outbox"
)

type outboxCommand struct {
	Schema outboxSchema `cmd:"" help:"Print the SQL that creates the outbox in a producer's database."`
}

type outboxSchema struct{}

func (outboxSchema) Help() string {
	return `Examples:

  doorbell outbox schema | psql postgres://user@host/shop
  doorbell serve --outbox postgres://user@host/shop`
}

func (outboxSchema) Run() error {
	_, err := fmt.Print(outbox.Schema)
	return err
}
