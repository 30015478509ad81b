package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// spawnWithDescriptors is spawn under a limit on open files.
func (in *installation) spawnWithDescriptors(limit int) *process {
	cmd := in.serveCommand()
	shell, err := exec.LookPath("sh")
	check(in.t, err)
	cmd.Path, cmd.Args = shell, append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}, cmd.Args...)
	return launch(in.t, cmd).listening()
}

func TestConnectionsWithoutAKeyHoldUpNeitherCallersNorSending(t *testing.T) {
	const descriptors = 128
	r, p := newReceiver(t, nil), onSQLite(t).spawnWithDescriptors(descriptors)
	for range 2 * descriptors {
		// Each is kept open after its answer.
		reply, err := http.ReadResponse(bufio.NewReader(p.stall("GET /v1/events HTTP/1.1\r\nHost: doorbell\r\n\r\n")), nil)
		check(t, err)
		reply.Body.Close()
	}
	p.subscribe("a", r, nil)
	p.publishMany("a", "t", 20)
	p.awaitDeliveries("state=succeeded", 20)
	if log := p.output(); strings.Contains(log, "too many open files") || !strings.Contains(log, "too many connections") {
		t.Error("it ran out of descriptors, or did not tell of closing connections")
	}
}

func TestUnknownKeysTakeFewOfTheDatabasesReaders(t *testing.T) {
	in := onPostgres(t)
	n, db := in.start(), in.db()
	unused := n.makeKey("publish", "").Key
	lock, err := db.BeginTx(t.Context(), nil)
	check(t, err)
	_, err = lock.Exec("LOCK TABLE api_keys") // so that every search for a key stays open
	check(t, err)
	awaitSearches := func(want int) {
		await(t, fmt.Sprint(want, " searches"), func() bool {
			var open int
			check(t, db.QueryRow(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
				AND wait_event_type = 'Lock' AND query LIKE '%FROM api_keys WHERE hash%'`).Scan(&open))
			return open == want
		})
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	call := func(key string, want int) {
		callers.Go(func() {
			if reply, err := n.withKey(key).try("POST", "/v1/events", eventJSON("a", "t", "1")); err != nil || reply.status != want {
				t.Errorf("%v: %v; want %d", reply, err, want)
			}
		})
	}
	for i := range 40 {
		call(fmt.Sprint("unknown", i), http.StatusUnauthorized)
	}
	awaitSearches(4)
	get[api.Probe](n.client, "/readyz")
	// A key that is in use does not wait behind them, and a new one is not refused.
	await(t, "the admin key to be read again", func() bool {
		var open int
		check(t, db.QueryRow("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'api_keys'::regclass").Scan(&open))
		if open <= 4 {
			call(adminKey, http.StatusAccepted)
		}
		return open > 4
	})
	call(unused, http.StatusAccepted)
	check(t, lock.Rollback())
}

func TestTheBudgetForAnAccountsBodiesFromBothSides(t *testing.T) {
	const path, largest = "/v1/webhook_endpoints", 256 << 10
	n := onSQLite(t).start()
	customer := n.withKey(n.makeKey("account", "a").Key)
	var uploads []net.Conn
	for i := range 4 << 20 / largest {
		conn, status := announce(customer, path, largest)
		if uploads = append(uploads, conn); status != http.StatusContinue {
			t.Fatalf("upload %d: %d", i+1, status)
		}
	}
	reply := customer.call("POST", path, "1")
	if reply.refused(http.StatusServiceUnavailable, webhook.CodeOverloaded, ""); reply.header.Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	uploads[0].Close()
	await(t, "room for another", func() bool { return customer.call("POST", path, object{"url": n.url}).status == http.StatusCreated })
}
