//go:build install

package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// inShell runs a script in a directory, with CHECKOUT set and cgo off.
func inShell(t *testing.T, dir, script string) string {
	t.Helper()
	checkout, err := filepath.Abs("../..")
	check(t, err)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CHECKOUT="+checkout, "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// wantWorking runs a binary in an empty directory, with no settings but its address.
func wantWorking(t *testing.T, binary string) {
	cmd := exec.Command(binary, "serve", "--dev", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	p := launch(t, cmd).listening()
	key, err := os.ReadFile(filepath.Join(cmd.Dir, "doorbell-data", "api-key"))
	check(t, err)
	c, r := p.withKey(strings.TrimSpace(string(key))), newReceiver(t, nil)
	c.subscribe("a", r, nil)
	c.publish("a", "order.paid", "1")
	r.await(1)
	c.enterPortal("a", "account").open("/portal/events", 200).says("order.paid")
	if styles := c.call("GET", "/assets/base.css", nil); styles.status != 200 || len(styles.body) == 0 {
		t.Error(styles)
	}
}

func TestInstallFromThePackage(t *testing.T) {
	dir := t.TempDir()
	inShell(t, dir, `"$CHECKOUT/deploy/dist" dist linux/`+runtime.GOARCH+`
		cd dist; sha256sum --check SHA256SUMS; dpkg-deb --extract doorbell_*.deb ../root
		test -f ../root/usr/lib/systemd/system/doorbell.service`)
	binary := filepath.Join(dir, "root/usr/bin/doorbell")
	file, err := elf.Open(binary)
	check(t, err)
	defer file.Close()
	if file.Section(".interp") != nil {
		t.Error("it is not static")
	}
	wantWorking(t, binary)
}

func TestInstallFromAClone(t *testing.T) {
	dir := t.TempDir()
	inShell(t, dir, `git clone --quiet "file://$CHECKOUT" clone; cd clone; GOBIN="$PWD/../bin" go install -trimpath ./cmd/doorbell; cd ..; rm -rf clone`)
	wantWorking(t, filepath.Join(dir, "bin/doorbell"))
}

func TestInstallThePublicPackagesWithoutTheServersDependencies(t *testing.T) {
	const module = "github.com/doorbellhq/doorbell"
	dir, source, want := t.TempDir(), "package main\n", "other\n"
	for _, name := range []string{"client", "outbox", "receiver", "signature"} {
		source, want = source+fmt.Sprintf("import _ %q\n", module+"/"+name), want+module+"/"+name+"\n"
	}
	want = strings.Replace(want, "/client\n", "/client\n"+module+"/internal/rawjson\n", 1)
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source+"func main() {}\n"), 0o600))
	got := inShell(t, dir, `go mod init other 2>/dev/null; go mod edit -require `+module+`@v0.0.0 -replace "`+module+`=$CHECKOUT"
		export GOPROXY=off GOFLAGS=-mod=mod; go build . 2>&1 | grep -v '^go: ' || test -x other
		go list -deps -f '{{if not .Standard}}{{.ImportPath}}{{end}}' . | LC_ALL=C sort -k 1.1,1.1r -k 1`)
	if got != want {
		t.Errorf("it compiles:\n%s", got)
	}
}
