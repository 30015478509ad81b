package e2e

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// rowsWith returns, by table, the rows that hold a marker or an account's key anywhere.
func rowsWith(t *testing.T, in *installation, db *sql.DB, marker string, key webhook.AccountKey) map[string][]string {
	t.Helper()
	tables := "SELECT name FROM sqlite_schema WHERE type = 'table'"
	if in.Database != "" {
		tables = `SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition
			AND relnamespace = (SELECT relnamespace FROM pg_class WHERE relname = 'doorbell_schema')
			AND relname <> 'news'` // which holds only ids, and soon turns over
	}
	found := map[string][]string{}
	for _, table := range readRows(t, db, tables) {
		for _, row := range readRows(t, db, "SELECT * FROM "+table) {
			if strings.Contains(row, marker) || strings.Contains(row, fmt.Sprint(key)) {
				found[table] = append(found[table], row)
			}
		}
		slices.Sort(found[table])
	}
	return found
}

// readRows returns each row as text, with what is compressed unpacked.
func readRows(t *testing.T, db *sql.DB, query string) (all []string) {
	t.Helper()
	rows, err := db.Query(query)
	check(t, err)
	defer rows.Close()
	names, err := rows.Columns()
	check(t, err)
	for rows.Next() {
		cells, into := make([][]byte, len(names)), make([]any, len(names))
		for i := range cells {
			into[i] = &cells[i]
		}
		check(t, rows.Scan(into...))
		for i, name := range names {
			if (name == "data" || name == "versions") && len(cells[i]) > 0 {
				cells[i], err = s2.Decode(nil, cells[i])
				check(t, err)
			}
		}
		all = append(all, string(bytes.Join(cells, []byte("|"))))
	}
	check(t, rows.Err())
	return all
}

// customer is an account with rows in every table, and its marker in all that it gives.
type customer struct {
	name, apiKey string
	key          webhook.AccountKey
	endpoint     api.Endpoint
	portal       *visitor
}

func newCustomer(n *node, marker string, backlog int) customer {
	name := marker + "-id"
	reply := func(status int) *receiver {
		return newReceiver(n.t, func(w http.ResponseWriter, _ hook) {
			w.WriteHeader(status)
			fmt.Fprint(w, marker)
		})
	}
	good, gone := reply(http.StatusOK), reply(http.StatusGone)
	as[api.Account](n.call("PUT", "/v1/accounts/"+name, object{"name": marker, "emails": []string{marker + "@example.com"}}), 200)
	c := customer{name: name, portal: n.enterPortal(name, "account")}
	c.endpoint = n.subscribe(name, good, object{"url": good.url + "/" + marker, "enabled_events": []string{marker}})
	disabled := n.subscribe(name, gone, object{"enabled_events": []string{marker}})
	n.subscribe(name, good, object{"status": "paused", "ordering": "endpoint", "enabled_events": []string{"bulk"}})
	c.apiKey = as[api.Key](n.call("POST", "/v1/api_keys", object{"role": "account", "account": name, "description": marker}), 201).Key
	as[api.Receipt](n.call("POST", "/v1/events", object{"account": name, "type": marker, "data": marker, "reference": marker, "idempotency_key": marker}), 202)
	as[api.Receipt](n.call("POST", "/v1/events", object{"account": name, "type": "strict", "data": object{marker: 1}}), 202)
	as[api.Attempt](n.call("POST", "/v1/webhook_endpoints/"+c.endpoint.ID+"/test", nil), 200)
	n.publishMany(name, "bulk", backlog)
	job := as[api.Job](n.call("POST", "/v1/deliveries/cancel", object{"account": name, "type": "none"}), 202)
	awaitDone(n.client, job)
	awaitCount(n.t, "notices", 2, func() []api.Event {
		return list[api.Event](n.client, "/v1/events?account=_operator&reference="+disabled.ID)
	})
	id, _ := webhook.KindEndpoint.Parse(c.endpoint.ID)
	c.key = id.Account
	return c
}

func awaitDone(c *client, job api.Job) api.Job {
	c.t.Helper()
	await(c.t, "the job", func() bool {
		job = get[api.Job](c, "/v1/jobs/"+*job.ID)
		return job.State == "done"
	})
	return job
}

func deleteAccount(c *client, name string) api.Job {
	c.t.Helper()
	return as[api.Job](c.call("DELETE", "/v1/accounts/"+name, nil), http.StatusAccepted)
}

// skipRest spares a test the time that erasures wait for open requests.
func skipRest(n *node, db *sql.DB) {
	n.t.Helper()
	await(n.t, "the erasures to rest", func() bool {
		return len(readRows(n.t, db, "SELECT id FROM jobs WHERE finished_at = 0 AND resume_at = 0")) == 0
	})
	n.stop()
	_, err := db.Exec("UPDATE jobs SET resume_at = 1 WHERE resume_at > 0")
	check(n.t, err)
	n.restart()
}

func TestDeletingAnAccountLeavesNothingOfIt(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		// Mail waits, since this is no mail server.
		noMail := strings.Replace(newReceiver(t, nil).url, "http", "smtps", 1)
		n := in.start(func(c *server.Config) { c.SMTPURL = noMail })
		db := in.db()
		n.subscribe(webhook.OperatorAccount, newReceiver(t, nil), nil)
		n.subscribe(webhook.OperatorAccount, newReceiver(t, nil), object{"status": "paused", "ordering": "endpoint"})
		n.putType("strict", `{"schema":{"additionalProperties":false}}`)
		kept := newCustomer(n, "zebra", 3)
		n.restart() // which stores the rollups
		doomed := newCustomer(n, "quokka", 520)
		release := make(chan struct{})
		slow := newReceiver(t, func(w http.ResponseWriter, h hook) {
			holdUntil(release)(w, h)
			fmt.Fprint(w, "quokka")
		})
		n.subscribe(doomed.name, slow, object{"enabled_events": []string{"slow"}, "max_concurrency": 1})
		n.publishMany(doomed.name, "slow", 2)
		slow.await(1)

		before, others := rowsWith(t, in, db, "quokka", doomed.key), rowsWith(t, in, db, "zebra", kept.key)
		for _, table := range strings.Fields("accounts api_keys sign_ins endpoints endpoint_revisions lanes misfits events idempotency_keys queue deliveries attempts jobs notices mail audit_log") {
			if len(before[table]) == 0 {
				t.Fatalf("the account has nothing in %s to erase", table)
			}
		}
		job := deleteAccount(n.client, doomed.name)
		n.withKey(doomed.apiKey).call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
		if reply := doomed.portal.call("GET", "/portal/endpoints", nil); reply.status != http.StatusUnauthorized {
			t.Errorf("%v; want the sign-in gone", reply)
		}
		n.call("GET", "/v1/accounts/"+doomed.name, nil).refused(404, webhook.CodeNotFound, "")
		n.call("GET", "/v1/webhook_endpoints/"+doomed.endpoint.ID, nil).refused(404, webhook.CodeNotFound, "")
		if again := deleteAccount(n.client, doomed.name); *again.ID != *job.ID {
			t.Errorf("deleting twice started %s beside %s", *again.ID, *job.ID)
		}
		await(t, "the events to go", func() bool {
			for _, path := range strings.Fields("accounts events deliveries attempts webhook_endpoints jobs audit_log api_keys event_types") {
				get[object](n.client, "/v1/"+path)
			}
			return len(list[api.Event](n.client, "/v1/events?limit=1000&account="+doomed.name)) == 0
		})
		if accounts := list[api.Account](n.client, "/v1/accounts?limit=9"); len(accounts) != 2 {
			t.Errorf("accounts: %+v", accounts)
		}

		// The open request ends after its tables were cleaned.
		close(release)
		n.restart() // which stores its outcome
		if late := rowsWith(t, in, db, "quokka", doomed.key)["attempts"]; len(late) > 0 {
			t.Errorf("the late attempt was kept: %q", late)
		}
		get[object](n.client, "/v1/attempts")
		skipRest(n, db)
		if job = awaitDone(n.client, job); job.Done != 524 || job.Kind != "delete_account" || len(slow.got()) != 1 {
			t.Errorf("%+v, after %d requests", job, len(slow.got()))
		}

		left := rowsWith(t, in, db, "quokka", doomed.key)
		if text := fmt.Sprint(left); len(left) != 3 || len(left["accounts"])+len(left["jobs"])+len(left["audit_log"]) != 3 || strings.Contains(text, "quokka") {
			t.Errorf("left: %.2000s", text)
		}
		after := rowsWith(t, in, db, "zebra", kept.key)
		if len(after["mail"]) != len(others["mail"]) || len(after["rollups"]) == 0 {
			t.Errorf("the other account has %d mails of %d, and %d rollups", len(after["mail"]), len(others["mail"]), len(after["rollups"]))
		}
		after["mail"] = others["mail"] // each try moves it on
		if !maps.EqualFunc(after, others, slices.Equal) {
			t.Errorf("the other account had %q\nand has %q", others, after)
		}
		n.call("DELETE", "/v1/accounts/"+doomed.name, nil).refused(404, webhook.CodeNotFound, "")
		n.call("DELETE", "/v1/accounts/never", nil).refused(404, webhook.CodeNotFound, "")
	})
}

func TestADeletedAccountStartsAfresh(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, r := in.start(), newReceiver(t, nil)
		keyed := func(status int) api.Receipt {
			return as[api.Receipt](n.call("POST", "/v1/events", eventJSON("a", "t", "1"), "Idempotency-Key", "k"), status)
		}
		n.subscribe("a", r, object{"status": "paused"})
		as[api.Account](n.call("PUT", "/v1/accounts/a", object{"name": "Old"}), 200)
		as[api.Sending](n.call("POST", "/v1/sending/pause?account=a", nil), 200)
		n.publishMany("a", "t", 1200)
		old := keyed(202)

		first := deleteAccount(n.client, "a")
		if between := keyed(202); between.ID <= old.ID || between.Deliveries != 0 {
			t.Errorf("%+v after %+v", between, old)
		}
		second := deleteAccount(n.client, "a")
		endpoint := n.subscribe("a", r, nil)
		during := keyed(202)
		awaitDone(n.client, as[api.Job](n.call("POST", "/v1/webhook_endpoints/"+endpoint.ID+"/replay", object{"which": "all", "until": old.CreatedAt}), 202))
		n.restart()
		skipRest(n, in.db())
		awaitDone(n.client, first)
		awaitDone(n.client, second)

		after := n.publish("a", "t", "2")
		n.awaitDeliveries("account=a&state=succeeded", 2)
		numberedInOrder(t, r.got(), []string{during.ID, after.ID})
		events, account := list[api.Event](n.client, "/v1/events?account=a"), get[api.Account](n.client, "/v1/accounts/a")
		if len(events) != 2 || len(r.got()) != 2 || keyed(200).ID != during.ID || account.Name != "" || account.Paused {
			t.Errorf("%d events and %d requests for %+v", len(events), len(r.got()), account)
		}
		n.call("GET", "/v1/events?account=a&after="+old.ID, nil).refused(410, webhook.CodeGone, "after")
	})
}

func TestACallUnderWayDoesNotBringADeletedAccountBack(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, r := in.start(), newReceiver(t, nil)
		body, write := io.Pipe()
		request, err := http.NewRequestWithContext(t.Context(), "POST", n.url+"/v1/webhook_endpoints", body)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+n.makeKey("account", "a").Key)
		request.Header.Set("Expect", "100-continue")
		go func() {
			fmt.Fprint(write, "{") // it is asked for once the key has been checked
			_, _ = n.try("DELETE", "/v1/accounts/a", nil)
			fmt.Fprintf(write, `"url":%q}`, r.url)
			write.Close()
		}()
		reply, err := (&http.Client{Transport: &http.Transport{ExpectContinueTimeout: patience, DisableKeepAlives: true}}).Do(request)
		check(t, err)
		if reply.Body.Close(); reply.StatusCode != http.StatusUnauthorized {
			t.Errorf("status %d", reply.StatusCode)
		}
		n.call("GET", "/v1/accounts/a", nil).refused(404, webhook.CodeNotFound, "")

		// A key of its next life works.
		n.withKey(n.makeKey("account", "a").Key).subscribe("a", r, nil)
	})
}

func TestEveryNodeForgetsADeletedAccountsIdempotencyKeys(t *testing.T) {
	in := onPostgres(t)
	nodes := []*node{in.start(), in.start()}
	nodes[0].subscribe("a", newReceiver(t, nil), object{"status": "paused"})
	nodes[0].publishMany("a", "t", 2000) // so that the keys outlast the deletion for a while
	var last string
	for i := range 4 {
		event := as[api.Receipt](nodes[i%2].call("POST", "/v1/events", eventJSON("a", "t", fmt.Sprint(i/2)), "Idempotency-Key", "k"), http.StatusAccepted)
		other := nodes[1-i%2]
		if again := as[api.Receipt](other.call("POST", "/v1/events", eventJSON("a", "t", fmt.Sprint(i/2)), "Idempotency-Key", "k"), http.StatusOK); again.ID != event.ID || event.ID <= last {
			t.Errorf("%s, repeated as %s, after %s", event.ID, again.ID, last)
		}
		last = event.ID
		deleteAccount(nodes[i%2].client, "a")
	}
}
