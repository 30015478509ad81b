package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheReadmesCallsDeliverAWebhook(t *testing.T) {
	n, to := onSQLite(t).start(), newReceiver(t, nil)
	readme, err := os.ReadFile("../../README.md")
	check(t, err)
	block := regexp.MustCompile("(?s)```sh\n(KEY=.*?)```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("the README has no block of calls")
	}
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "doorbell-data"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "doorbell-data", "api-key"), []byte(adminKey+"\n"), 0o600))

	shell := exec.CommandContext(t.Context(), "sh", "-ec", strings.NewReplacer("localhost:8470", n.url, "http://localhost:3000", to.url).Replace(string(block[1])))
	shell.Dir = dir
	out, err := shell.Output()
	check(t, err)
	secret := regexp.MustCompile(`whsec_[^"]+`).Find(out)
	if secret == nil || strings.Contains(string(out), "about:blank") {
		t.Fatalf("the calls answered %s", out)
	}
	to.trust(string(secret))
	to.await(1)
}
