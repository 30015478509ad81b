package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/outbox"
)

// shop is a producer's database, on a server of its own.
type shop struct {
	*sql.DB
	t      *testing.T
	server *pgtest.Server
	mode   string
}

func newShop(t *testing.T, mode string) *shop {
	s := &shop{t: t, server: pgtest.NewServer(t, "-c wal_level=logical -c timezone=Asia/Kathmandu -c datestyle=German"), mode: mode}
	s.DB = (&installation{t, server.Storage{Database: s.server.URL()}}).db()
	schema, err := command(t, "outbox", "schema").Output()
	check(t, err)
	s.run(string(schema))
	return s
}

// inBothModes gives a test an installation that is parallel, and a shop.
func inBothModes(t *testing.T, on func(*testing.T) *installation, test func(*testing.T, *installation, *shop)) {
	t.Parallel()
	for _, mode := range []string{"poll", "cdc"} {
		t.Run(mode, func(t *testing.T) {
			in := on(t)
			test(t, in, newShop(t, mode))
		})
	}
}

func (s *shop) relayed(c *server.Config) { c.Outbox, c.OutboxMode = s.server.URL(), s.mode }

func (s *shop) run(statement string, args ...any) {
	s.t.Helper()
	_, err := s.Exec(statement, args...)
	check(s.t, err)
}

func (s *shop) count(query string) (n int) {
	s.t.Helper()
	check(s.t, s.QueryRow(query).Scan(&n))
	return n
}

func (s *shop) awaitRows(want int) {
	s.t.Helper()
	await(s.t, fmt.Sprint(want, " rows in the outbox"), func() bool { return s.count("SELECT count(*) FROM doorbell_outbox") == want })
}

const insertRow = "INSERT INTO doorbell_outbox (account, type, data) VALUES ('a', $1, $2)"

func dataOf(hooks []hook) (data []string) {
	for _, h := range hooks {
		data = append(data, string(h.Data))
	}
	return data
}

func TestAnOutboxRowBecomesAnEventWithAllItsFields(t *testing.T) {
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		const data = "{\"z\":1,  \"a\":9007199254740993,\n\"z\":1.10, \"s\":\"<b>\\u0000 é😀\"}"
		s.run(insertRow, "before", "\ufeff 0\r\n")
		n := in.start(s.relayed)
		s.awaitRows(0)
		full := outbox.Event{
			Account: "Zoë's", Type: "order.paid", Data: []byte(data), Priority: "high", OrderingKey: "o", Channels: []string{"eu", `a "b", {c}`},
			APIVersion: "2", Versions: []byte(`{"1": {"old": true}}`), OccurredAt: time.Date(2026, 3, 4, 5, 6, 7, 8e6, time.UTC), Reference: "ord_7",
		}
		tx, err := s.Begin()
		check(t, err)
		check(t, outbox.Write(t.Context(), tx, full))
		check(t, tx.Commit())

		conn, err := pgx.Connect(t.Context(), s.server.URL())
		check(t, err)
		defer conn.Close(t.Context())
		check(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return outbox.WritePgx(t.Context(), tx, full) }))
		keyed := outbox.Event{Account: "a", Type: "keyed", Data: []byte(`"` + strings.Repeat("x", 1<<20-2) + `"`), IdempotencyKey: "k"}
		for range 2 {
			check(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return outbox.WritePgx(t.Context(), tx, keyed) }))
		}
		tx, err = s.Begin()
		check(t, err)
		check(t, outbox.Write(t.Context(), tx, outbox.Event{Account: "a", Type: "undone", Data: []byte("1")}))
		if check(t, tx.Rollback()); outbox.Write(t.Context(), s, outbox.Event{Account: "a", Type: "t", Data: []byte("{")}) == nil {
			t.Error("malformed data was written")
		}
		s.awaitRows(0)

		events := list[api.Event](n.client, "/v1/events?order=asc")
		if len(events) != 4 || string(events[0].Data) != "0" || len(events[3].Data) != 1<<20 {
			t.Fatalf("%.500v", events)
		}
		for _, e := range events[1:3] {
			if e.Account != full.Account || string(e.Data) != data || e.Priority != "high" || e.OrderingKey != "o" || !slices.Equal(e.Channels, full.Channels) ||
				e.APIVersion != "2" || string(e.Versions) != string(full.Versions) || !time.Time(e.OccurredAt).Equal(full.OccurredAt) || e.Reference != "ord_7" {
				t.Errorf("%+v", e)
			}
		}
		if sources := get[api.Status](n.client, "/v1/status").Sources; len(sources) != 1 || sources[0].Published != 4 || sources[0].Error != nil {
			t.Errorf("%+v", sources)
		}
	})
}

func TestABadOutboxRowStaysAndHoldsUpNoOther(t *testing.T) {
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		r, n := newReceiver(t, nil), in.start(s.relayed)
		n.subscribe("a", r, nil)
		s.run(insertRow, "t", "0")
		r.await(1)
		bad := map[string]string{
			"(account, type, data) VALUES ('a', 'no spaces', '1')":                          "type: ",
			"(account, type, data) VALUES ('', 't', '1')":                                   "account: ",
			`(account, type, data) VALUES ('a', 't', '1, "priority": "high"')`:              "data: not valid JSON",
			"(account, type, data) VALUES ('a', 't', '')":                                   "data: ",
			"(account, type, data) VALUES ('a', 't', to_json(repeat('x', 2000000)))":        "data: ",
			"(account, type, data) VALUES ('a', 't', to_json(repeat('x', 9000000)))":        "data: ",
			"(account, type, data, priority) VALUES ('a', 't', '1', 'urgent')":              "priority: ",
			"(account, type, data, channels) VALUES ('a', 't', '1', '{{NULL,a},{b,c}}')":    "channels",
			"(account, type, data, occurred_at) VALUES ('a', 't', '1', 'infinity')":         "occurred_at: ",
			"(account, type, data, occurred_at) VALUES ('a', 't', '1', '20000-01-01')":      "occurred_at: ",
			"(account, type, data, occurred_at) VALUES ('a', 't', '1', '0044-03-15 BC')":    "occurred_at: ",
			"(account, type, data, api_version, versions) VALUES ('a', 't', '1', '2', '[')": "versions: ",
		}
		ids := map[int]string{}
		for values, reason := range bad {
			ids[s.count("INSERT INTO doorbell_outbox "+values+" RETURNING id")] = reason
		}
		s.run(insertRow, "t", "2")
		r.await(2)
		s.awaitRows(len(bad))
		for id, want := range ids {
			var reason string
			if check(t, s.QueryRow("SELECT error FROM doorbell_outbox WHERE id = $1", id).Scan(&reason)); !strings.HasPrefix(reason, want) {
				t.Errorf("row %d has the error %q, want %q", id, reason, want)
			}
		}
		s.run("UPDATE doorbell_outbox SET type = 'mended', error = NULL WHERE type = 'no spaces'")
		if s.awaitRows(len(bad) - 1); r.await(3)[2].Type != "mended" {
			t.Errorf("%s", r.got()[2].body)
		}
	})
}

func TestALateCommitIsNotPassedOver(t *testing.T) {
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		r, n := newReceiver(t, nil), in.start(s.relayed)
		n.subscribe("a", r, object{"ordering": "endpoint"})
		s.run(insertRow, "t", "0")
		r.await(1)
		late, err := s.Begin()
		check(t, err)
		_, err = late.Exec(insertRow, "t", "2")
		check(t, err)
		s.run(insertRow, "t", "1")
		r.await(2)
		check(t, late.Commit())
		// One transaction, larger than a batch.
		s.run("INSERT INTO doorbell_outbox (account, type, data) SELECT CASE WHEN n % 500 = 0 THEN 'a' ELSE 'b' END, 't', n FROM generate_series(1, 2500) n")
		if got := dataOf(r.await(8)); !slices.Equal(got, []string{"0", "1", "2", "500", "1000", "1500", "2000", "2500"}) {
			t.Errorf("%q", got)
		}
		s.awaitRows(0)
	})
}

func TestEachRowIsOneEventThroughCrashesAndSeveralRelays(t *testing.T) {
	inBothModes(t, onPostgres, func(t *testing.T, in *installation, s *shop) {
		flags := []string{"--outbox", s.server.URL(), "--outbox-mode", s.mode, "--roles", "api"}
		n, relays := in.start(), []*process{in.spawn(flags...), in.spawn(flags...)}
		const keys = 4
		var stopped atomic.Bool
		var producers sync.WaitGroup
		written := make([]int, keys)
		for key := range keys {
			s.run(fmt.Sprintf("CREATE TABLE counter%d AS SELECT 0 AS n", key))
			producers.Go(func() {
				// The count and the row commit together, so a failure leaves no doubt of what was written.
				for !stopped.Load() {
					_, _ = s.Exec(fmt.Sprintf(`WITH counted AS (UPDATE counter%d SET n = n + 1 RETURNING n)
						INSERT INTO doorbell_outbox (account, type, ordering_key, data) SELECT 'a', 't', '%[1]d', n FROM counted`, key))
					time.Sleep(20 * time.Millisecond) // the pace of the load
				}
			})
		}
		defer stopped.Store(true)
		flows := func() {
			last := s.count("SELECT last_value FROM doorbell_outbox_id_seq")
			await(t, "rows to be relayed", func() bool {
				return s.count(fmt.Sprintf("SELECT count(*) FROM doorbell_outbox_id_seq WHERE last_value > %d + 10 AND NOT EXISTS (SELECT FROM doorbell_outbox WHERE id <= %[1]d + 10)", last)) == 1
			})
		}
		for i := range 4 {
			flows()
			relays[i%2].signal(os.Kill)
			relays[i%2] = in.spawn(flags...)
		}
		// Removals are not synced, so this brings back rows that were published.
		s.server.Crash()
		s.server.Start()
		await(t, "the shop's database", func() bool { return s.Ping() == nil && s.PingContext(t.Context()) == nil })
		flows()
		stopped.Store(true)
		producers.Wait()
		s.awaitRows(0)

		for _, e := range list[api.Event](n.client, "/v1/events?account=a&order=asc&limit=1000") {
			var key, count int
			check(t, json.Unmarshal([]byte(e.OrderingKey), &key))
			check(t, json.Unmarshal(e.Data, &count))
			if written[key]++; count != written[key] {
				t.Fatalf("key %d has %d where %d belongs", key, count, written[key])
			}
		}
		for key, published := range written {
			if want := s.count(fmt.Sprint("SELECT n FROM counter", key)); published != want {
				t.Errorf("key %d has %d events for %d rows", key, published, want)
			}
		}
	})
}

func TestTheSlotKeepsNoLogThatIsNotNeeded(t *testing.T) {
	in := onSQLite(t)
	s := newShop(t, "cdc")
	n := in.start(s.relayed)
	await(t, "the slot", func() bool { return s.count("SELECT count(*) FROM pg_replication_slots WHERE active") == 1 })
	s.run("CREATE TABLE busy AS SELECT generate_series(1, 100000)")
	written := s.count("SELECT (pg_current_wal_lsn() - '0/0')::bigint")
	await(t, "an idle slot to move on", func() bool {
		return s.count("SELECT (confirmed_flush_lsn - '0/0')::bigint FROM pg_replication_slots") >= written
	})

	var publication string
	check(t, s.QueryRow("SELECT pubname FROM pg_publication").Scan(&publication))
	s.run("ALTER PUBLICATION " + publication + " ADD TABLE busy; INSERT INTO busy VALUES (1)")

	// The log alone has a row that its own transaction removes.
	s.run("BEGIN; INSERT INTO doorbell_outbox (account, type, data) VALUES ('a', 't', '1'); DELETE FROM doorbell_outbox; COMMIT")
	awaitCount(t, "events", 1, func() []string { return eventIDs(n.client, "") })

	if source := get[api.Status](n.client, "/v1/status").Sources[0]; source.Rejected != 0 || source.Error != nil {
		t.Errorf("%+v", source)
	}

	n.config.OutboxMode = "poll"
	n.restart()
	await(t, "polling to drop the slot", func() bool { return s.count("SELECT count(*) FROM pg_replication_slots") == 0 })
}

func TestAnOutboxSaysWhatItLacks(t *testing.T) {
	in := onSQLite(t)
	database := pgtest.Unprivileged(t, "shop")
	said := refusesToStart(t, in.serveCommand("--outbox", database, "--outbox-mode", "cdc"), "ALTER SYSTEM SET wal_level = logical")
	if !strings.Contains(said, "REPLICATION") {
		t.Error(said)
	}
	refusesToStart(t, in.serveCommand("--outbox", "mysql://localhost/shop"), "--outbox: not a valid PostgreSQL URL")

	// The table may come later, and be behind a pooler.
	database = pgtest.URL(t)
	s := &shop{t: t, DB: (&installation{t, server.Storage{Database: database}}).db()}
	p := in.spawn("--outbox", pgtest.Bouncer(t, database))
	await(t, "the advice", func() bool { return strings.Contains(p.output(), "doorbell outbox schema") })
	s.run(outbox.Schema)
	s.run(insertRow, "t", "1")
	if s.awaitRows(0); len(eventIDs(p.client, "")) != 1 {
		t.Error("the row was not published")
	}
}
