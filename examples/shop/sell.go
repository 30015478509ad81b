package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/outbox"
)

// sell is the platform. It never calls Doorbell: it writes an event beside each order.
func sell(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("sell", flag.ExitOnError)
	count := flags.Int("orders", 100, "how many orders to take")
	delay := flags.Duration("delay", 20*time.Millisecond, "how long each transaction stays open")
	_ = flags.Parse(args) // it exits on an error
	if os.Getenv("SHOP_DATABASE") == "" {
		return errors.New("set SHOP_DATABASE to a postgres:// URL")
	}
	db, err := pgx.Connect(ctx, os.Getenv("SHOP_DATABASE"))
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	if _, err := db.Exec(ctx, outbox.Schema+"CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, cents bigint NOT NULL)"); err != nil {
		return err
	}

	for range *count {
		err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			o := order{Cents: 100 + rand.Int64N(9900)}
			if err := tx.QueryRow(ctx, "INSERT INTO orders (cents) VALUES ($1) RETURNING id", o.Cents).Scan(&o.ID); err != nil {
				return err
			}
			data, _ := json.Marshal(o) // numbers always encode
			if err := outbox.WritePgx(ctx, tx, outbox.Event{Account: "warehouse", Type: "order.paid", Data: data}); err != nil {
				return err
			}
			log.Println("selling order", o.ID)
			time.Sleep(*delay)
			return nil
		})
		if err != nil {
			return err
		}
	}

	var orders, cents int64
	if err := db.QueryRow(ctx, "SELECT count(*), coalesce(sum(cents), 0) FROM orders").Scan(&orders, &cents); err != nil {
		return err
	}
	log.Printf("%d orders, %d cents", orders, cents)
	return nil
}
