package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
)

// loadFixture installs what a release stored under a version of the schema: an endpoint that is paused, with a secret and a
// header, and three events, of which one has arrived, one has failed once and one is untried.
// The files are never made anew, since every later release must open them.
func loadFixture(in *installation, schema string) {
	name := "testdata/" + schema + ".db.gz"
	if in.Database != "" {
		name = "testdata/" + schema + ".sql.gz"
	}
	file, err := os.Open(name)
	check(in.t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	check(in.t, err)
	stored, err := io.ReadAll(unpacked)
	if check(in.t, err); in.Database != "" {
		_, err = in.db().Exec(string(stored))
		check(in.t, err)
		// It stands for a database that has stayed in place, not for one that was restored.
		_, err = in.db().Exec("DELETE FROM installation WHERE name = 'identity'")
	} else if err = os.Mkdir(in.Data, 0o700); err == nil {
		err = os.WriteFile(filepath.Join(in.Data, "doorbell.db"), stored, 0o600)
	}
	check(in.t, err)
	// The files grow old, and what waits for a week expires.
	_, err = in.db().Exec(fmt.Sprint("UPDATE queue SET queued_at = ", time.Now().UnixMilli()))
	check(in.t, err)
}

func TestWhatTheFirstSchemaStoredIsDelivered(t *testing.T) {
	onBoth(t, func(_ *testing.T, in *installation) {
		loadFixture(in, "schema1")
		wantFixtureWhole(in.start())
	})
}

// This one also has an account's settings and key, a reference, and an account that was deleted.
func TestWhatTheFifthSchemaStoredIsDelivered(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		loadFixture(in, "schema5")
		n := in.start()
		if accounts := list[api.Account](n.client, "/v1/accounts?"); len(accounts) != 1 || accounts[0].Limits.Calls != 7 {
			t.Errorf("%+v", accounts)
		}
		for query, want := range map[string]int{
			"api_keys?account=acme": 1, "audit_log?account=acme": 4, "jobs?": 1, "events?": 3, "events?reference=order-7": 1, "events?account=gone": 0,
		} {
			if got := list[object](n.client, "/v1/"+query); len(got) != want {
				t.Errorf("%s has %v, want %d", query, got, want)
			}
		}
		wantFixtureWhole(n)
	})
}

func wantFixtureWhole(n *node) {
	t, r := n.t, newReceiver(n.t, nil)
	r.trust("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	if attempts := n.attempts("account=acme"); len(attempts) != 2 || *attempts[0].Status != 200 || *attempts[1].Status != 500 || attempts[1].ResponseBody != "ok" {
		t.Errorf("%+v", attempts)
	}
	get[object](n.client, "/v1/event_types/order.paid")
	endpoint := list[api.Endpoint](n.client, "/v1/webhook_endpoints?account=acme")[0]
	if endpoint.Headers["X-Token"] == "" {
		t.Errorf("%+v", endpoint)
	}
	n.changeEndpoint(endpoint.ID, object{"status": "enabled", "url": r.url})
	n.publish("acme", "order.paid", "4")
	got := slices.SortedFunc(slices.Values(r.await(3)), func(a, b hook) int { return a.sequence - b.sequence })
	if data := dataOf(got); !slices.Equal(data, []string{`"retried"`, `{"z":1,  "z":1.10}`, "4"}) || got[2].sequence != 4 {
		t.Errorf("%q, the last numbered %d", data, got[2].sequence)
	}
}

func TestADatabaseFromANewerReleaseIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		in.start().stop()
		_, err := in.db().Exec("INSERT INTO doorbell_schema (version_id, is_applied) VALUES (9999, TRUE)")
		check(t, err)
		refusesToStart(t, in.serveCommand(), "schema version 9999, from a newer release")
	})
}
