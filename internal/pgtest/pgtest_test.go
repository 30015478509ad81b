package pgtest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

func TestDatabasesAreSeparateAndDropped(t *testing.T) {
	urls := make([]string, 0, 2)
	// Registered first, so that it runs after the databases' own clean-up.
	t.Cleanup(func() {
		const unknownDatabase = "3D000"
		for _, url := range urls {
			_, err := pgx.Connect(context.Background(), url)
			if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != unknownDatabase {
				t.Errorf("connecting after clean-up: got %v, want an unknown database", err)
			}
		}
	})
	for range cap(urls) {
		url := pgtest.URL(t)
		urls = append(urls, url)
		// Left open: a connection that a test forgot must not block the drop.
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Exec(t.Context(), "CREATE TABLE same_name (n int)"); err != nil {
			t.Fatal(err)
		}
	}
}
