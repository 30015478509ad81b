package walbuffer_test

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/doorbellhq/doorbell/internal/store/walbuffer"
)

func open(t *testing.T, name string) *sql.DB {
	db, err := sql.Open("sqlite", name)
	if err != nil {
		t.Fatal(err)
	}
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func run(t *testing.T, db *sql.DB, statement string, args ...any) {
	t.Helper()
	if _, err := db.ExecContext(t.Context(), statement, args...); err != nil {
		t.Fatal(statement, err)
	}
}

func expect(t *testing.T, who string, db *sql.DB, want int) {
	t.Helper()
	var verdict string
	var got int
	err := db.QueryRowContext(t.Context(), "SELECT integrity_check, (SELECT count(*) FROM t) FROM pragma_integrity_check").Scan(&verdict, &got)
	if err != nil || verdict != "ok" || got != want {
		t.Fatalf("%s finds %d rows, want %d: %s %v", who, got, want, verdict, err)
	}
}

// The cache is so small that most transactions spill pages, and write some again as they commit.
func TestEachCommitIsInTheFilesWhenItReturns(t *testing.T) {
	dir, buffer := t.TempDir(), walbuffer.New()
	t.Cleanup(buffer.Close)
	name := "file:" + filepath.Join(dir, "db") + "?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=wal_autocheckpoint(0)"
	writer, other := open(t, name+"&_pragma=cache_size(50)&vfs="+buffer.VFS()), open(t, name)
	run(t, writer, "CREATE TABLE t (k INTEGER, v BLOB); CREATE INDEX by_k ON t (k)")

	random, rows := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 20 {
		count := 1 + random.IntN(60)
		run(t, writer, "BEGIN IMMEDIATE")
		for range count {
			run(t, writer, "INSERT INTO t VALUES (?, randomblob(?))", random.Int64(), random.IntN(12_000))
		}
		if round%4 == 3 {
			run(t, writer, "ROLLBACK")
			run(t, other, "INSERT INTO t VALUES (0, randomblob(50000))") // over what was spilled
			rows++
		} else {
			err := buffer.Commit(func() error {
				_, err := writer.ExecContext(t.Context(), "COMMIT")
				return err
			})
			if rows += count; err != nil || buffer.Size() == 0 {
				t.Fatalf("the commit ended at %d: %v", buffer.Size(), err)
			}
		}
		expect(t, "another connection", other, rows)
		if round%10 == 9 {
			// Without the index in shared memory, only pages whose checksums hold are found.
			crashed := filepath.Join(t.TempDir(), "copy")
			if err := errors.Join(os.CopyFS(crashed, os.DirFS(dir)), os.Remove(filepath.Join(crashed, "db-shm"))); err != nil {
				t.Fatal(err)
			}
			expect(t, "a restart", open(t, filepath.Join(crashed, "db")), rows)
			run(t, other, "PRAGMA wal_checkpoint(RESTART)")
		}
	}
}
