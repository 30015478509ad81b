// Package pgtest gives each test a PostgreSQL database of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// serverVariable holds the URL of a server on which databases may be created.
const serverVariable = "DOORBELL_TEST_POSTGRES"

// serverURL skips t without a server, or fails it in CI.
func serverURL(t testing.TB) *url.URL {
	t.Helper()
	server := os.Getenv(serverVariable)
	if server == "" {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%s is not set, and CI must not skip PostgreSQL: run `make test`", serverVariable)
		}
		t.Skipf("skipped %s, which needs PostgreSQL: `make test` runs it, or set %s", t.Name(), serverVariable)
	}
	u, err := url.Parse(server)
	if err != nil || !strings.HasPrefix(u.Scheme, "postgres") {
		t.Fatalf("%s must be a postgres:// URL", serverVariable)
	}
	return u
}

// URL returns the URL of a new, empty database that is dropped when t ends.
func URL(t testing.TB) string {
	t.Helper()
	u := serverURL(t)
	server, name := u.String(), newName()
	execute(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	u.Path = "/" + name
	return u.String()
}

// Unprivileged is URL for a new role that has nothing but the schema named.
func Unprivileged(t testing.TB, schema string) string {
	t.Helper()
	server, role := serverURL(t).String(), newName()
	execute(t, server, "CREATE ROLE "+role+" LOGIN PASSWORD '"+role+"'")
	t.Cleanup(func() { execute(t, server, "DROP ROLE "+role) })
	database := URL(t)
	execute(t, database, "CREATE SCHEMA "+pgx.Identifier{schema}.Sanitize()+" AUTHORIZATION "+role)
	u, err := url.Parse(database)
	check(t, err)
	u.User = url.UserPassword(role, role)
	return u.String()
}

func newName() string { return "doorbell_test_" + strings.ToLower(rand.Text()) }

// FreePort returns a port on loopback, below the range that outgoing connections draw from.
func FreePort(t testing.TB) int {
	t.Helper()
	for {
		port := 10_000 + mathrand.N(10_000)
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			check(t, listener.Close())
			return port
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func execute(t testing.TB, server, statement string) {
	t.Helper()
	// Not t.Context, which ends before clean-up begins.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, server)
	if err != nil {
		t.Fatalf("connecting to %s: %v", serverVariable, err)
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, statement); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}
