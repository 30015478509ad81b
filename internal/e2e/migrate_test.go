package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/server"
)

// movingHouse returns an installation on SQLite, and an empty one on PostgreSQL with the same key.
func movingHouse(t *testing.T) (from, to *installation) {
	from = onSQLite(t)
	return from, &installation{t, server.Storage{Data: t.TempDir(), Database: pgtest.URL(t), EncryptionKey: encryptionKey}}
}

func (in *installation) copyCommand(from *installation) *exec.Cmd {
	return in.commandOn("migrate", "--from", from.Data)
}

// contents leaves out SQLite's index of its log, which readers write to.
func contents(t *testing.T, directory string) map[string][32]byte {
	entries, err := os.ReadDir(directory)
	check(t, err)
	sums := map[string][32]byte{}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), "-shm") {
			content, err := os.ReadFile(filepath.Join(directory, entry.Name()))
			check(t, err)
			sums[entry.Name()] = sha256.Sum256(content)
		}
	}
	return sums
}

func TestMovingToPostgreSQL(t *testing.T) {
	from, to := movingHouse(t)
	old, later := from.spawn("--retry-schedule", "10ms"), newReceiver(t, nil)
	paused := old.subscribe("a", later, object{"status": "paused", "ordering": "endpoint"})
	old.subscribe("a", newReceiver(t, func(w http.ResponseWriter, h hook) {
		if string(h.Data) == awkwardData {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "\xff\x00")
		}
	}), nil)
	first := as[api.Receipt](old.call("POST", "/v1/events", eventJSON("a", "t", awkwardData), "Idempotency-Key", "k"), http.StatusAccepted)
	ids := append([]string{first.ID}, old.publishMany("a", "t", 30)...)
	key := as[api.Key](old.call("POST", "/v1/api_keys", object{"role": "publish"}), http.StatusCreated)
	old.awaitDeliveries("state=succeeded", 30)
	old.awaitDeliveries("state=failed", 1)
	shown := map[string]string{}
	for _, path := range []string{"events", "deliveries", "attempts", "api_keys", "accounts"} {
		shown[path] = string(as[json.RawMessage](old.call("GET", "/v1/"+path+"?limit=200", nil), http.StatusOK))
	}

	refusesToStart(t, to.copyCommand(from), "stop it first")
	old.signal(syscall.SIGKILL) // which leaves all of it in the write-ahead log
	old.exitCode()
	unused := to.start()
	refusesToStart(t, to.copyCommand(from), "has a server running")
	unused.stop()
	before := contents(t, from.Data)
	if output := succeeds(t, to.copyCommand(from), "31  events"); strings.Contains(output, encryptionKey) || strings.Contains(output, "\r") {
		t.Error("the output has the key, or a progress bar")
	}
	if !reflect.DeepEqual(before, contents(t, from.Data)) {
		t.Error("the source has changed")
	}
	refusesToStart(t, to.copyCommand(from), "already holds accounts")

	n := to.spawn()
	for path, want := range shown {
		if got := string(as[json.RawMessage](n.call("GET", "/v1/"+path+"?limit=200", nil), http.StatusOK)); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", path, got, want)
		}
	}
	if again := as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", awkwardData), "Idempotency-Key", "k"), http.StatusOK); again.ID != first.ID {
		t.Errorf("the idempotency key gave %s, want %s", again.ID, first.ID)
	}
	ids = append(ids, n.withKey(key.Key).publish("a", "t", "1").ID)
	n.changeEndpoint(paused.ID, object{"status": "enabled"})
	if numberedInOrder(t, later.await(len(ids)), ids); string(later.got()[0].Data) != awkwardData {
		t.Errorf("%s arrived", later.got()[0].Data)
	}
}

func TestAFailedCopyThroughPgBouncerLeavesNothingAndCanRunAgain(t *testing.T) {
	from, to := movingHouse(t)
	direct := to.db()
	to.Database = pgtest.Bouncer(t, to.Database)
	from.EncryptionKey, to.EncryptionKey = "", "" // both keys are generated
	refusesToStart(t, to.copyCommand(from), "holds no doorbell.db")
	// As in a target that was set up so long ago that its first slices are gone.
	succeeds(t, to.commandOn("migrate"), "up to date")
	_, err := direct.Exec("DROP TABLE events_0, deliveries_0, attempts_0; DELETE FROM slices")
	check(t, err)
	n := from.start(func(c *server.Config) { c.APIKey = "" })
	apiKey, err := os.ReadFile(from.APIKeyPath())
	check(t, err)
	n.withKey(strings.TrimSpace(string(apiKey))).publishMany("a", "t", 10)
	n.stop()
	refusesToStart(t, to.commandOn("migrate", "--from", from.Data, "--encryption-key", encryptionKey), "not the one")

	change := func(statement string) {
		db := from.db()
		_, err := db.Exec(statement)
		check(t, errors.Join(err, db.Close()))
	}
	change("CREATE TABLE unheard_of (n INTEGER)")
	refusesToStart(t, to.copyCommand(from), "unheard_of")
	change("DROP TABLE unheard_of; ALTER TABLE rollups ADD COLUMN unheard_of INTEGER")
	refusesToStart(t, to.copyCommand(from), "copying rollups")
	var rows int
	if check(t, direct.QueryRow("SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM installation)").Scan(&rows)); rows != 0 {
		t.Errorf("%d rows are left", rows)
	}
	// PostgreSQL takes no such text.
	change("ALTER TABLE rollups DROP COLUMN unheard_of; INSERT INTO misfits VALUES ('t', 1, 1, 1, CAST(x'61ff0062' AS TEXT))")
	before := contents(t, from.Data)
	output := succeeds(t, to.copyCommand(from), "10  events", filepath.Join(from.Data, "encryption-key"), from.APIKeyPath())
	if strings.Contains(output, strings.TrimSpace(string(apiKey))) || !reflect.DeepEqual(before, contents(t, from.Data)) {
		t.Error("the output has the API key, or the source has changed")
	}
	if check(t, direct.QueryRow("SELECT count(*) FROM events_rest").Scan(&rows)); rows != 0 {
		t.Errorf("%d events are in no slice", rows)
	}
}
