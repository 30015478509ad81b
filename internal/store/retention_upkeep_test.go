package store_test

import (
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestRetentionKeepsNewEventsAfterTheClockWasAhead(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		upkeep := r.NewUpkeep(time.Hour, nil)
		r.must(upkeep.Retire(t.Context(), time.Now().Add(webhook.Day)))
		events := r.publish("", 3)
		r.cancelAll()
		r.must(upkeep.Retire(t.Context(), time.Now()))
		r.wantEvents(events...)
	})
}

func TestSlicesAreMadeForThePresentAfterTheClockWasAhead(t *testing.T) {
	r := onPostgres(t)
	conn, upkeep := connect(t, r.config.URL), r.NewUpkeep(time.Hour, nil)
	eventually(t, "slices for tomorrow", func() bool {
		r.must(upkeep.Tend(t.Context(), time.Now().Add(webhook.Day)))
		return number(t, conn, "SELECT count(*) FROM slices") > 1
	})
	eventually(t, "a slice for five minutes from now", func() bool {
		r.must(upkeep.Tend(t.Context(), time.Now()))
		return number(t, conn, "SELECT count(*) FROM slices WHERE (extract(epoch FROM now() + '5min') * 1000)::bigint << 16 BETWEEN low AND high") > 0
	})
}
