package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
)

// spawnTogether starts servers at the same moment, and waits until they share the shards.
func (in *installation) spawnTogether(count int) (nodes []*process) {
	for range count {
		nodes = append(nodes, launch(in.t, in.serveCommand()))
	}
	for _, p := range nodes {
		p.listening()
	}
	awaitShares(nodes[0].client, count)
	return nodes
}

func clientsOf(nodes ...*process) (clients []*client) {
	for _, p := range nodes {
		clients = append(clients, p.client)
	}
	return clients
}

func joinAndRestartUnderLoad(t *testing.T, in *installation) {
	nodes := in.spawnTogether(3)
	load := startTraffic(t, clientsOf(nodes...)...)
	nodes = append(nodes, in.spawn())
	awaitShares(nodes[3].client, 4)
	for range 3 {
		leaving := nodes[0]
		nodes = nodes[1:]
		load.through(clientsOf(nodes...)...)
		if leaving.signal(syscall.SIGTERM); leaving.exitCode() != 0 || strings.Contains(leaving.output(), "level=") {
			t.Errorf("exit code %d, after: %s", leaving.exitCode(), leaving.output())
		}
		nodes = append(nodes, in.spawn())
		load.through(clientsOf(nodes...)...)
		load.flows()
	}
	if status := awaitShares(nodes[0].client, 4); len(status.Nodes) != 4 {
		t.Errorf("%+v", status)
	}
	if repeats := load.settle(); repeats != 0 {
		t.Errorf("%d repeats", repeats)
	}
}

func TestNodesJoinAndRestartWithoutARepeat(t *testing.T) { joinAndRestartUnderLoad(t, onPostgres(t)) }

func TestNodesWorkThroughPgBouncerInASchemaOfTheirOwn(t *testing.T) {
	in := onSQLite(t)
	direct := pgtest.Unprivileged(t, "Web Hooks")
	in.Database = pgtest.Bouncer(t, direct) + "&search_path=%22Web%20Hooks%22"
	joinAndRestartUnderLoad(t, in)

	in.Database = direct
	var elsewhere, versions, distinct int
	check(t, in.db().QueryRow(`SELECT (SELECT count(*) FROM pg_tables WHERE tableowner = current_user AND schemaname <> 'Web Hooks'),
		count(*), count(DISTINCT version_id) FROM "Web Hooks".doorbell_schema`).Scan(&elsewhere, &versions, &distinct))
	if elsewhere != 0 || versions != distinct {
		t.Errorf("%d tables are elsewhere; %d migrations ran %d times", elsewhere, distinct, versions)
	}
}

func TestAKilledNodesAccountsFlowAgain(t *testing.T) {
	nodes := onPostgres(t).spawnTogether(3)
	load := startTraffic(t, clientsOf(nodes...)...)
	nodes[0].signal(os.Kill)
	killed := time.Now()
	load.through(clientsOf(nodes[1:]...)...)
	// The bound is the lease's length, not the machine's speed.
	if load.flows(); time.Since(killed) > 15*time.Second {
		t.Errorf("it took %v", time.Since(killed))
	}
	awaitShares(nodes[1].client, 2)
	load.settle()
}

// freezeInTransaction stops a process at a moment when its writer holds row locks.
func freezeInTransaction(in *installation, p *process) {
	db := in.db()
	await(in.t, "a transaction to freeze in", func() bool {
		for range 50 {
			check(in.t, p.cmd.Process.Signal(syscall.SIGSTOP))
			var frozen bool
			check(in.t, db.QueryRow(`SELECT EXISTS (SELECT 1 FROM pg_stat_activity, pg_sleep(0.03) WHERE datname = current_database()
				AND backend_xid IS NOT NULL AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'accounts'::regclass))`).Scan(&frozen))
			if frozen {
				return true
			}
			check(in.t, p.cmd.Process.Signal(syscall.SIGCONT))
			time.Sleep(time.Millisecond)
		}
		return false
	})
}

func TestANodeFrozenInATransactionHoldsUpNoOther(t *testing.T) {
	in := onPostgres(t)
	frozen := in.spawn()
	load := startTraffic(t, frozen.client)
	freezeInTransaction(in, frozen)
	others := in.spawnTogether(2)
	// The producers' own calls hang in the frozen node, so others try their accounts.
	second := newReceiver(t, nil)
	for i := range trafficAccounts {
		account := fmt.Sprint("account ", i)
		endpoint := others[i%2].subscribe(account, second, object{"enabled_events": []string{"never"}})
		as[api.Attempt](others[0].call("POST", "/v1/webhook_endpoints/"+endpoint.ID+"/test", nil), http.StatusOK)
	}
	load.through(clientsOf(append(others, frozen)...)...)
	frozen.signal(syscall.SIGCONT)
	awaitShares(frozen.client, 3)
	load.flows()
	load.settle()
}

func TestANodeCutOffInAMessageLosesItsLocks(t *testing.T) {
	in := onPostgres(t)
	behind, proxy := in.behindProxy()
	cutOff, other := behind.spawn(), in.spawn()
	awaitShares(other.client, 2)
	load := startTraffic(t, other.client)
	as[api.Receipt](cutOff.call("POST", "/v1/events", eventJSON("quiet", "t", "1")), http.StatusAccepted)

	// The account is locked by then, and PostgreSQL waits for the rest of the message for ever.
	proxy.cutAt.Store(new("cut.here"))
	reconnect := sync.OnceFunc(proxy.silence.Unlock)
	defer reconnect()
	cutOff.call("POST", "/v1/events", eventJSON("quiet", "cut.here", "2")).refused(503, "unavailable", "")
	other.publish("quiet", "t", "3")
	awaitShares(other.client, 1)
	load.flows()

	reconnect()
	awaitShares(other.client, 2)
	load.flows()
	if got := eventIDs(other.client, "account=quiet"); len(got) != 2 {
		t.Errorf("%d events are stored", len(got))
	}
	load.settle()
}

func TestAnOldOwnerUndoesNothing(t *testing.T) {
	in := onPostgres(t)
	old, thaw := in.spawn("--retry-schedule", "1h,1h"), make(chan struct{})
	// What the old owner hears late, and what the new one is told at once.
	answers := map[string][2]int{"/delivered": {500, 200}, "/waiting": {500, 500}, "/gone": {410, 200}, "/late": {200, 500}}
	r := newReceiver(t, func(w http.ResponseWriter, h hook) {
		if h.try == 1 {
			holdUntil(thaw)(w, h)
		}
		w.WriteHeader(answers[h.target][min(h.try, 2)-1])
	})
	endpoints := map[string]string{}
	for path := range answers {
		endpoints[path] = old.subscribe("a", r, object{"url": r.url + path, "timeout": "30s"}).ID
	}
	old.publish("a", "t", "1")
	r.await(len(answers))
	old.signal(syscall.SIGSTOP)

	next := in.spawn("--retry-schedule", "2h,2h")
	next.awaitAttempts("", len(answers))
	before := next.deliveries("endpoint=" + endpoints["/waiting"])[0]
	close(thaw)
	old.signal(syscall.SIGCONT)
	next.awaitAttempts("", 2*len(answers))
	awaitShares(next.client, 2)

	for path, state := range map[string]string{"/delivered": "succeeded", "/waiting": "pending", "/gone": "succeeded", "/late": "succeeded"} {
		d := next.deliveries("endpoint=" + endpoints[path])[0]
		if d.State != state || state == "pending" && d.NextAttemptAt != before.NextAttemptAt {
			t.Errorf("%s: %+v", path, d)
		}
		if ep := get[api.Endpoint](next.client, "/v1/webhook_endpoints/"+endpoints[path]); ep.Status != "enabled" || path == "/delivered" && !time.Time(ep.FailingSince).IsZero() {
			t.Errorf("%s: %+v", path, ep)
		}
	}
	if len(r.got()) != 2*len(answers) {
		t.Errorf("%d requests", len(r.got()))
	}
}

func TestNodesOutlastACrashAndAFailoverOfTheDatabase(t *testing.T) {
	in := onSQLite(t)
	primary := pgtest.NewServer(t, "")
	standby := primary.Standby()
	in.Database = fmt.Sprintf("postgres://doorbell@127.0.0.1:%d,127.0.0.1:%d/postgres?sslmode=disable", standby.Port, primary.Port)
	load := startTraffic(t, clientsOf(in.spawnTogether(2)...)...)
	primary.Crash()
	primary.Start()
	load.flows()
	primary.Crash()
	standby.Promote()
	load.flows()
	load.settle()
}
