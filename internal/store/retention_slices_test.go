package store_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// onPostgres gives a rig that has no special rights, and goes through PgBouncer.
func onPostgres(t *testing.T) *rig {
	t.Parallel()
	direct := pgtest.Unprivileged(t, "doorbell")
	r := newRig(t, store.Config{URL: pgtest.Bouncer(t, direct)}, webhook.Unordered)
	r.config.URL = direct // for what the test does beside it
	return r
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	execute(t, conn, "SET search_path = doorbell, public")
	return conn
}

func execute(t *testing.T, conn *pgx.Conn, statements string) {
	t.Helper()
	if _, err := conn.Exec(context.Background(), statements); err != nil {
		t.Fatal(err)
	}
}

func number(t *testing.T, conn *pgx.Conn, query string) (n int64) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), query).Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// retireAll has the first slice pass a retention of an hour.
func (r *rig) retireAll(conn *pgx.Conn, archive store.Archiver) {
	r.t.Helper()
	eventually(r.t, "the first slice to go", func() bool {
		r.must(r.NewUpkeep(time.Hour, archive).Retire(r.t.Context(), time.Now().Add(2*time.Hour)))
		return number(r.t, conn, "SELECT count(*) FROM slices WHERE low = 0") == 0
	})
}

func TestDroppingASliceKeepsWhatChangesAfterItsArchive(t *testing.T) {
	r := onPostgres(t)
	conn := connect(t, r.config.URL)
	changeDuringArchive(t, r, func(archive store.Archiver) {
		// What was spared is in the rest, which a later round thins. Stopping short of it shows the drop alone.
		stopped := errors.New("stopped")
		dropped := number(t, conn, "SELECT count(*) FROM slices") == 0
		err := r.Purge(t.Context(), time.Now().Add(time.Hour), func(ctx context.Context, histories iter.Seq2[*store.History, error]) error {
			if !dropped && number(t, conn, "SELECT count(*) FROM slices") == 0 {
				return stopped
			}
			return archive(ctx, histories)
		})
		if dropped != (err == nil) || !dropped && !errors.Is(err, stopped) {
			t.Fatalf("the slice was not dropped whole: %v", err)
		}
	})
}

func TestACrowdedSliceIsThinnedAndDroppedLater(t *testing.T) {
	r := onPostgres(t)
	conn := connect(t, r.config.URL)
	events := r.publish("", 1100)
	r.succeedAtOnce(r.waitingFor(events[0]))
	r.must(r.Purge(t.Context(), time.Now().Add(time.Hour), nil))
	if r.wantEvents(events[1:]...); number(t, conn, "SELECT count(*) FROM events_rest") > 0 {
		t.Error("that many were moved under a lock")
	}
	r.cancelAll()
	r.retireAll(conn, nil)
	r.wantEvents()
}

func TestADumpOnlyDelaysTheDrop(t *testing.T) {
	r := onPostgres(t)
	conn, dump := connect(t, r.config.URL), connect(t, r.config.URL)
	old := r.publish("", 3)
	r.cancelAll()
	execute(t, dump, "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK TABLE events, deliveries, attempts IN ACCESS SHARE MODE")
	upkeep := r.NewUpkeep(time.Hour, nil)
	r.must(upkeep.Tend(t.Context(), time.Now()))
	r.must(upkeep.Retire(t.Context(), time.Now().Add(2*time.Hour)))
	waiting := r.publish("", 1)
	r.wantEvents(append(old, waiting...)...)
	execute(t, dump, "COMMIT")
	r.retireAll(conn, nil)
	r.wantEvents(waiting...)
}

func TestSlicesFollowTheRetentionWithTwoProcesses(t *testing.T) {
	r := onPostgres(t)
	conn := connect(t, r.config.URL)
	other, err := store.Open(t.Context(), r.config)
	r.must(err)
	defer func() { r.must(other.Close(t.Context())) }()
	both := func(work func(*store.Store) error) {
		var running errgroup.Group
		running.Go(func() error { return work(other) })
		r.must(errors.Join(work(r.Store), running.Wait()))
	}
	now := time.Now().Add(-time.Minute) // so that all that they make is still to come
	for _, retention := range []time.Duration{0, 16 * time.Hour} {
		both(func(st *store.Store) error { return st.NewUpkeep(retention, nil).Tend(t.Context(), now) })
	}
	eventually(t, "four slices of an hour", func() bool {
		r.must(r.NewUpkeep(16*time.Hour, nil).Tend(t.Context(), now))
		return number(t, conn, "SELECT count(*) FROM slices WHERE (high - low) >> 16 = 3600000") == 4
	})

	// The same place in two partitions holds different rows.
	first := r.publish("", 1)
	r.cancelAll()
	execute(t, conn, "UPDATE accounts SET last_event = (SELECT max(low) FROM slices)")
	later := r.publish("", 1)
	r.settle(r.waitingFor(later[0]), webhook.Failed)
	r.must(r.Purge(t.Context(), r.nextMillisecond(), nil))
	r.wantEvents(later...)
	if r.CheckWhole(t.Context(), r.endpoint.ID.Account, first[0]) != nil {
		t.Error("more is marked as purged than was")
	}

	// Routine retention leaves a slice alone until all of it is old.
	upkeep := r.NewUpkeep(16*time.Hour, nil)
	r.must(upkeep.Retire(t.Context(), later[0].Time().Add(16*time.Hour+time.Minute)))
	r.wantEvents(later...)
	both(func(st *store.Store) error { return st.Purge(t.Context(), now.Add(24*time.Hour), nil) })
	r.wantEvents()
}

func TestAVersionOneDatabaseBecomesTheFirstSlice(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connect(t, url)
	schema, err := os.ReadFile("migrations/postgres/0001_schema.sql")
	if err != nil {
		t.Fatal(err)
	}
	execute(t, conn, string(schema)+`CREATE TABLE doorbell_schema (id BIGINT, version_id BIGINT NOT NULL, is_applied BOOLEAN NOT NULL);
		INSERT INTO doorbell_schema VALUES (1, 1, TRUE);
		INSERT INTO accounts (id, name) VALUES (7, 'old');
		INSERT INTO events SELECT n, 7, 't', 0, '', '', '', 0, 0, '', 2, '', '\x02047b7d' FROM unnest(ARRAY[65536, 1::bigint << 57]) n;
		INSERT INTO deliveries (event, endpoint, account, sequence, state, reason) SELECT id, 9, 7, 1, 2, 'exhausted' FROM events;
		INSERT INTO attempts SELECT id + 1, 9, id, 7, 1, 1, 'first', 500, 0, 0, '', '', '', '' FROM events`)
	execute(t, conn, "CREATE TEMP TABLE files AS SELECT relfilenode FROM pg_class WHERE relname ~ '^(events|deliveries|attempts)'")

	r := newRig(t, store.Config{URL: url}, webhook.Unordered)
	if number(t, conn, "SELECT count(*) FROM files WHERE relfilenode NOT IN (SELECT relfilenode FROM pg_class WHERE relname ~ '_0$')") > 0 {
		t.Error("a table or an index was copied")
	}
	var kept shelf
	r.wantEvents(65536, 1<<57)
	r.must(r.Purge(t.Context(), webhook.Stamp(1<<58).Time(), kept.archive))
	for _, h := range []*store.History{kept.last(65536), kept.last(1 << 57)} {
		if h == nil || string(h.Event.Data) != "{}" || len(h.Deliveries) != 1 || h.Deliveries[0].LastStatus != 500 {
			t.Errorf("came through as %+v", h)
		}
	}
}

func TestNobodySeesAHotTableEmptyWhileItIsRebuilt(t *testing.T) {
	r := onPostgres(t)
	r.publish("", 3)
	conn, long := connect(t, r.config.URL), connect(t, r.config.URL)
	execute(t, conn, "INSERT INTO nodes (id, name, version, roles, state, alive_until, open, report) VALUES (1, '', '', '', '', 1::bigint << 60, 0, ''); UPDATE shards SET node = 1")
	execute(t, long, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

	const rows = "SELECT (SELECT count(*) FROM accounts) + (SELECT count(*) FROM queue) + (SELECT count(*) FROM shards JOIN nodes ON node = id)"
	ctx, stop := context.WithCancel(t.Context())
	var running errgroup.Group
	var updates atomic.Int64
	for statement, want := range map[string]int64{
		rows: 1 + 3 + 256,
		"WITH changed AS (UPDATE accounts SET purged = purged + 1 RETURNING 1) SELECT count(*) FROM changed": 1,
		"WITH changed AS (UPDATE queue SET step = step + 1 RETURNING 1) SELECT count(*) FROM changed":        3,
		"WITH changed AS (UPDATE nodes SET open = 1 RETURNING 1) SELECT count(*) FROM changed":               1,
	} {
		for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
			conn := connect(t, r.config.URL)
			running.Go(func() error {
				defer stop()
				for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
					var got int64
					if err := conn.QueryRow(t.Context(), statement, mode).Scan(&got); err != nil || got != want {
						return fmt.Errorf("%s: %d rows, want %d: %w", statement, got, want, err)
					}
					if strings.Contains(statement, "purged") {
						updates.Add(1)
					}
				}
				return nil
			})
		}
	}
	upkeep, files := r.NewUpkeep(0, nil), map[int64]bool{}
	eventually(t, "three rebuilds of each table", func() bool {
		r.must(upkeep.Tend(t.Context(), time.Now()))
		for _, table := range []string{"accounts", "queue", "nodes"} {
			files[number(t, conn, "SELECT pg_relation_filenode('"+table+"')::bigint")] = true
		}
		return len(files) >= 3*4 || ctx.Err() != nil
	})
	stop()
	r.must(running.Wait())
	if got := number(t, conn, "SELECT purged FROM accounts"); got != updates.Load() {
		t.Errorf("%d of %d updates are left", got, updates.Load())
	}
	if got := number(t, long, "SELECT count(*) FROM accounts"); got != 1 {
		t.Errorf("the old snapshot sees %d accounts", got)
	}
}
