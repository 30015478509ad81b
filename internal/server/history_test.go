package server

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestALeaderWithoutTheFlagGivesWayToALongerRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st, err := store.Open(t.Context(), store.Config{Path: t.TempDir() + "/doorbell.db", EncryptionKey: make([]byte, store.KeySize)})
		if err != nil {
			t.Fatal(err)
		}
		defer st.Close(t.Context())
		leader, joiner := &Server{store: st}, &Server{store: st}
		joiner.config.Retention = new(webhook.Duration(90 * webhook.Day))

		ended := make(chan error, 1)
		go func() { ended <- leader.tidy(t.Context(), nil) }()
		if time.Sleep(150 * time.Second); len(ended) > 0 {
			t.Fatalf("it ended with nothing changed: %v", <-ended)
		}
		if err := joiner.recordPolicy(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		if time.Sleep(time.Minute); len(ended) == 0 {
			t.Fatal("it goes on with 30 days")
		}
		if next, err := leader.retention(t.Context()); next != 90*webhook.Day || err != nil {
			t.Errorf("next it keeps %v (%v)", next, err)
		}
	})
}
