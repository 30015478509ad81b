package e2e

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/outbox"
)

func TestAProducerMayMakeTheOutboxItsOwn(t *testing.T) {
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		s.run(`ALTER TABLE doorbell_outbox ADD size int, ADD before jsonb, ADD reason text, ADD row_id int;
			ALTER TABLE doorbell_outbox ALTER data TYPE jsonb USING data::jsonb, ALTER versions TYPE json USING versions::json;
			CREATE SCHEMA "Hooks"; ALTER TABLE doorbell_outbox SET SCHEMA "Hooks";
			CREATE ROLE relay LOGIN REPLICATION; ALTER ROLE relay SET search_path = "Hooks";
			GRANT USAGE ON SCHEMA "Hooks" TO relay; GRANT SELECT, UPDATE, DELETE ON "Hooks".doorbell_outbox TO relay`)
		const insert = `INSERT INTO "Hooks".doorbell_outbox (account, type, data, size) VALUES ('a', 'no spaces', '0', 1), ('a', 't', $1, 1)`
		s.run(insert, `{"n": 1}`)
		asRelay, err := url.Parse(s.server.URL())
		check(t, err)
		asRelay.User = url.User("relay")
		n := in.start(s.relayed, func(c *server.Config) { c.Outbox = asRelay.String() })
		if s.mode == "cdc" {
			s.run(awaitAdvice(t, n))
		}
		for i, data := range []string{`{"n": 1}`, `{"n": 2}`} {
			if i > 0 {
				s.run(insert, data)
			}
			await(t, "the good row to go, and the bad one to be marked", func() bool {
				return s.count(`SELECT count(*) FROM "Hooks".doorbell_outbox WHERE error IS NULL`) == 0
			})
			if events := list[api.Event](n.client, "/v1/events?account=a"); len(events) != i+1 || string(events[0].Data) != data {
				t.Fatalf("%+v", events)
			}
		}
	})
}

// awaitAdvice returns the statement that the table's owner is asked to run.
func awaitAdvice(t *testing.T, n *node) (statement string) {
	await(t, "the advice", func() (given bool) {
		if failure := get[api.Status](n.client, "/v1/status").Sources[0].Error; failure != nil {
			_, statement, given = strings.Cut(*failure, "owner run ")
		}
		return given
	})
	return statement
}

func TestAnOutboxThatIsMadeAnewIsStillRelayed(t *testing.T) {
	inBothModes(t, onSQLite, func(t *testing.T, in *installation, s *shop) {
		r, n := newReceiver(t, nil), in.start(s.relayed)
		n.subscribe("a", r, nil)
		s.run(insertRow, "t", "1")
		r.await(1)
		s.awaitRows(0)
		s.run("DROP TABLE doorbell_outbox;" + outbox.Schema)
		s.run(insertRow, "t", "2")
		if got := dataOf(r.await(2)); !slices.Equal(got, []string{"1", "2"}) {
			t.Errorf("%q", got)
		}
	})
}

func TestARowFromTheLogRemovesNoOtherOfItsID(t *testing.T) {
	in := onSQLite(t)
	s := newShop(t, "cdc")
	n := in.start(s.relayed)
	s.run(insertRow, "t", "0")
	s.awaitRows(0)
	// The second row has the first one's id, and is held back by its error.
	s.run(`INSERT INTO doorbell_outbox (id, account, type, data) VALUES (7, 'a', 't', '1'); DELETE FROM doorbell_outbox;
		INSERT INTO doorbell_outbox (id, account, type, data, error) VALUES (7, 'a', 't', '2', 'held');
		INSERT INTO doorbell_outbox (id, account, type, data) VALUES (8, 'a', 't', '3')`)
	await(t, "the last row to go", func() bool { return s.count("SELECT count(*) FROM doorbell_outbox WHERE id = 8") == 0 })
	s.run("UPDATE doorbell_outbox SET error = NULL")
	awaitCount(t, "events", 4, func() []string { return eventIDs(n.client, "") })
}
