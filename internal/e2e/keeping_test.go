package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/server"
)

func TestASenderWithoutAnArchiveUsesTheOthers(t *testing.T) {
	in, directory := onPostgres(t), t.TempDir()
	leader := in.start(withRetention(time.Second))
	awaitGone(leader, leader.publish("a", "t", "0").ID)
	in.start(withRetention(time.Second), withArchive(directory)).stop()
	var events []string
	for range 2 {
		events = append(events, leader.publish("a", "t", "1").ID)
		awaitGone(leader, events[len(events)-1])
		leader.restart()
	}
	leader.stop()
	stopped := in.start(withRetention(time.Second), func(c *server.Config) { c.NoArchive = true })
	awaitGone(stopped, stopped.publish("a", "t", "2").ID)
	if _, archived := searchDirectory(t, directory); !slices.Equal(archived, events) {
		t.Errorf("archived %v, want %v", archived, events)
	}
}

func TestAStartWithNoArchiveWritesNothingToTheOldOne(t *testing.T) {
	in, directory := onSQLite(t), t.TempDir()
	// The first round of removal begins with the start, so one try could pass by luck.
	for range 8 {
		n := in.start(withRetention(0), func(c *server.Config) { c.Archive = directory })
		id := n.publish("a", "t", "1").ID
		n.stop()
		n = in.start(withRetention(time.Millisecond), func(c *server.Config) { c.Archive, c.NoArchive = "", true })
		awaitGone(n, id)
		n.stop()
	}
	if _, archived := searchDirectory(t, directory); len(archived) > 0 {
		t.Errorf("it archived %v", archived)
	}
}

func TestAVisitorLeavesAnOlderSchemaAsItIs(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		loadFixture(in, "schema1")
		says(t, 1, in.commandOn("keys"), "from an older release")
		says(t, 1, in.commandOn("purge", "--retention", "1d"), "from an older release")
		if in.Database != "" {
			says(t, 1, in.commandOn("status"), "from an older release")
		} else {
			backup := filepath.Join(t.TempDir(), "backup")
			says(t, 0, in.commandOn("backup", backup))
			says(t, 0, command(t, "restore", backup, "--data", t.TempDir(), "--encryption-key", in.EncryptionKey), "paused")
		}
		says(t, 1, in.commandOn("keys"), "schema version 1,")
		says(t, 0, in.commandOn("migrate"), "up to date")
		says(t, 0, in.commandOn("keys"))
	})
}

func TestARestoreThatIsCutOffEndsWhole(t *testing.T) {
	in := onSQLite(t)
	in.EncryptionKey = "" // each installation generates its own
	source, backup := in.start(), filepath.Join(t.TempDir(), "backup")
	restored := source.publish("a", "t", "0").ID
	_, err := in.Backup(t.Context(), backup, true)
	check(t, err)
	// The moves of a restore, from the moment that it is decided.
	moves := [][2]string{
		{"encryption-key", "replacing/encryption-key"}, {"replacing/new/encryption-key", "encryption-key"},
		{"doorbell.db", "replacing/doorbell.db"}, {"doorbell.db-wal", "replacing/doorbell.db-wal"},
		{"doorbell.db-shm", "replacing/doorbell.db-shm"}, {"replacing/new/doorbell.db", "doorbell.db"}, {"replacing/new", "removed"},
	}
	for done := range len(moves) + 1 {
		in.Data = filepath.Join(t.TempDir(), "data")
		crashed := in.spawn()
		replaced := crashed.publish("a", "t", "1").ID
		crashed.signal(os.Kill)
		crashed.exitCode()
		_, err := (&server.Storage{Data: filepath.Join(in.Data, "replacing/new")}).Restore(t.Context(), backup, false)
		check(t, err)
		for _, move := range moves[:done] {
			check(t, os.Rename(filepath.Join(in.Data, move[0]), filepath.Join(in.Data, move[1])))
		}
		if done%2 == 0 {
			says(t, 0, in.commandOn("keys"))
		}
		holds := func(want string) {
			n := in.start()
			if got := eventIDs(n.client, "account=a"); !slices.Equal(got, []string{want}) {
				t.Errorf("after %d moves %s holds %v, want %s", done, in.Data, got, want)
			}
			n.stop()
		}
		holds(restored)
		aside, _ := filepath.Glob(filepath.Join(in.Data, "replaced-*"))
		if len(aside) != 1 {
			t.Fatalf("after %d moves, set aside: %v", done, aside)
		}
		in.Data = aside[0]
		holds(replaced)
	}
}
