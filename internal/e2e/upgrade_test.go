package e2e

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
)

// loadFixture installs what the first release stored: an endpoint that is paused, with a secret and a
// header, and three events, of which one has arrived, one has failed once and one is untried.
// The files are never made anew, since every later release must open them.
func loadFixture(in *installation) {
	name := "testdata/schema1.db.gz"
	if in.Database != "" {
		name = "testdata/schema1.sql.gz"
	}
	file, err := os.Open(name)
	check(in.t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	check(in.t, err)
	stored, err := io.ReadAll(unpacked)
	if check(in.t, err); in.Database != "" {
		_, err = in.db().Exec(string(stored))
	} else if err = os.Mkdir(in.Data, 0o700); err == nil {
		err = os.WriteFile(filepath.Join(in.Data, "doorbell.db"), stored, 0o600)
	}
	check(in.t, err)
}

func TestWhatTheFirstSchemaStoredIsDelivered(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		loadFixture(in)
		r, n := newReceiver(t, nil), in.start()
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
	})
}

func TestADatabaseFromANewerReleaseIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		in.start().stop()
		_, err := in.db().Exec("INSERT INTO doorbell_schema (version_id, is_applied) VALUES (9999, TRUE)")
		check(t, err)
		refusesToStart(t, in.serveCommand(), "schema version 9999, from a newer release")
	})
}
