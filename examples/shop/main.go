// Command shop shows both ends of a webhook: every order that "sell" commits is shipped by "ship" exactly once.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
)

// order is the data of an order.paid event.
type order struct {
	ID    int64 `json:"id"`
	Cents int64 `json:"cents"`
}

func main() {
	log.SetFlags(0)
	commands := map[string]func(context.Context, []string) error{"sell": sell, "ship": ship}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatal("usage: shop sell|ship [-help]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := commands[os.Args[1]](ctx, os.Args[2:]); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}
