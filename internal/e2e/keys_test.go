package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestKeysAreListedAndRevokedAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		key := n.makeKey("account", "a")
		n.makeKey("account_read", "b")
		listed := list[api.Key](n.client, "/v1/api_keys?account=a")
		if len(listed) != 1 || listed[0].ID != key.ID || listed[0].Key != "" || !strings.HasSuffix(key.Key, listed[0].Hint) {
			t.Errorf("listed: %+v", listed)
		}
		get[object](n.withKey(key.Key), "/v1/events")
		as[api.Key](n.call("DELETE", "/v1/api_keys/"+key.ID, nil), 200)
		n.withKey(key.Key).call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
		n.call("DELETE", "/v1/api_keys/"+key.ID, nil).refused(404, webhook.CodeNotFound, "")

		n.call("POST", "/v1/api_keys", object{"role": "account"}).refused(422, webhook.CodeMissing, "account")
		n.call("POST", "/v1/api_keys", object{"role": "root"}).refused(422, webhook.CodeInvalid, "role")
		n.call("POST", "/v1/api_keys", object{"role": "publish", "account": "a"}).refused(422, webhook.CodeInvalid, "account")
		n.call("POST", "/v1/api_keys", object{"role": "account", "account": webhook.OperatorAccount}).refused(422, webhook.CodeInvalid, "account")

		left := list[api.Key](n.client, "/v1/api_keys?order=asc")
		if len(left) != 2 {
			t.Fatalf("left: %+v", left)
		}
		as[api.Key](n.call("DELETE", "/v1/api_keys/"+left[0].ID, nil), 200)
		n.restart() // with the same --api-key, which stays revoked
		n.call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
	})
}

// keys runs "doorbell keys" on the installation, and returns what it prints.
func (in *installation) keys(args ...string) (keys []api.Key) {
	in.t.Helper()
	cmd := command(in.t, append([]string{"keys", "--json", "--data", in.Data}, args...)...)
	cmd.Env = append(cmd.Env, "DOORBELL_ENCRYPTION_KEY="+in.EncryptionKey, "DOORBELL_DATABASE="+in.Database)
	p := launch(in.t, cmd)
	if p.exitCode() != 0 {
		in.t.Fatalf("keys %q failed", args)
	}
	for line := range strings.Lines(p.output()) {
		var key api.Key
		check(in.t, json.Unmarshal([]byte(line), &key))
		keys = append(keys, key)
	}
	return keys
}

func TestTheKeysCommandWorksBesideAServer(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		rescuer := n.withKey(in.keys("create")[0].Key)
		listed := in.keys("list")
		if len(listed) != 2 {
			t.Fatalf("listed: %+v", listed)
		}
		get[object](n.client, "/v1/accounts")
		in.keys("revoke", listed[1].ID)
		revoked := time.Now()
		await(t, "the key to be refused", func() bool {
			late := time.Since(revoked) > time.Second
			status := n.call("GET", "/v1/accounts", nil).status
			if late && status != 401 {
				t.Fatal("the key works a second after it was revoked")
			}
			return status == 401
		})
		if log := list[api.AuditEntry](rescuer, "/v1/audit_log?"); len(log) != 2 || log[0].Action != "key.revoked" || log[0].Actor != "command line" {
			t.Errorf("the audit log: %+v", log)
		}
	})
}

func TestACustomersDescriptionCannotReorderTheListOfKeys(t *testing.T) {
	in := onSQLite(t)
	as[api.Key](in.start().call("POST", "/v1/api_keys", object{"role": "account", "account": "a", "description": "left\u202eright"}), 201)
	succeeds(t, in.commandOn("keys"), `left\u202eright`)
	succeeds(t, in.commandOn("keys", "--json"), `left\u202eright`)
}

func TestCustomersAreRateLimited(t *testing.T) {
	n, to := onSQLite(t).start(), newGateway(t, nil, nil)
	as[api.Account](n.call("PUT", "/v1/accounts/slow", object{"limits": object{"calls": 1}}), 200)
	untilRefused := func(c *client, method, path string) {
		t.Helper()
		for range 200 {
			if reply := c.call(method, path, nil); reply.status >= 300 {
				if reply.refused(429, webhook.CodeRateLimited, ""); reply.header.Get("Retry-After") != "1" {
					t.Errorf("Retry-After: %q", reply.header.Get("Retry-After"))
				}
				return
			}
		}
		t.Errorf("%s has no limit", path)
	}
	slow, other := n.withKey(n.makeKey("account", "slow").Key), n.withKey(n.makeKey("account", "a").Key)
	untilRefused(slow, "GET", "/v1/events")
	get[object](other, "/v1/events")
	get[object](n.client, "/v1/events?account=slow")
	await(t, "the limit to pass", func() bool { return slow.call("GET", "/v1/events", nil).status == 200 })

	endpoint := to.endpoint(n.client, nil)
	untilRefused(other, "POST", "/v1/events/"+n.publish("a", "t", "1").ID+"/resend")
	untilRefused(other, "POST", "/v1/webhook_endpoints/"+endpoint.ID+"/test")
	get[object](other, "/v1/events")
	to.sample(n.client, endpoint.ID)
}

func TestTheAuditLogSaysWhoChangedWhat(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n, to := in.start(), newGateway(t, nil, nil)
		admin, key := list[api.Key](n.client, "/v1/api_keys?")[0].ID, n.makeKey("account", "a")
		c := n.withKey(key.Key)
		endpoint := to.endpoint(c, nil).ID
		path := "/v1/webhook_endpoints/" + endpoint
		c.changeEndpoint(endpoint, object{"headers": object{"X-Key": "marker"}, "description": "marker"})
		c.call("PATCH", path, object{"timeout": "1h"}).refused(422, webhook.CodeInvalid, "timeout")
		c.rotate(endpoint, nil)
		event := n.publish("a", "t", "1").ID
		as[object](c.call("POST", "/v1/events/"+event+"/resend", nil), 202)
		job := as[api.Job](c.call("POST", path+"/replay", nil), 202)
		as[object](c.call("DELETE", path, nil), 200)
		as[object](n.call("PATCH", "/v1/accounts/a", object{"tier": "low"}), 200)
		as[object](n.call("PATCH", "/v1/accounts/b", object{"tier": "low"}), 200)
		as[object](n.call("DELETE", "/v1/api_keys/"+key.ID, nil), 200)

		var got []string
		log := list[api.AuditEntry](n.client, "/v1/audit_log?account=a&order=asc&limit=4")
		for _, e := range log {
			if e.Target == nil {
				e.Target = e.Account
			}
			got = append(got, fmt.Sprint(e.Actor, " ", e.Action, " ", *e.Target))
		}
		want := []string{
			admin + " key.created " + key.ID, key.ID + " endpoint.created " + endpoint, key.ID + " endpoint.changed " + endpoint,
			key.ID + " endpoint.secret_rotated " + endpoint, key.ID + " event.resent " + event, key.ID + " deliveries.replay " + *job.ID,
			key.ID + " endpoint.deleted " + endpoint, admin + " account.changed a", admin + " key.revoked " + key.ID,
		}
		if !slices.Equal(got, want) || log[2].Detail != "description, headers" {
			t.Errorf("got %+v\nas %q\nwant %q", log, got, want)
		}
	})
}
