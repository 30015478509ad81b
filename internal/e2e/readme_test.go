package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/doorbellhq/doorbell/internal/pgtest"
)

// TestTheReadmesCommandsWork runs them all in an empty directory, on ports of its own. `make install-test` covers the installing.
func TestTheReadmesCommandsWork(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	check(t, err)
	to, address, place := newReceiver(t, nil), fmt.Sprint("127.0.0.1:", pgtest.FreePort(t)), command(t)
	bin := t.TempDir()
	check(t, os.Symlink(place.Path, filepath.Join(bin, "doorbell")))
	local := strings.NewReplacer("go install ./cmd/doorbell\n", "", "localhost:8470", address, "http://localhost:3000", to.url,
		"doorbell demo", "exec doorbell demo --listen "+address, "doorbell serve", "exec doorbell serve --listen "+address)
	var blocks []*exec.Cmd
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(readme, -1) {
		shell := interpreter(t, "sh", "-ec", local.Replace(string(block[1])))
		shell.Dir, shell.Env = place.Dir, append(place.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "DOORBELL_URL=http://"+address)
		blocks = append(blocks, shell)
	}
	if len(blocks) != 3 {
		t.Fatalf("the README has %d blocks of commands; want the demo, the server and the calls", len(blocks))
	}

	demo := launch(t, blocks[0])
	await(t, "the demo", func() bool { return strings.Contains(demo.output(), "Ctrl-C") })
	demo.url = "http://" + address
	demo.visitor().open(regexp.MustCompile(`http\S+/portal/enter\S+`).FindString(demo.output()), 303)
	if demo.signal(os.Interrupt); demo.exitCode() != 0 {
		t.Error("the demo failed")
	}

	launch(t, blocks[1]).listening()
	calls := launch(t, blocks[2])
	code, secret := calls.exitCode(), regexp.MustCompile(`whsec_[^"\s]+`).FindString(calls.output())
	if code != 0 || secret == "" || strings.Contains(calls.output(), "about:blank") {
		t.Fatal("the calls failed")
	}
	to.trust(secret)
	to.await(1)
}
