package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/signature"
)

// cli prepares a command that calls the node.
func (n *node) cli(args ...string) *exec.Cmd {
	cmd := command(n.t, args...)
	cmd.Env = append(cmd.Env, "DOORBELL_URL="+n.url, "DOORBELL_API_KEY="+n.key)
	return cmd
}

func fed(cmd *exec.Cmd, input string) *exec.Cmd {
	cmd.Stdin = strings.NewReader(input)
	return cmd
}

// exitsWith requires an exit code and phrases, and returns the output.
func exitsWith(t *testing.T, code int, cmd *exec.Cmd, phrases ...string) string {
	t.Helper()
	p := launch(t, cmd)
	if got := p.exitCode(); got != code {
		t.Fatalf("%q exited with %d, not %d", cmd.Args[1:], got, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.output(), phrase) {
			t.Errorf("%q did not say %q", cmd.Args[1:], phrase)
		}
	}
	return p.output()
}

func (p *process) says(phrase string) {
	p.t.Helper()
	await(p.t, phrase, func() bool { return p.hasEnded() || strings.Contains(p.output(), phrase) })
	if !strings.Contains(p.output(), phrase) {
		p.t.Fatalf("it ended without saying %q", phrase)
	}
}

func TestPublishKeepsOrderAndBytesAndNamesBadRows(t *testing.T) {
	n := onSQLite(t).start()
	input := "\ufeff\r\n{broken\r\n" + `{"account":"a","data":1}` + "\r\n" + eventJSON("a", "t", `"`+strings.Repeat("x", 6<<20)+`"`)
	for i := range 2400 {
		input += "\r\n" + eventJSON(fmt.Sprint("a", min(i%9, 2)), "t", fmt.Sprintf(`[ %d, "<" ]`, i))
	}
	for range 2 {
		exitsWith(t, 5, fed(n.cli("publish", "--idempotency-key", "import"), input), "line 2: ", "line 3: type: is required", "line 4: ", "Published 2,400 events", "3 rows")
	}
	events, last := list[json.RawMessage](n.client, "/v1/events?order=asc&limit=1000"), map[string]int{}
	for _, text := range events {
		var e envelope
		var i int
		check(t, json.Unmarshal(text, &e))
		if _, err := fmt.Sscanf(string(e.Data), `[ %d, "<" ]`, &i); err != nil || i < last[e.Account] {
			t.Fatalf("%s came after %d", text, last[e.Account])
		}
		last[e.Account] = i
	}
	if len(events) != 2400 {
		t.Errorf("%d events are stored", len(events))
	}
	exitsWith(t, 3, fed(n.cli("publish", "--idempotency-key", "import", "--json"), "\n\n\n\n"+eventJSON("a0", "t", "0")), `"line":5`, "idempotency_conflict")
}

func TestPublishAndFollowKeepUpWithASlowPipe(t *testing.T) {
	n := onSQLite(t).start()
	follower, cmd := launch(t, n.cli("events", "follow", "--account", "a", "--json")), n.cli("publish")
	follower.says("Waiting")
	pipe, err := cmd.StdinPipe()
	check(t, err)
	publisher := launch(t, cmd)
	for _, data := range []string{`"first"`, `"second"`} {
		_, err := io.WriteString(pipe, eventJSON("a", "t", data)+"\n")
		check(t, err)
		follower.says(data)
	}
	publisher.signal(os.Interrupt)
	if follower.signal(os.Interrupt); follower.exitCode() != 0 || publisher.exitCode() != 130 || !strings.Contains(publisher.output(), "--idempotency-key") {
		t.Errorf("exit codes %d and %d", follower.exitCode(), publisher.exitCode())
	}
}

func TestCommandsMendAnEndpoint(t *testing.T) {
	n := onSQLite(t).start()
	to := newReceiver(t, func(w http.ResponseWriter, _ hook) { http.Error(w, "\x1b[2Jbroken", http.StatusInternalServerError) })
	var ep api.Endpoint
	check(t, json.Unmarshal([]byte(exitsWith(t, 0, n.cli("endpoints", "create", to.url, "--account", "a", "--status", "paused", "--rate-limit", "90", "--set", "external_id=7", "--json"))), &ep))
	to.trust(ep.Secret)
	exitsWith(t, 0, n.cli("endpoints"), ep.ID, "paused")
	id := regexp.MustCompile(`evt_\w+`).FindString(exitsWith(t, 0, n.cli("publish", "a", "order.paid", "{ \"a\": \"\u009b2J\" }"), "1 endpoint"))
	shown := exitsWith(t, 0, n.cli("events", "get", id), ep.ID, "pending") + exitsWith(t, 0, n.cli("events", "--since", "1h"), id) +
		exitsWith(t, 0, n.cli("events", "--json"), id) + exitsWith(t, 1, n.cli("endpoints", "test", ep.ID), "500", "broken")
	if strings.ContainsAny(shown, "\x1b\u009b") {
		t.Errorf("control characters were printed: %q", shown)
	}
	exitsWith(t, 0, n.cli("events", "get", id, "--raw"), "{ \"a\": \"\u009b2J\" }")

	exitsWith(t, 2, n.cli("cancel"), "--all")
	exitsWith(t, 2, n.cli("cancel", "--type", "order.paid", "--account", ""), "--account is empty")
	exitsWith(t, 0, n.cli("cancel", "--dry-run"), "Would cancel 1 delivery")
	exitsWith(t, 0, n.cli("cancel", "--account", "a"), "Cancelled 1 delivery")
	to.play(nil)
	if out := exitsWith(t, 0, n.cli("endpoints", "update", ep.ID, "--status", "enabled", "--reset", "rate_limit"), "enabled", "external_id"); strings.Contains(out, "rate_limit") {
		t.Error("the rate limit was not reset")
	}
	exitsWith(t, 0, n.cli("replay", "--endpoint", ep.ID, "--which", "all"), "Queued 1 delivery")
	n.awaitDeliveries("state=succeeded&event="+id, 1)
	exitsWith(t, 0, n.cli("endpoints", "health", ep.ID), "score")
	exitsWith(t, 0, n.cli("endpoints", "rotate-secret", ep.ID), "whsec_")
	exitsWith(t, 2, n.cli("endpoints", "update", ep.ID, "--set", "colour=red"), "colour")
	exitsWith(t, 0, n.cli("endpoints", "delete", ep.ID, "--dry-run"), "Would delete")
	exitsWith(t, 0, n.cli("endpoints", "delete", ep.ID), "Deleted")
	exitsWith(t, 3, n.cli("endpoints", "get", ep.ID), "not_found")
}

func TestStatusFindsALocalKeyAndTellsOfTrouble(t *testing.T) {
	in := onSQLite(t)
	n := in.start(func(c *server.Config) { c.APIKey = "" })
	exitsWith(t, 0, command(t, "status", "--url", n.url, "--data", in.Data), "Sending is on", "256")
	// This is the same server, by an address that is not a loopback one.
	exitsWith(t, 2, command(t, "status", "--url", strings.Replace(n.url, "127.0.0.1", "0.0.0.0", 1), "--data", in.Data), "only to this machine")
	silent := newGateway(t, nil, func(http.ResponseWriter, visit) { panic(http.ErrAbortHandler) })
	exitsWith(t, 4, command(t, "status", "--url", silent.URL, "--data", in.Data), "cannot reach")
	exitsWith(t, 2, command(t, "status", "--colour"), "--colour")

	completing := command(t)
	completing.Env = append(completing.Env, "COMP_LINE=doorbell endpoints ro")
	exitsWith(t, 0, completing, "rotate-secret")
}

func TestStatusFailsWhenShardsHaveNoNode(t *testing.T) {
	in := onPostgres(t)
	in.start().stop()
	exitsWith(t, 1, in.commandOn("status"), "256 of 256 shards have no node")
}

func TestStatusFailsWhenASourceDoes(t *testing.T) {
	in, s := onSQLite(t), newShop(t, "poll")
	n := in.start(s.relayed)
	exitsWith(t, 0, n.cli("status"), "SOURCE", "outbox")
	s.run("DROP TABLE doorbell_outbox")
	await(t, "the source to fail", func() bool { return get[api.Status](n.client, "/v1/status").Sources[0].Error != nil })
	exitsWith(t, 1, n.cli("status"), "the source outbox fails")
}

func TestListenResumesWithoutSkipping(t *testing.T) {
	n, to, state := onSQLite(t).start(), newReceiver(t, nil), t.TempDir()
	listen := func() *process {
		p := launch(t, n.cli("listen", "--account", "a", "--forward-to", strings.TrimPrefix(to.url, "http://")+"/hook", "--state", state))
		p.says("whsec_")
		return p
	}
	n.publish("a", "t", `"before"`)
	first := listen()
	to.trust(regexp.MustCompile(`whsec_\S+`).FindString(first.output()))
	const data = "{ \"a\":\r\n1.0 }"
	ids := []string{n.publish("a", "t", data).ID}
	first.says(ids[0] + "  t  200")

	n.config.Listen = strings.TrimPrefix(n.url, "http://")
	n.restart()
	to.play(func(http.ResponseWriter, hook) { panic(http.ErrAbortHandler) })
	ids = append(ids, n.publish("a", "t", "1").ID)
	first.says("trying again until it answers")
	first.signal(os.Kill)
	first.exitCode()
	ids = append(ids, n.publish("a", "t", "2").ID)
	to.play(nil)
	listen().says(ids[2] + "  t  200")

	var got []string
	for _, h := range to.got() {
		if h.try == 1 {
			got = append(got, h.id)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(ids) || string(to.got()[0].Data) != data || to.got()[1].id == to.got()[0].id {
		t.Errorf("got %v, first with %q; want %v", got, to.got()[0].Data, ids)
	}
}

func TestVerifySaysWhy(t *testing.T) {
	t.Parallel()
	const body = `{"id":"evt_1","data":{"a":"<"}}`
	text, now, private := signature.NewSecret(), time.Now(), signature.NewPrivateKey()
	secret, err := signature.ParseSecret(text)
	check(t, err)
	undecoded, err := signature.ParseSecret("whsec_" + base64.StdEncoding.EncodeToString([]byte(text)))
	check(t, err)
	good, old := secret.Sign("evt_1", now, []byte(body)), now.Add(-time.Hour)
	for _, c := range []struct {
		want, body, secret, signature string
		at                            time.Time
	}{
		{`"valid":true`, body, text, "v1,AAAA " + good, now},
		{`"valid":true`, body, private.Public().String(), private.Sign("evt_1", now, []byte(body)), now},
		{"trailing newline", body + "\n", text, good, now},
		{"written again", `{"id": "evt_1", "data": {"a": "\u003c"}}`, text, good, now},
		{"wrong_secret", body, signature.NewSecret(), good, now},
		{"secret_not_decoded", body, text, undecoded.Sign("evt_1", now, []byte(body)), now},
		{"--ignore-time", body, text, secret.Sign("evt_1", old, []byte(body)), old},
		{"malformed_header", body, text, good[3:], now},
		{"wrong_kind_of_key", body, private.Public().String(), good, now},
	} {
		headers, code := filepath.Join(t.TempDir(), "headers"), 1
		check(t, os.WriteFile(headers, []byte("Webhook-Id: evt_1\r\nwebhook-timestamp: "+strconv.FormatInt(c.at.Unix(), 10)+"\r\nwebhook-signature: "+c.signature), 0o600))
		if strings.Contains(c.want, "true") {
			code = 0
		}
		exitsWith(t, code, fed(command(t, "verify", "--secret", c.secret, "--headers", headers, "--json"), c.body), c.want)
	}
}
