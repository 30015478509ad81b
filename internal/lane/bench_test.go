package lane_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// healthyEffects panics on any effect that a healthy delivery should not have.
type healthyEffects struct {
	lane.Effects
	flight  *lane.Flight
	outcome *webhook.Outcome
}

func (e *healthyEffects) Send(f *lane.Flight)       { e.flight = f }
func (e *healthyEffects) Record(o *webhook.Outcome) { e.outcome = o }

func BenchmarkHealthyDelivery(b *testing.B) {
	effects, now := &healthyEffects{}, time.Now()
	s := lane.New(lane.Config{Connections: 1000, Bytes: 1 << 30}, effects)
	ep := &webhook.Endpoint{ID: webhook.ID{Stamp: 1, Account: 1}, Target: &url.URL{}, Settings: webhook.DefaultSettings()}
	route := webhook.Route{Account: (&webhook.Account{Key: 1}).With(ep), Endpoint: ep}
	d := &webhook.Delivery{Position: webhook.Position{Class: webhook.ClassNormal}, Endpoint: ep.ID, Origin: webhook.TriggerFirst}
	accepted := &webhook.Attempt{}
	for b.Loop() {
		d.Event++
		s.Offer(now, route, d)
		s.Finish(now, effects.flight, accepted)
		s.Settle(now, effects.outcome)
	}
}
