package server

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/portal"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// openStream starts a whole server on pipes, and asks it for a stream.
func openStream(t *testing.T, moreHeaders string) net.Conn {
	s, budget, listener := &Server{config: testConfig(t)}, machineBudget(), make(pipes)
	s.config.APIKey, s.config.Roles = strings.Repeat("k", 32), []string{cluster.RoleAPI}
	for _, err := range []error{s.makeSender(budget), s.openStore(t.Context()), s.startWorkers(t.Context(), "node", budget, webhook.DefaultSettings())} {
		if err != nil {
			t.Fatal(err)
		}
	}
	web := newWebServer(s.handler(portal.Config{}, budget.bodies), budget.callers)
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() {
		s.hub.Close()
		web.Close()
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second) // net/http lingers after a refusal
	})
	return listener.dial("GET /v1/events/stream?account=a HTTP/1.1\r\nHost: doorbell\r\nAuthorization: Bearer " + s.config.APIKey + "\r\n" + moreHeaders + "\r\n")
}

// readFor returns how long a stream went on, up to a limit.
func readFor(conn net.Conn, limit time.Duration) time.Duration {
	start := time.Now()
	_ = conn.SetReadDeadline(start.Add(limit))
	if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
		_, _ = io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
	return time.Since(start)
}

func TestAStreamsReaderMayStallForThirtySeconds(t *testing.T) {
	const longerThanAnyCall = 3 * time.Minute
	for stall, want := range map[time.Duration]time.Duration{30*time.Second - time.Millisecond: longerThanAnyCall, 30*time.Second + time.Millisecond: 0} {
		synctest.Test(t, func(t *testing.T) {
			conn := openStream(t, "")
			time.Sleep(stall)
			if got := readFor(conn, longerThanAnyCall); got != want {
				t.Errorf("after a stall of %v it went on for %v, want %v", stall, got, want)
			}
		})
	}
}

func TestAStreamWhoseBodyNeverComesEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := readFor(openStream(t, "Content-Length: 1\r\n"), time.Hour); got > time.Minute {
			t.Errorf("it went on for %v", got)
		}
	})
}
