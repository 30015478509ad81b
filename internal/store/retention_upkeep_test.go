package store_test

import (
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/publish"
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

func TestRetentionGoesOnWhileStampsAreAheadOfTheClock(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		now, upkeep := time.Now(), r.NewUpkeep(time.Hour, nil)
		after := func(d time.Duration) {
			now = now.Add(d)
			r.must(upkeep.Retire(t.Context(), now))
		}
		r.NewID(now.Add(365*webhook.Day), 0)
		old := r.publish("", 1)
		after(0)
		young := r.publish("", 1)
		r.cancelAll()
		after(40 * time.Minute)
		r.wantEvents(old[0], young[0])

		r.reopen()
		upkeep = r.NewUpkeep(time.Hour, nil)
		after(0)
		after(40 * time.Minute)
		r.wantEvents(young...)
		after(40 * time.Minute)
		r.wantEvents()
	})
}

func TestNewEventsAreNotTakenForOldOnceAllThatWereAheadHaveGone(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		now, upkeep := time.Now(), r.NewUpkeep(time.Hour, nil)
		r.setStatus(webhook.Disabled) // so that no delivery waits
		r.NewID(now.Add(365*webhook.Day), 0)
		r.publish("", 1)
		other := &publish.Request{Event: webhook.Event{Account: "other", Type: "order.paid", Priority: webhook.Normal, Data: []byte("{}")}}
		types, err := catalog.Load(t.Context(), r.Store)
		r.must(err)
		publish.New(r.Store, types).Publish(t.Context(), other)
		r.must(other.Err)
		r.must(upkeep.Retire(t.Context(), now))
		r.must(upkeep.Retire(t.Context(), now.Add(62*time.Minute)))
		r.wantEvents()

		r.reopen()
		fresh := r.publish("", 1)
		r.must(r.NewUpkeep(time.Hour, nil).Retire(t.Context(), time.Now()))
		r.wantEvents(fresh...)
	})
}
