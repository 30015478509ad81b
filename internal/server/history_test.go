package server

import (
	"context"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestALeaderWithoutTheFlagGivesWayOnlyToALongerRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st, err := store.Open(t.Context(), store.Config{Path: t.TempDir() + "/doorbell.db", EncryptionKey: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer st.Close(t.Context())
		join := func(days time.Duration) {
			joiner := &Server{store: st}
			joiner.config.Retention = new(webhook.Duration(days * webhook.Day))
			if err := joiner.recordPolicy(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		for _, c := range []struct {
			before, then time.Duration
			givesWay     bool
		}{{30, 90, true}, {30, 0, true}, {90, 90, false}, {90, 60, false}, {0, 7, false}} {
			join(c.before)
			leader, ended := &Server{store: st}, make(chan error, 1)
			leading, stop := context.WithCancel(t.Context())
			go func() { ended <- leader.tidy(leading) }()
			time.Sleep(time.Minute)
			join(c.then)
			if time.Sleep(checkRetentionEvery + time.Second); len(ended) > 0 != c.givesWay {
				t.Errorf("from %d days to %d: it gave way: %v", c.before, c.then, !c.givesWay)
			}
			if stop(); <-ended != nil {
				t.Error("it failed")
			}
		}
	})
}

func TestAFailedStartLeavesTheRecordedRetention(t *testing.T) {
	occupant := httptest.NewServer(nil)
	defer occupant.Close()
	config := testConfig(t)
	config.Roles = []string{cluster.RoleAPI, cluster.RoleSender}
	forEver, failing := config, config
	forEver.Retention = new(webhook.Duration(0))
	failing.Retention, failing.MetricsListen = new(webhook.Duration(time.Hour)), occupant.Listener.Addr().String()
	if err := startForTest(t, forEver).Stop(); err != nil {
		t.Fatal(err)
	}
	if _, err := Start(t.Context(), failing, "test"); err == nil {
		t.Fatal("it started on a port in use")
	}
	if kept, err := startForTest(t, config).retention(t.Context()); kept != 0 || err != nil {
		t.Errorf("it keeps %v (%v), and not for ever", kept, err)
	}
}
