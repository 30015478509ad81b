package receiver_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/doorbellhq/doorbell/receiver"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, _ := os.MkdirTemp("", "inbox")
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", "file:"+dir+"/app.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	inbox, err := receiver.Open(ctx, db, receiver.SQLite, receiver.Options{})
	if err != nil {
		log.Fatal(err)
	}
	secret := newSecret() // the endpoint's
	handler, err := receiver.NewHandler(inbox.Store, secret.Text())
	if err != nil {
		log.Fatal(err)
	}

	// A program would call http.Handle("/hooks", handler). Here one event is delivered twice.
	for range 2 {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, delivery(secret, "evt_1", 0, envelope("evt_1", `"data":{"id": 7}`)))
		fmt.Println(reply.Code)
	}

	inbox.Run(ctx, func(_ context.Context, _ *sql.Tx, m receiver.Message) error {
		// What is written through the transaction here commits exactly once.
		fmt.Println(m.Type, string(m.Data))
		stop()
		return nil
	})
	// Output:
	// 204
	// 204
	// order.paid {"id": 7}
}
