package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
)

// says runs a command that must end with this code and print these phrases.
func says(t *testing.T, code int, cmd *exec.Cmd, phrases ...string) {
	t.Helper()
	p := launch(t, cmd)
	if p.exitCode() != code || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(p.output(), phrase) }) {
		t.Fatalf("exit code %d; want %d, and %q", p.exitCode(), code, phrases)
	}
}

// backUpUnderLoad has backUp run in the middle of traffic, and returns what was acknowledged before it.
func backUpUnderLoad(n *node, backUp func()) (load *traffic, before map[string]int) {
	load, before = startTraffic(n.t, n.client), map[string]int{}
	load.mu.Lock()
	for account, ids := range load.acknowledged {
		before[account] = len(ids)
	}
	load.mu.Unlock()
	backUp()
	load.flows()
	if repeats := load.settle(); repeats > 0 {
		n.t.Errorf("%d repeats", repeats)
	}
	n.stop()
	return load, before
}

// wantRestored requires all that was acknowledged before the backup, with its delivery, and that no number is used for two events.
func wantRestored(n *node, load *traffic, before map[string]int) {
	t := n.t
	if !get[api.Sending](n.client, "/v1/sending").Paused {
		t.Error("it is not paused")
	}
	for account, count := range before {
		query := "order=asc&account=" + strings.ReplaceAll(account, " ", "+")
		ids := eventIDs(n.client, query)
		if len(ids) < count || !slices.Equal(ids, load.acknowledged[account][:len(ids)]) || len(n.deliveries(query[len("order=asc&"):])) != len(ids) {
			t.Errorf("%s has %d events of at least %d, or not each with its delivery", account, len(ids), count)
		}
		n.publish(account, "after", "1")
	}
	as[api.Sending](n.call("POST", "/v1/sending/resume", nil), http.StatusOK)
	n.awaitDeliveries("state=pending", 0)
	type place struct {
		account  string
		sequence int
	}
	numbered := map[place]string{}
	for _, h := range load.receiver.got() {
		if at := (place{h.Account, h.sequence}); numbered[at] != "" && numbered[at] != h.id {
			t.Errorf("%v is both %s and %s", at, numbered[at], h.id)
		} else {
			numbered[at] = h.id
		}
	}
	n.stop()
}

func TestABackupUnderLoadIsRestored(t *testing.T) {
	in := onSQLite(t)
	in.EncryptionKey = "" // it is generated
	n, plain, keyed := in.start(), filepath.Join(t.TempDir(), "plain copy.db"), filepath.Join(t.TempDir(), "keyed.db")
	load, before := backUpUnderLoad(n, func() {
		says(t, 0, command(t, "backup", plain, "--data", in.Data), "NOT in the backup", filepath.Join(in.Data, "encryption-key"))
		says(t, 0, command(t, "backup", keyed, "--data", in.Data, "--with-key"), keyed+".key")
		says(t, 1, command(t, "backup", plain, "--data", in.Data), "exists")
		says(t, 1, command(t, "restore", plain, "--data", in.Data, "--replace"), "stop it first")
	})
	says(t, 1, command(t, "restore", plain, "--data", in.Data), "--replace")
	stored, err := os.ReadFile(plain)
	check(t, err)
	says(t, 1, command(t, "restore", fileWith(t, string(stored[:len(stored)/2])), "--data", in.Data, "--replace"), "damaged")
	crashed := fileWith(t, string(stored))
	check(t, os.WriteFile(crashed+"-wal", []byte("its last commits"), 0o600))
	says(t, 1, command(t, "restore", crashed, "--data", in.Data, "--replace"), crashed+"-wal")
	// The second time goes back behind what the first has sent.
	for range 2 {
		says(t, 0, command(t, "restore", plain, "--data", in.Data, "--replace"), "paused", "replaced-")
		n.restart()
		wantRestored(n, load, before)
	}

	n.config.Data = filepath.Join(t.TempDir(), "new")
	says(t, 1, command(t, "restore", plain, "--data", n.config.Data), "--encryption-key")
	says(t, 0, command(t, "restore", keyed, "--data", n.config.Data), "Restored")
	n.restart()
	wantRestored(n, load, before)

	check(t, os.WriteFile(filepath.Join(n.config.Data, "doorbell.db"), stored, 0o600))
	in.Data = n.config.Data
	refusesToStart(t, in.serveCommand(), "use doorbell restore")
}

func TestADumpUnderLoadIsRestored(t *testing.T) {
	in := onPostgres(t)
	n, dump := in.start(), filepath.Join(t.TempDir(), "dump")
	restore := func(database string) *exec.Cmd {
		return command(t, "restore", "--database", database, "--encryption-key", in.EncryptionKey)
	}
	load, before := backUpUnderLoad(n, func() {
		says(t, 0, exec.Command("pg_dump", "--format", "custom", "--schema", "doorbell", "--file", dump, in.Database))
		says(t, 1, restore(in.Database), "nodes are running")
	})
	n.config.Database = pgtest.URL(t)
	says(t, 0, exec.Command("pg_restore", "--no-owner", "--dbname", n.config.Database, dump))
	// The dump holds the lease of the node that ran.
	await(t, "the restore", func() bool { return restore(n.config.Database).Run() == nil })
	n.restart()
	wantRestored(n, load, before)
}
