package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/doorbellhq/doorbell/receiver"
)

// ship is the platform's customer, a warehouse.
func ship(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("ship", flag.ExitOnError)
	listen := flags.String("listen", "127.0.0.1:4242", "the address for webhooks")
	file := flags.String("database", "warehouse.db", "the SQLite file")
	feed := flags.String("feed", "http://127.0.0.1:8470", "Doorbell's URL, followed if FEED_KEY is set")
	delay := flags.Duration("delay", 20*time.Millisecond, "how long each transaction stays open")
	_ = flags.Parse(args) // it exits on an error

	db, err := sql.Open("sqlite", "file:"+*file+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return err
	}
	defer db.Close()
	// There is no unique key: an event that took effect twice would show.
	if _, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS shipments (order_id integer, cents integer)"); err != nil {
		return err
	}
	inbox, err := receiver.Open(ctx, db, receiver.SQLite, receiver.Options{})
	if err != nil {
		return err
	}
	hooks, err := receiver.NewHandler(inbox.Store, os.Getenv("WEBHOOK_SECRET"))
	if err != nil {
		return fmt.Errorf("WEBHOOK_SECRET: %w", err)
	}
	http.Handle("/hooks", hooks)
	http.Handle("GET /shipped", shipped(db))
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())

	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{ReadTimeout: 30 * time.Second}
	group.Go(func() error { return server.Serve(listener) })
	if key := os.Getenv("FEED_KEY"); key != "" {
		group.Go(func() error {
			return inbox.Reconcile(ctx, receiver.Feed{URL: *feed, Key: key, Types: []string{"order.paid"}})
		})
	}
	inbox.Run(ctx, pack(*delay))
	server.Close() // a delivery that is cut off comes again
	return group.Wait()
}

func pack(delay time.Duration) receiver.Work {
	return func(ctx context.Context, tx *sql.Tx, m receiver.Message) error {
		if m.Type != "order.paid" {
			return nil
		}
		var o order
		if err := json.Unmarshal(m.Data, &o); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO shipments VALUES (?, ?)", o.ID, o.Cents); err != nil {
			return err
		}
		log.Println("packing order", o.ID)
		time.Sleep(delay)
		return nil
	}
}

func shipped(db *sql.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var orders, cents int64
		if err := db.QueryRowContext(r.Context(), "SELECT count(*), coalesce(sum(cents), 0) FROM shipments").Scan(&orders, &cents); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintf(w, "%d orders, %d cents\n", orders, cents)
	}
}
