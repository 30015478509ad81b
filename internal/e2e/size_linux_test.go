package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func sized(small, full int) int {
	if *fullSize {
		return full
	}
	return small
}

// multiply adds copies of every event with its deliveries, as if published at least two days earlier.
func (in *installation) multiply(copies int) {
	db := in.db()
	defer db.Close()
	var span int64
	check(in.t, db.QueryRow("SELECT max(id) - min(id) + 1 FROM events").Scan(&span))
	shift := fmt.Sprintf(" - %d + i * %d, ", int64(webhook.StampAt(time.UnixMilli(0).Add(2*webhook.Day)))+int64(copies)*span, span)
	for _, rows := range []struct{ table, event, rest string }{
		{"events", "id", "account, type, priority, ordering_key, reference, api_version, occurred_at, test, channels, size, versions, data"},
		{"queue", "event", "endpoint, queued_at, account, sequence, class, due, type, size, priority, order_key, origin"},
		{"deliveries", "event", "endpoint, account, sequence, state, reason, status, revision, lag, micros, signature, body"},
	} {
		_, err := db.Exec(fmt.Sprintf(`WITH RECURSIVE copies (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM copies WHERE i < %d)
			INSERT INTO %[2]s (%[3]s, %[4]s) SELECT %[3]s %[5]s %[4]s FROM copies, %[2]s`, copies, rows.table, rows.event, rows.rest, shift))
		check(in.t, err)
	}
	if in.Database != "" {
		_, err := db.Exec("ANALYZE events, queue, deliveries")
		check(in.t, err)
	}
}

func (in *installation) count(query string) (count int) {
	db := in.db()
	defer db.Close()
	check(in.t, db.QueryRow(query).Scan(&count))
	return count
}

// figure reads a number from one of the process's files under /proc.
func (p *process) figure(file, name string) int {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	check(p.t, err)
	value, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(text)[1]))
	check(p.t, err)
	return value
}

// historyRead returns how much a server reads from its start to the end of some work. That is rows of
// history on PostgreSQL. On SQLite it is all bytes, in units of the smallest index entry.
func (in *installation) historyRead(work func(*client)) int {
	rows := func() int {
		await(in.t, "sessions to end, which is when they report", func() bool {
			return in.count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'") == 1
		})
		return in.count(`SELECT sum(seq_tup_read + (SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes i WHERE i.relid = t.relid))::bigint
			FROM pg_stat_user_tables t WHERE relname ~ '^(events|deliveries|attempts)_'`)
	}
	before := 0
	if in.Database != "" {
		before = rows()
	}
	p := in.spawn()
	work(p.client)
	bytes := p.figure("io", "rchar")
	p.signal(syscall.SIGTERM)
	if p.exitCode(); in.Database != "" {
		return rows() - before
	}
	return bytes / 20
}

func TestAMillionFinishedDeliveriesAreNotReadAndTheirPurgeStopsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		finished := sized(20_000, 1_000_000)
		r, n := newReceiver(t, nil), in.start()
		endpoint := n.subscribe("a", r, nil).ID
		deliver := func(c *client) {
			c.awaitDeliveries("state=succeeded&event="+c.publish("a", "t", "1").ID, 1)
			c.awaitSeries(map[string]float64{"doorbell_backlog_deliveries": 0})
		}
		work := func(c *client) {
			deliver(c)
			for _, path := range []string{"status", "events?account=a&limit=5", "deliveries?state=failed", "webhook_endpoints/" + endpoint} {
				get[object](c, "/v1/"+path)
			}
		}
		n.stop()
		empty := in.historyRead(work)
		in.multiply(finished)
		full := in.historyRead(work)
		// One pass over any table or index would read them all.
		if t.Logf("read %d without history and %d with it", empty, full); full-empty > 15_000 {
			t.Errorf("%d finished deliveries cost %d more reads", finished, full-empty)
		}

		n.config.Retention = new(webhook.Duration(webhook.Day))
		n.restart()
		old := fmt.Sprint("/v1/events?limit=1&created[lt]=", time.Now().Add(-webhook.Day).Unix())
		await(t, "the purge", func() bool {
			deliver(n.client)
			return len(get[api.List[object]](n.client, old).Data) == 0
		})
		if left := in.count("SELECT count(*) FROM deliveries"); left != len(r.got()) {
			t.Errorf("%d deliveries are left, of %d new ones", left, len(r.got()))
		}
	})
}

func TestDeletingAnEndpointWithAHundredThousandWaiting(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		waiting := sized(600, 100_000)
		release := make(chan struct{})
		r, n := newReceiver(t, holdUntil(release)), in.start()
		endpoint := n.subscribe("a", r, object{"status": "paused", "max_concurrency": 1, "timeout": "30s"}).ID
		n.publish("a", "t", "1")
		n.stop()
		in.multiply(waiting - 1)
		n.restart()
		n.awaitSeries(map[string]float64{"doorbell_backlog_deliveries": float64(waiting)})
		n.changeEndpoint(endpoint, object{"status": "enabled"})
		r.await(1)

		job := as[api.Deletion](n.call("DELETE", "/v1/webhook_endpoints/"+endpoint, nil), http.StatusOK).Job
		if close(release); job.State != "running" || job.Total != int64(waiting) {
			t.Errorf("the answer did not leave the backlog to a job: %+v", job)
		}
		n.awaitSeries(map[string]float64{"doorbell_backlog_deliveries": 0})
		if len(r.got()) != 1 {
			t.Errorf("%d requests, want only the one that was open", len(r.got()))
		}
	})
}

func TestStartingOnTwoHundredThousandDueWith1024Descriptors(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const accounts = 10
		endpoints, due := sized(1, 20), sized(200, 200_000)
		var arrived atomic.Int64
		web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body)
			time.Sleep(20 * time.Millisecond) // so that the lanes want more connections than there are
			arrived.Add(1)
		}))
		t.Cleanup(web.Close)
		n := in.start()
		as[api.Sending](n.call("POST", "/v1/sending/pause", nil), http.StatusOK)
		for i := range accounts * endpoints {
			n.createEndpoint(object{"account": fmt.Sprint(i % accounts), "url": web.URL})
		}
		for account := range accounts {
			n.publish(fmt.Sprint(account), "t", "1")
		}
		n.stop()
		in.multiply(due/accounts/endpoints - 1)
		_, err := in.db().Exec("DELETE FROM installation WHERE name = 'paused'")
		check(t, err)

		p := in.spawnWithDescriptors(1024)
		await(t, "every request", func() bool { return arrived.Load() >= int64(due) })
		p.awaitDeliveries("state=pending", 0)
		failures := in.count("SELECT (SELECT count(*) FROM attempts WHERE status <> 200) + (SELECT count(*) FROM notices)")
		if succeeded := in.count("SELECT count(*) FROM deliveries WHERE state = 1"); succeeded != due || arrived.Load() != int64(due) || failures != 0 {
			t.Errorf("%d requests, %d successes, %d failures and notices", arrived.Load(), succeeded, failures)
		}
		// The race detector, which the small size runs under, takes far more than the server.
		peak := p.figure("status", "VmHWM") >> 10
		if t.Logf("%s took %d MiB", t.Name(), peak); *fullSize && peak > 256 {
			t.Error("that is too much")
		}
	})
}
