package store

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// On PostgreSQL this load fills all three connections.
func TestCrowdsKeepEachAccountsOrderAndSettleOnce(t *testing.T) {
	const accounts, calls, each = 24, 4, 20
	onBoth(t, func(t *testing.T, s *Store) {
		type stay struct{ endpoint, event webhook.Stamp }
		sequences, settled, allSettled := map[webhook.ID]int64{}, map[stay]bool{}, make(chan struct{})
		s.Listen(func(changes *Changes) {
			for _, queued := range changes.Queued {
				d := queued.Delivery
				if sequences[d.Endpoint]++; d.Sequence != sequences[d.Endpoint] {
					t.Errorf("number %d was handed off in place %d", d.Sequence, sequences[d.Endpoint])
				}
				attempt := &webhook.Attempt{ID: s.NewID(time.Now(), d.Endpoint.Account), Event: d.Event, Endpoint: d.Endpoint.Stamp, Trigger: webhook.TriggerFirst}
				attempt.Verdict, attempt.Status = webhook.Accepted, 200
				s.Record(&webhook.Outcome{Delivery: *d, Attempt: attempt, State: webhook.Succeeded})
			}
			for _, o := range changes.Settled {
				key := stay{o.Delivery.Endpoint.Stamp, o.Delivery.Event}
				if settled[key] {
					t.Errorf("%v was settled twice", key)
				} else if settled[key] = true; len(settled) == accounts*calls*each {
					close(allSettled)
				}
			}
		})
		var producers sync.WaitGroup
		for i := range accounts {
			addEndpoint(t, s, fmt.Sprint(i))
		}
		for i := range accounts {
			all := matched(t, s, fmt.Sprint(i), calls*each, []byte("1"))
			producers.Go(func() {
				for call := range calls {
					s.Publish(all[call*each:][:each])
				}
				for n, p := range all {
					if p.Err != nil || n > 0 && p.Receipt.ID.Stamp <= all[n-1].Receipt.ID.Stamp {
						t.Errorf("event %d of account %d is out of order, or failed: %v", n, i, p.Err)
					}
				}
			})
		}
		if producers.Wait(); t.Failed() {
			return
		}
		<-allSettled
		for table, want := range map[string]int{"queue": 0, "deliveries": accounts * calls * each} {
			if got, err := one(s.db.reader(t.Context()), stmt("SELECT count(*) FROM "+table), scalar[int]); err != nil || got != want {
				t.Errorf("%s has %d rows (%v), want %d", table, got, err, want)
			}
		}
	})
}
