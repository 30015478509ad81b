package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
)

// awkwardData is changed by anything that parses it and writes it again.
const awkwardData = "{\r\n  \"n\": 12345678901234567890.10,\n\t\"n\": \"\\u00e9<\"\n}"

const s3Secret = "secret-of-the-s3-tests"

// s3Service has the bucket "old".
type s3Service struct {
	url      string
	down     atomic.Bool
	refusals atomic.Int64
}

func newS3Service(t *testing.T) *s3Service {
	backend, s := s3mem.New(), &s3Service{}
	check(t, backend.CreateBucket("old"))
	handler := gofakes3.New(backend).Server()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			s.refusals.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.Method == http.MethodPut && r.Header.Get("Content-MD5") == "" {
			t.Errorf("%s came without a checksum", r.URL.Path)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	s.url = web.URL
	return s
}

// reachedBy gives a command static credentials, so that it looks for no others.
func (s *s3Service) reachedBy(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL="+s.url+"/", "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY="+s3Secret)
	return cmd
}

// commandOn prepares a command that works on the installation's database.
func (in *installation) commandOn(args ...string) *exec.Cmd {
	cmd := command(in.t, args...)
	cmd.Env = append(cmd.Env, "DOORBELL_DATA="+in.Data, "DOORBELL_ENCRYPTION_KEY="+in.EncryptionKey, "DOORBELL_DATABASE="+in.Database)
	return cmd
}

// succeeds runs a command, and returns its output, which must hold the phrases.
func succeeds(t *testing.T, cmd *exec.Cmd, phrases ...string) string {
	t.Helper()
	p := launch(t, cmd)
	if code := p.exitCode(); code != 0 || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(p.output(), phrase) }) {
		t.Fatalf("exit code %d; want 0 and %q", code, phrases)
	}
	return p.output()
}

type archived struct {
	api.Event
	DataText   string   `json:"data_text"`
	Deliveries []object `json:"deliveries"`
	Attempts   []object `json:"attempts"`
}

func archivedIn(t *testing.T, output string) (records []archived, ids []string) {
	t.Helper()
	for line := range strings.Lines(output) {
		var r archived
		check(t, json.Unmarshal([]byte(line), &r))
		records, ids = append(records, r), append(ids, r.ID)
	}
	return records, ids
}

func searchDirectory(t *testing.T, directory string, flags ...string) ([]archived, []string) {
	t.Helper()
	return archivedIn(t, succeeds(t, command(t, append([]string{"archive", "--archive", directory, "--json"}, flags...)...)))
}

func withArchive(directory string) func(*server.Config) {
	return func(c *server.Config) { c.Archive = directory }
}

func TestTheArchiveHoldsWhatTheAPIShowed(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		directory := filepath.Join(t.TempDir(), "new", "archive")
		n := in.start(withArchive(directory))
		n.subscribe("a", newReceiver(t, nil), nil)
		n.subscribe("a", newReceiver(t, func(w http.ResponseWriter, _ hook) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "no\xff\n")
		}), object{"enabled_events": []string{"order.paid"}})
		paid := as[api.Receipt](n.call("POST", "/v1/events", `{"account":"a","type":"order.paid","reference":"r","data":`+awkwardData+`}`), http.StatusAccepted)
		sent, other := n.publish("a", "order.sent", `{"n": 1.10}`), n.publish("b", "orders", "null")
		n.awaitDeliveries("state=failed", 1)
		n.awaitDeliveries("state=succeeded", 2)
		deliveries, attempts := list[object](n.client, "/v1/deliveries?order=asc&event="+paid.ID), list[object](n.client, "/v1/attempts?order=asc&event="+paid.ID)
		withRetention(time.Millisecond)(&n.config)
		n.restart()
		awaitGone(n, other.ID)

		records, _ := searchDirectory(t, directory)
		if len(records) != 3 || records[0].DataText != awkwardData || string(records[1].Data) != `{"n": 1.10}` || string(records[2].Data) != "null" {
			t.Fatalf("the archive holds %+v", records)
		}
		agree := func(kept, shown object) bool {
			for name, value := range kept {
				if name == "response_body_base64" && value != "bm//Cg==" || name != "response_body_base64" && !reflect.DeepEqual(value, shown[name]) {
					return false
				}
			}
			return true
		}
		if !slices.EqualFunc(records[0].Deliveries, deliveries, agree) || !slices.EqualFunc(records[0].Attempts, attempts, agree) || len(attempts) != 5 {
			t.Errorf("the archive holds %v and %v; the API showed %v and %v", records[0].Deliveries, records[0].Attempts, deliveries, attempts)
		}
		for flags, want := range map[string][]string{
			"--account b": {other.ID}, "--type order.*": {paid.ID, sent.ID}, "--id " + sent.ID: {sent.ID}, "--reference r": {paid.ID},
			"--state failed": {paid.ID}, "--until 2020-01-01": nil, "--since 2020-01-01T00:00:00Z --type orders": {other.ID},
		} {
			if _, got := searchDirectory(t, directory, strings.Fields(flags)...); !slices.Equal(got, want) {
				t.Errorf("%s found %v, want %v", flags, got, want)
			}
		}
		succeeds(t, command(t, "archive", "search", "--archive", directory), paid.ID, "1 succeeded, 1 failed")
	})
}

func TestNothingIsRemovedWhileTheArchiveIsDown(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		s3, to := newS3Service(t), newReceiver(t, nil)
		s3.down.Store(true)
		p := launch(t, s3.reachedBy(in.serveCommand("--retention", "10ms", "--archive", "s3://old/doorbell/"))).listening()
		p.subscribe("a", to, nil)
		ids := p.publishMany("a", "t", 20)
		p.awaitDeliveries("state=succeeded", len(ids))
		await(t, "the log to tell", func() bool { return strings.Contains(p.output(), "nothing is removed") })
		refusals := s3.refusals.Load()
		await(t, "further tries", func() bool { return s3.refusals.Load() > refusals+3 })
		refusesToStart(t, s3.reachedBy(in.commandOn("purge")), "nothing was removed")
		if kept := p.attempts(""); len(kept) != len(ids) {
			t.Fatalf("%d of %d attempts are left", len(kept), len(ids))
		}

		s3.down.Store(false)
		awaitCount(t, "events", 0, func() []api.Event { return list[api.Event](p.client, "/v1/events?") })
		if _, got := archivedIn(t, succeeds(t, s3.reachedBy(command(t, "archive", "--archive", "s3://old/doorbell", "--json")))); !slices.Equal(got, ids) {
			t.Errorf("the archive holds %v, want %v", got, ids)
		}
		var policy string
		check(t, in.db().QueryRow("SELECT value FROM installation WHERE name = 'history_policy'").Scan(&policy))
		if strings.Contains(p.output()+policy, s3Secret) {
			t.Error("the credentials are in the log or the database")
		}
	})
}

func TestAWrongArchiveStopsTheStart(t *testing.T) {
	in, s3 := onSQLite(t), newS3Service(t)
	for place, phrase := range map[string]string{
		fileWith(t, "x"): "not a directory", "gs://old": "must be a directory or s3://", "s3://": "s3://bucket/prefix", "s3://missing": "bucket does not exist",
	} {
		refusesToStart(t, s3.reachedBy(in.serveCommand("--archive", place)), phrase)
	}
	refusesToStart(t, command(t, "archive", "--archive", "missing"), "no such file")
	refusesToStart(t, command(t, "archive", "--archive", ".", "--since", "yesterday"), "--since")
}

func TestPublishingFromTheArchive(t *testing.T) {
	in, directory := onSQLite(t), t.TempDir()
	n := in.start(withArchive(directory))
	as[api.Receipt](n.call("POST", "/v1/events", `{"account":"a","type":"t","priority":"low","ordering_key":"k","reference":"r","channels":["c"],
		"occurred_at":"2026-01-01T00:00:00Z","api_version":"v2","versions":{ "v1":`+awkwardData+`},"data":`+awkwardData+`}`), http.StatusAccepted)
	n.publishMany("a", "t", 300)
	n.publish("b", "t", "1")
	old := list[api.Event](n.client, "/v1/events?order=asc&limit=1000&account=a")
	succeeds(t, in.commandOn("purge", "--retention", "1ms"), "Removed 302 events")
	to := newReceiver(t, nil)
	n.subscribe("a", to, nil)

	publish := func(flags ...string) *exec.Cmd {
		return in.commandOn(append([]string{"archive", "publish", "--archive", directory, "--url", n.url + "/"}, flags...)...)
	}
	refusesToStart(t, publish("--api-key", adminKey), "--all")
	refusesToStart(t, publish("--all"), "give --api-key")
	refusesToStart(t, publish("--all", "--api-key", "wrong"), "401")
	succeeds(t, publish("--dry-run"), "Would publish 302 events")
	check(t, os.WriteFile(in.APIKeyPath(), []byte(adminKey+"\n"), 0o600))
	for range 2 {
		succeeds(t, publish("--account", "a"), "Published 301 events")
	}

	fresh := list[api.Event](n.client, "/v1/events?order=asc&limit=1000")
	if len(fresh) != len(old) {
		t.Fatalf("%d events, want %d", len(fresh), len(old))
	}
	for i, want := range old {
		if i > 0 {
			want.OccurredAt = want.CreatedAt
		}
		if want.ID, want.CreatedAt = fresh[i].ID, fresh[i].CreatedAt; !reflect.DeepEqual(fresh[i], want) {
			t.Fatalf("got %+v, want %+v", fresh[i], want)
		}
	}
	if !slices.ContainsFunc(to.await(len(old)), func(h hook) bool { return string(h.Data) == awkwardData }) {
		t.Error("the bytes did not arrive as first published")
	}
}

func TestPurgeFollowsTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		succeeds(t, in.commandOn("migrate"), "up to date")
		refusesToStart(t, in.commandOn("purge"), "give --retention")

		directory := filepath.Join(t.TempDir(), "archive")
		n := in.start(withArchive(directory))
		n.subscribe("held", newReceiver(t, nil), object{"status": "paused"})
		waiting, ids := n.publish("held", "t", "1"), n.publishMany("a", "t", 3)
		succeeds(t, in.commandOn("purge"), "Removed nothing", "now takes")
		withRetention(90 * 24 * time.Hour)(&n.config)
		n.restart()
		succeeds(t, in.commandOn("purge"), "Removed 0 events")

		check(t, os.Rename(directory, directory+".away"))
		refusesToStart(t, in.commandOn("purge", "--retention", "1ms"), "--no-archive")
		check(t, os.Rename(directory+".away", directory))
		succeeds(t, in.commandOn("purge", "--retention", "1ms"), "Removed 3 events", "Kept 1 older event", directory)
		n.publish("a", "t", "1")
		succeeds(t, in.commandOn("purge", "--retention", "1ms", "--no-archive"), "Removed 1 event")
		if _, got := searchDirectory(t, directory); !slices.Equal(got, ids) {
			t.Errorf("the archive holds %v, want %v", got, ids)
		}
		if left := list[api.Event](n.client, "/v1/events?"); len(left) != 1 || left[0].ID != waiting.ID {
			t.Errorf("left: %+v", left)
		}
	})
}
