package deploy_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const adminKey = "an-admin-key-of-32-characters-or-more"

// scrapeTroubledServer gives a server a source and a failing endpoint, without which some series are absent.
func scrapeTroubledServer(t *testing.T, doorbell string) string {
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(down.Close)
	server := exec.CommandContext(t.Context(), doorbell, "serve", "--dev", "--listen=127.0.0.1:0", "--data", t.TempDir(),
		"--api-key", adminKey, "--kafka", "kafka://"+down.Listener.Addr().String())
	server.Stderr = os.Stderr
	output, err := server.StdoutPipe()
	check(t, err)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has ended it
	greeting, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	url := find(t, `(http://\S+)`, greeting)[0]

	call(t, http.MethodPost, url+"/v1/webhook_endpoints", `{"account": "acct_1", "url": "`+down.URL+`"}`)
	call(t, http.MethodPost, url+"/v1/events", `{"account": "acct_1", "type": "order.paid", "data": {}}`)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		scraped := call(t, http.MethodGet, url+"/metrics", "")
		if strings.Contains(scraped, "doorbell_endpoint_failing_seconds") {
			return scraped
		}
		if time.Now().After(deadline) {
			t.Fatalf("the failing endpoint is not in the metrics:\n%s", scraped)
		}
	}
}

func call(t *testing.T, method, url, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+adminKey)
	reply, err := http.DefaultClient.Do(request)
	check(t, err)
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	check(t, err)
	if reply.StatusCode >= 300 {
		t.Fatalf("%s %s: %s %s", method, url, reply.Status, text)
	}
	return string(text)
}
