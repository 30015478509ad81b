package store_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (r *rig) wantPaused(want bool) {
	r.t.Helper()
	if paused, err := r.Paused(r.t.Context()); err != nil || paused != want {
		r.t.Fatalf("paused is %v, want %v: %v", paused, want, err)
	}
}

// dump returns a function that loads the database as it is now into a new one, for the rig's next start.
func (r *rig) dump() (load func()) {
	run := func(name string, args ...string) {
		if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
			r.t.Fatalf("%s: %v\n%s", name, err, output)
		}
	}
	file, empty := filepath.Join(r.t.TempDir(), "dump"), pgtest.URL(r.t)
	run("pg_dump", "--format", "custom", "--file", file, r.config.URL)
	return func() {
		run("pg_restore", "--no-owner", "--exit-on-error", "--dbname", empty, file)
		r.config.URL = empty
	}
}

func TestAStartNoticesADumpThatWasLoaded(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Config{URL: pgtest.URL(t)}, webhook.Unordered)
	load := r.dump()
	lost := r.waitingFor(r.publish("", 1)[0])
	execute(t, connect(t, r.config.URL), "VACUUM FULL installation")
	r.reopen()
	r.wantPaused(false)

	load()
	r.reopen()
	r.wantPaused(true)
	if next := r.waitingFor(r.publish("", 1)[0]); next.Sequence <= lost.Sequence {
		t.Errorf("sequence number %d is used again", next.Sequence)
	}
	r.must(r.SetPaused(t.Context(), false))
	r.reopen()
	r.wantPaused(false)
}

// As after a switch-over by logical replication, which loses nothing.
func TestAStartLeavesACopyAloneThatOtherNodesServeFrom(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Config{URL: pgtest.URL(t)}, webhook.Unordered)
	r.dump()()
	conn := connect(t, r.config.URL)
	execute(t, conn, "INSERT INTO nodes VALUES (1, 'other', '', '', 'running', extract(epoch FROM now() + '1h') * 1000, 0, '')")
	r.reopen()
	r.wantPaused(false)
	execute(t, conn, "DELETE FROM nodes")
	r.reopen()
	r.wantPaused(false)
}
