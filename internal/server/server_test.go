package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testConfig(t *testing.T) Config {
	return Config{
		Listen: "127.0.0.1:0", Storage: Storage{Data: t.TempDir()}, MaxEndpoints: 1,
		Timeout: webhook.Duration(time.Second), DisableAfter: webhook.Duration(webhook.Day),
	}
}

func startForTest(t *testing.T, config Config) *Server {
	s, err := Start(t.Context(), config, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestAServerWhoseSenderHasStoppedIsNotReady(t *testing.T) {
	s := startForTest(t, testConfig(t))
	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		reply, err := http.Get(s.URL + "/readyz")
		if err != nil {
			t.Fatal(err)
		}
		if reply.Body.Close(); reply.StatusCode != want {
			t.Errorf("got %d, want %d", reply.StatusCode, want)
		}
		s.dispatcher.Stop(t.Context())
	}
}

func TestAFailedStartLetsGoOfTheData(t *testing.T) {
	occupant := httptest.NewServer(nil)
	defer occupant.Close()
	config := testConfig(t)
	blocked := config
	blocked.Listen = occupant.Listener.Addr().String()
	if _, err := Start(t.Context(), blocked, "test"); err == nil {
		t.Fatal("it started on a port in use")
	}
	startForTest(t, config)
}

func TestTheBudgetLeavesDescriptorsOver(t *testing.T) {
	for _, descriptors := range []int{64, 256, 1024, 65_536, 1 << 20} {
		for _, memory := range []uint64{64 << 20, 1 << 30, 1 << 40} {
			b := budgetFor(descriptors, memory)
			if b.requests < 1 || b.requests >= b.sockets || descriptors-b.sockets < min(256, descriptors/2) || b.bytes < webhook.MaxData || uint64(b.requests*requestCost+2*b.bytes) > memory {
				t.Errorf("%d descriptors and %d MiB give %+v", descriptors, memory>>20, b)
			}
		}
	}
}
