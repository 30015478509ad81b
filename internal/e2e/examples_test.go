package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/signature"
)

// interpreter prepares a script in an empty directory. Without the program, it skips the test, or fails it in CI.
func interpreter(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(program, args...)
	if cmd.Err != nil && os.Getenv("CI") != "true" {
		t.Skipf("skipped %s, which needs %s", t.Name(), program)
	}
	check(t, cmd.Err)
	cmd.Dir = t.TempDir()
	return cmd
}

func TestTheExampleReceiversVerifyAndDropDuplicates(t *testing.T) {
	t.Parallel()
	for program, file := range map[string]string{"node": "node/receiver.mjs", "python3": "python/receiver.py"} {
		t.Run(program, func(t *testing.T) {
			path, err := filepath.Abs("../../examples/" + file)
			check(t, err)
			n, port := onSQLite(t).start(), pgtest.FreePort(t)
			endpoint := n.createEndpoint(object{"account": "a", "url": fmt.Sprint("http://127.0.0.1:", port)})
			cmd := interpreter(t, program, path)
			cmd.Env = append(os.Environ(), fmt.Sprint("PORT=", port), "WEBHOOK_SECRET="+signature.NewSecret()+" "+endpoint.Secret)
			p := launch(t, cmd).listening()

			first := n.publish("a", "t", `{"s": "é😀",  "n": 1.10}`)
			p.awaitOutput("handled "+first.ID, 1)
			as[api.Resent](n.call("POST", "/v1/events/"+first.ID+"/resend", nil), http.StatusAccepted)
			for _, attempt := range n.awaitAttempts("event="+first.ID, 2) {
				if attempt.Status == nil || *attempt.Status != http.StatusNoContent {
					t.Errorf("%+v", attempt)
				}
			}

			secret, err := signature.ParseSecret(endpoint.Secret)
			check(t, err)
			const body = `{"id":"evt_0","type":"t"}`
			now, old := time.Now(), time.Now().Add(-6*time.Minute)
			for name, c := range map[string]struct {
				at        time.Time
				signature string
			}{
				"other body": {now, secret.Sign("evt_0", now, []byte(body+" "))},
				"other id":   {now, secret.Sign("evt_1", now, []byte(body))},
				"stale":      {old, secret.Sign("evt_0", old, []byte(body))},
				"unsigned":   {now, ""},
			} {
				r := p.call("POST", "/", body, "webhook-id", "evt_0", "webhook-timestamp", fmt.Sprint(c.at.Unix()), "webhook-signature", c.signature)
				if r.status != http.StatusUnauthorized {
					t.Errorf("%s: %v", name, r)
				}
			}
			p.awaitOutput("handled "+n.publish("a", "t", largestData).ID, 1)
			if handled := strings.Count(p.output(), "handled"); handled != 2 {
				t.Errorf("%d events were handled, want 2", handled)
			}
		})
	}
}

// snippetCallers print a snippet's verdict on the key, id, timestamp, signature and body in their arguments.
var snippetCallers = map[string]string{
	"js": `const [key, id, at, sig, body] = process.argv.slice(2);
console.log(verify(key, {"webhook-id": id, "webhook-timestamp": at, "webhook-signature": sig}, Buffer.from(body)));`,
	"py": `import sys
key, id, at, sig, body = sys.argv[1:]
print(str(verify(key, {"webhook-id": id, "webhook-timestamp": at, "webhook-signature": sig}, body.encode())).lower())`,
	"go": `func main() {
	a := os.Args
	println(verify(a[1], http.Header{"Webhook-Id": {a[2]}, "Webhook-Timestamp": {a[3]}, "Webhook-Signature": {a[4]}}, []byte(a[5])))
}`,
}

// ed25519.py is not among them, since it needs a package beyond Python's own.
func TestThePortalsSnippetsVerifyRealDeliveries(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"standard.js", "standard.py", "standard.go", "ed25519.js", "ed25519.go"} {
		t.Run(name, func(t *testing.T) {
			n, hooks := onSQLite(t).start(), make(chan hook, 10)
			web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				hooks <- hook{header: r.Header, body: body}
			}))
			defer web.Close()
			scheme, language, _ := strings.Cut(name, ".")
			endpoint := n.createEndpoint(object{"account": "a", "url": web.URL, "signature": scheme})
			key := endpoint.Secret
			if scheme == "ed25519" {
				key = endpoint.PublicKey
			}
			n.publish("a", "t", `{"s": "é"}`)
			n.awaitDeliveries("state=succeeded", 1)
			h := <-hooks

			snippet, err := os.ReadFile("../portal/snippets/" + name + ".txt")
			check(t, err)
			code, file := string(snippet)+"\n"+snippetCallers[language], filepath.Join(t.TempDir(), "snippet."+strings.Replace(language, "js", "mjs", 1))
			if language == "go" {
				code = "package main\nimport \"os\"\n" + code
			}
			check(t, os.WriteFile(file, []byte(code), 0o600))
			run := map[string][]string{"js": {"node", file}, "py": {"python3", file}}[language]
			if language == "go" {
				run = []string{build(t, file)}
			}
			for body, want := range map[string]string{string(h.body): "true\n", string(h.body) + " ": "false\n"} {
				args := append(run[1:], key, h.header.Get("webhook-id"), h.header.Get("webhook-timestamp"), h.header.Get("webhook-signature"), body)
				if got, err := interpreter(t, run[0], args...).CombinedOutput(); err != nil || string(got) != want {
					t.Errorf("got %s, %v; want %s", got, err, want)
				}
			}
		})
	}
}
