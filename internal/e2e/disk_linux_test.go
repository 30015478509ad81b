package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// bulkyEvent has data that does not compress.
func bulkyEvent(bytes int) string {
	data := make([]byte, bytes*3/4)
	rand.Read(data)
	return eventJSON("a", "t", `"`+base64.StdEncoding.EncodeToString(data)+`"`)
}

func wantDiskFull(reply response) {
	reply.t.Helper()
	if reply.refused(503, webhook.CodeDiskFull, ""); reply.header.Get("Retry-After") == "" || !strings.Contains(string(reply.body), "disk") {
		reply.t.Errorf("%v; want Retry-After, and the cause", reply)
	}
}

// limitFiles lets the process write no further into any file than this.
func (p *process) limitFiles(bytes uint64) {
	p.t.Helper()
	check(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
}

func TestAFullDiskLosesNothingAndClearsUnaided(t *testing.T) {
	in := onSQLite(t)
	p, release := in.spawn("--min-free-disk", "0"), make(chan struct{})
	r := newReceiver(t, holdUntil(release))
	p.subscribe("a", r, nil)
	log, err := os.Stat(filepath.Join(in.Data, "doorbell.db-wal"))
	check(t, err)
	p.limitFiles(uint64(log.Size()) + 1<<20)

	var acknowledged []string
	reply := p.call("POST", "/v1/events", bulkyEvent(50_000))
	for ; reply.status == http.StatusAccepted; reply = p.call("POST", "/v1/events", bulkyEvent(50_000)) {
		acknowledged = append(acknowledged, as[api.Receipt](reply, http.StatusAccepted).ID)
	}
	wantDiskFull(reply)
	p.limitFiles(1) // not even a small write fits now
	close(release)
	r.await(len(acknowledged))
	wantDiskFull(p.call("POST", "/v1/events/batch", `{"events":[`+eventJSON("a", "t", "1")+`]}`))
	wantDiskFull(p.call("PUT", "/v1/accounts/b", object{"name": "B"}))
	p.call("GET", "/readyz", nil).refused(503, webhook.CodeDiskFull, "")
	if waiting := p.deliveries("state=pending"); len(waiting) != len(acknowledged) || len(waiting) == 0 {
		t.Errorf("%d deliveries wait, of %d events", len(waiting), len(acknowledged))
	}

	p.limitFiles(unix.RLIM_INFINITY)
	p.awaitDeliveries("state=succeeded", len(acknowledged))
	acknowledged = append(acknowledged, p.publish("a", "t", "1").ID)
	p.awaitDeliveries("state=succeeded", len(acknowledged))
	if numberedInOrder(t, r.got(), acknowledged); len(r.got()) != len(acknowledged) || strings.Count(p.output(), "level=ERROR") != 1 {
		t.Errorf("%d requests for %d events; want one each, and one error in the log", len(r.got()), len(acknowledged))
	}
	p.signal(syscall.SIGKILL)
	p.exitCode()
	if found := readRows(t, in.db(), "SELECT integrity_check, (SELECT count(*) FROM events) FROM pragma_integrity_check"); found[0] != fmt.Sprint("ok|", len(acknowledged)) {
		t.Errorf("%q for %d events", found, len(acknowledged))
	}
}

func TestBelowTheFloorOnlyPublishingStops(t *testing.T) {
	in := onSQLite(t)
	n, r := in.start(), newReceiver(t, nil)
	endpoint := n.subscribe("a", r, object{"status": "paused"})
	waiting := n.publish("a", "t", "1")
	n.stop()

	p := in.spawn("--min-free-disk", " 9 PiB")
	wantDiskFull(p.call("POST", "/v1/events", eventJSON("a", "t", "2")))
	wantDiskFull(p.call("POST", "/v1/events/batch", `{"events":[`+eventJSON("a", "t", "2")+`]}`))
	p.changeEndpoint(endpoint.ID, object{"status": "enabled"})
	if d := p.awaitDeliveries("state=succeeded", 1)[0]; d.Event != waiting.ID || strings.Count(p.output(), "publishing is refused") != 1 {
		t.Errorf("%+v; want it delivered, and one line in the log", d)
	}

	typo := launch(t, in.serveCommand("--min-free-disk", "lots"))
	if typo.exitCode() == 0 || !strings.Contains(typo.output(), "--min-free-disk") {
		t.Error("a size that is none was not refused by name")
	}
}

func TestAFullPostgreSQLDiskRefusesCleanly(t *testing.T) {
	in := onPostgres(t)
	n, db := in.start(), in.db()
	_, err := db.Exec(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER no_room BEFORE INSERT ON events EXECUTE FUNCTION no_room()`)
	check(t, err)
	wantDiskFull(n.call("POST", "/v1/events", eventJSON("a", "t", "1")))
	_, err = db.Exec("DROP TRIGGER no_room ON events")
	check(t, err)
	n.publish("a", "t", "2")
}
