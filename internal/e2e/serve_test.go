package e2e

import (
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// refusesToStart requires a failure whose message holds a phrase, and returns that message.
func refusesToStart(t *testing.T, cmd *exec.Cmd, phrase string) string {
	t.Helper()
	p := launch(t, cmd)
	await(t, "the start to fail", func() bool { return p.hasEnded() || banner.MatchString(p.output()) })
	if !p.hasEnded() || p.exitCode() <= 0 || !strings.Contains(p.output(), phrase) || strings.Contains(p.output(), "goroutine") {
		t.Errorf("%q: want a failure that says %q, got: %s", cmd.Args[1:], phrase, p.output())
	}
	return p.output()
}

// bareServe has no settings but a free port.
func bareServe(t *testing.T, variables ...string) *exec.Cmd {
	cmd := command(t, "serve", "--listen", "127.0.0.1:0")
	cmd.Env = append(cmd.Env, variables...)
	return cmd
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "setting")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// runPrintedCommand pastes the server's curl command into another shell.
func runPrintedCommand(p *process) api.Receipt {
	p.t.Helper()
	interpreter(p.t, "curl")
	await(p.t, "the command", func() bool { return strings.Contains(p.output(), "}'\n") })
	_, printed, _ := strings.Cut(p.output(), "  curl ")
	printed, _, _ = strings.Cut(printed, "\n\n")
	shell := exec.Command("sh", "-c", "curl "+printed)
	shell.Dir, shell.Env = p.t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
	reply, err := shell.Output()
	var receipt api.Receipt
	if err != nil || json.Unmarshal(reply, &receipt) != nil || receipt.ID == "" {
		p.t.Fatalf("curl %s: %s (%v)", printed, reply, err)
	}
	return receipt
}

func TestTheFirstRunNeedsNoSettings(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), `Ann's "files" 100% #1?`)
	check(t, os.Mkdir(home, 0o755))
	start := func() *process {
		cmd := bareServe(t)
		cmd.Dir = home
		return launch(t, cmd).listening()
	}
	p, data := start(), filepath.Join(home, "doorbell-data")
	event := runPrintedCommand(p)

	check(t, filepath.Walk(data, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	key, err := os.ReadFile(filepath.Join(data, "api-key"))
	check(t, err)
	p.signal(os.Interrupt)
	if p.exitCode() != 0 || strings.Contains(p.output(), strings.TrimSpace(string(key))) {
		t.Errorf("exit code %d, or the key was printed", p.exitCode())
	}

	c := start().withKey(strings.TrimSpace(string(key)))
	get[api.Event](c, "/v1/events/"+event.ID)
	c.call("POST", "/v1/webhook_endpoints", object{"account": "a", "url": newReceiver(t, nil).url}).refused(422, webhook.CodeURLRefused, "url")
	if meta := c.call("GET", "/v1/meta", nil); !strings.Contains(string(meta.body), `["5s","5m","30m","2h","5h","10h","14h","20h","24h"],"timeout":"15s"`) {
		t.Error(meta)
	}
}

func TestASecondProcessOnSQLiteIsRefused(t *testing.T) {
	in := onSQLite(t)
	n := in.start()
	refusesToStart(t, in.serveCommand(), "another doorbell is using")
	n.publish("a", "t", "1")
}

func TestTheEncryptionKeyMustBeTheRightOne(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		r, n := newReceiver(t, nil), in.start()
		n.subscribe("a", r, nil)
		n.stop()
		for key, phrase := range map[string]string{
			base64.StdEncoding.EncodeToString(make([]byte, 32)): "not the one that this database was written with",
			base64.StdEncoding.EncodeToString(make([]byte, 16)): "base64 of 32 bytes",
			"": "--encryption-key",
		} {
			in.EncryptionKey = key
			refusesToStart(t, in.serveCommand(), phrase)
		}
		n.restart()
		n.publish("a", "t", "1")
		r.await(1)
	})
}

func TestANewAPIKeyReplacesTheOld(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		n := in.start()
		n.config.APIKey = adminKey + "-2"
		n.restart()
		n.call("GET", "/v1/events", nil).refused(401, webhook.CodeUnauthorized, "")
		n.withKey(n.config.APIKey).publish("a", "t", "1")
	})
}

func TestSettingsComeFromVariablesAndFiles(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "elsewhere")
	cmd := bareServe(t,
		"DOORBELL_DATA="+data, "DOORBELL_ALLOW_CIDR=127.0.0.0/8, ::1", "DOORBELL_ALLOW_HTTP=true", "DOORBELL_RETRY_SCHEDULE=1s, 1d", "DOORBELL_TIMEOUT=3s",
		"DOORBELL_API_KEY_FILE="+fileWith(t, "\ufeff"+adminKey+"\r\n"), "DOORBELL_ENCRYPTION_KEY_FILE="+fileWith(t, encryptionKey+"\n"))
	cmd.Args = append(cmd.Args, "--timeout", "7s")
	p, r := launch(t, cmd).listening(), newReceiver(t, nil)
	if meta := p.call("GET", "/v1/meta", nil); !strings.Contains(string(meta.body), `["1s","24h"],"timeout":"7s"`) {
		t.Error(meta)
	}
	if keys, _ := filepath.Glob(filepath.Join(data, "*-key")); len(keys) > 0 {
		t.Errorf("keys were generated though given: %v", keys)
	}
	p.subscribe("acct_1", r, nil)
	if event := runPrintedCommand(p); r.await(1)[0].id != event.ID {
		t.Error("another event arrived")
	}
}

// Compose files and charts pass on variables that nobody has given a value.
func TestAnEmptyVariableIsUnset(t *testing.T) {
	t.Parallel()
	cmd := bareServe(t, "DOORBELL_API_KEY_FILE="+fileWith(t, adminKey))
	for _, name := range []string{"DATA", "DATABASE", "API_KEY", "ENCRYPTION_KEY_FILE", "DEV", "ALLOW_CIDR", "RETRY_SCHEDULE", "TIMEOUT", "MAX_ENDPOINTS"} {
		cmd.Env = append(cmd.Env, "DOORBELL_"+name+"=")
	}
	p := launch(t, cmd).listening()
	p.publish("a", "t", "1")
	if meta := get[api.Meta](p.client, "/v1/meta"); len(meta.RetrySchedule) != 9 || meta.Timeout.String() != "15s" {
		t.Errorf("meta: %+v", meta)
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	t.Parallel()
	busy := strings.TrimPrefix(newReceiver(t, nil).url, "http://")
	for _, c := range []struct{ variables, phrase string }{
		{"API_KEY=hunter2", "needs 32"},
		{"API_KEY=hunter2 API_KEY_FILE=" + fileWith(t, adminKey), "both"},
		{"API_KEY_FILE=hunter2", "DOORBELL_API_KEY_FILE"},
		{"DATABASE_FILE=" + fileWith(t, "\n"), "DOORBELL_DATABASE_FILE"},
		{"DATABASE=mysql://ann:hunter2@" + busy, "postgres://"},
		{"DATABASE=postgres://ann:hunter2@127.0.0.1:port ENCRYPTION_KEY=" + encryptionKey, "not a valid PostgreSQL URL"},
		{"DATA=" + fileWith(t, ""), "--data"},
		{"ALLOW_CIDR=10.0.0/8", "--allow-cidr"},
		{"RETRY_SCHEDULE=5s,soon", "--retry-schedule"},
		{"TIMEOUT=15", "--timeout"},
		{"CA_FILE=" + fileWith(t, "text"), "--ca-file"},
		{`ENDPOINT_DEFAULTS={"timeuot":"1s"}`, "timeuot"},
	} {
		cmd := bareServe(t)
		for variable := range strings.FieldsSeq(c.variables) {
			cmd.Env = append(cmd.Env, "DOORBELL_"+variable)
		}
		if said := refusesToStart(t, cmd, c.phrase); strings.Contains(said, "hunter2") {
			t.Errorf("a secret was printed: %s", said)
		}
	}
	refusesToStart(t, command(t, "serve", "--listen", busy), "--listen")
}

func TestSecretsAreInNoLogAndNotStoredInTheClear(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		const marker, canary = "marker4711", "stored.in.the.clear"
		rejecting := newReceiver(t, answer(http.StatusInternalServerError))
		// It says the request's target back where net/http would log it.
		garbling := newReceiver(t, func(w http.ResponseWriter, h hook) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = conn.Write([]byte(h.target + "\r\n\r\n"))
				conn.Close()
			}
		})
		p := in.spawn("--retry-schedule", "10ms")
		secrets := []string{marker, adminKey, encryptionKey, base64.StdEncoding.EncodeToString([]byte("ann:" + marker))}
		for _, r := range []*receiver{rejecting, garbling} {
			endpoint := p.subscribe("a", r, object{"url": strings.Replace(r.url, "//", "//ann:"+marker+"@", 1) + "/" + marker + "?token=" + marker})
			text := strings.TrimPrefix(endpoint.Secret, "whsec_")
			key, err := base64.StdEncoding.DecodeString(text)
			check(t, err)
			secrets = append(secrets, text, string(key))
		}
		p.publish("a", canary, "1")
		var errorTexts string
		for _, d := range p.awaitDeliveries("state=failed", 2) {
			if d.LastError != nil {
				errorTexts += *d.LastError
			}
			p.changeEndpoint(d.Endpoint, object{"status": "disabled"})
		}
		for _, url := range []string{"http://ann:" + marker + "@localhost:port/" + marker, "https://ann:" + marker + "@10.1.2.3/" + marker} {
			errorTexts += as[api.Problem](p.call("POST", "/v1/webhook_endpoints", object{"account": "none", "url": url}), 422).Detail
		}
		p.signal(syscall.SIGTERM)
		p.exitCode()

		stored := everythingStored(in)
		if !strings.Contains(stored, canary) {
			t.Fatal("the search does not see what is stored")
		}
		for place, text := range map[string]string{"the log": p.output(), "an error": errorTexts, "the database": stored} {
			for _, secret := range secrets {
				if strings.Contains(text, secret) {
					t.Errorf("%q is in %s", secret, place)
				}
			}
		}
	})
}

// everythingStored returns the bytes of the data directory, or every cell of PostgreSQL's tables.
func everythingStored(in *installation) string {
	t := in.t
	var all strings.Builder
	if in.Database == "" {
		files, err := os.ReadDir(in.Data)
		check(t, err)
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(in.Data, file.Name()))
			check(t, err)
			all.Write(content)
		}
		return all.String()
	}
	db := in.db()
	var query string
	check(t, db.QueryRow(`SELECT string_agg(format('SELECT record_send(t) AS row FROM %I t', tablename), ' UNION ALL ') FROM pg_tables WHERE schemaname = current_schema()`).Scan(&query))
	var rows []byte
	check(t, db.QueryRow(`SELECT string_agg(row, '') FROM (`+query+`) rows`).Scan(&rows))
	return string(rows)
}

func TestBenchLosesNothingOnTheRealServer(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		for _, scenario := range []struct{ name, flags, figure string }{
			{"mix", "--verify --duration 1s --rate 40 --size 200B-100KB --error-rate 0.2 --serve-flag=--retry-schedule=50ms", "p99_ms"},
			{"features", "--duration 300ms --producers 2 --scale 0.005", "events_per_second"},
			{"lists", "--verify --duration 1ms --scale 0.0002 --rate 20", "slowest_list_ms"},
			{"streams", "--verify --duration 300ms --scale 0.005", "p99_ms"},
		} {
			if scenario.name == "features" && in.Database != "" {
				continue // nine more servers, for features that the store has no part in
			}
			args := []string{"bench", "--json", "--scenario", scenario.name, "--warmup", "0s", "--accounts", "4", "--database", in.Database}
			p := launch(t, command(t, append(args, strings.Fields(scenario.flags)...)...))
			if p.exitCode() != 0 {
				t.Fatalf("%s failed", scenario.name)
			}
			var report struct {
				Results []struct {
					Name    string
					Figures map[string]float64
				}
			}
			check(t, json.Unmarshal([]byte(p.output()[max(0, strings.Index(p.output(), "{")):]), &report))
			if len(report.Results) == 0 {
				t.Errorf("%s has no results", scenario.name)
			}
			for _, result := range report.Results {
				f := result.Figures
				if _, measured := f[scenario.figure]; !measured || f["deliveries"] == 0 || f["lost"]+f["repeated"]+f["invalid"]+f["refused"] != 0 {
					t.Errorf("%s, %s: %v", scenario.name, result.Name, f)
				}
			}
		}
	})
}
