package lane_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// TestMain fixes the runs. To look further: go test -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestInvariantsHoldWhateverHappens(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) { play(t, 5*second, hour, 20*minute) })
}

func TestInvariantsHoldOverWeeks(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) { play(t, 6*day) })
}

// play runs a random story, lets the receivers recover, and expects all work to end.
func play(t *rapid.T, longWaits ...time.Duration) {
	s := &story{t: t, random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
	config := simulate.Config{
		Ladder:       ladder(pick(s, "1s,2s", "5s,5m,30m", "10ms,10ms,1h")),
		DisableAfter: pick(s, 10*minute, 2*hour, 5*day),
		Connections:  pick(s, 20, 60, 1000),
		Bytes:        pick(s, 1<<20, 256<<20),
		Commit:       pick(s, 2*ms, 40*ms, 600*ms),
		Read:         pick(s, 2*ms, 40*ms, 3*second),
		Seed:         s.random.Uint64(),
	}
	s.referee = newReferee(t, config)
	for range 1 + s.random.IntN(4) {
		e := s.AddEndpoint(pick[webhook.AccountKey](s, 1, 2), pick(s, "a.test", "b.test"), s.receiver())
		e.Condition.Proven = pick[int64](s, 0, 1)
		s.endpoints = append(s.endpoints, e)
	}
	waits := append([]time.Duration{0, 0, ms, 10 * ms, 100 * ms, 100 * ms, second, second, 6 * second, 20 * second}, longWaits...)
	for range rapid.IntRange(1, 100).Draw(t, "more steps") + 20 {
		s.act(pick(s, s.endpoints...))
		s.Run(time.Duration(s.random.Float64() * float64(pick(s, waits...))))
	}

	// Only stops are lifted: any other change could wake a lane that had lost its way.
	s.Run(minute)
	s.setPaused(false)
	for _, e := range s.endpoints {
		e.Receiver = accepts
		if s.accounts[e.ID.Account].paused {
			s.setAccount(e.ID.Account, false, s.accounts[e.ID.Account].limit)
		}
		if ep := e.Settings(); ep != nil && ep.Status == webhook.Paused {
			e.Change(func(ep *webhook.Endpoint) { ep.Status = webhook.Enabled })
		}
	}
	s.Run(3 * hour)
	for _, e := range s.endpoints {
		if e.Waiting() > 0 {
			t.Fatalf("%d deliveries are stranded at endpoint %d: %+v", e.Waiting(), e.ID.Stamp, e.Condition)
		}
	}
	s.Run(config.DisableAfter) // a lane that has only failed stays to disable its endpoint
	if left := s.Scheduler().Counters(); left != (lane.Counters{}) {
		t.Fatalf("left over: %+v", left)
	}
}

type story struct {
	*referee
	t         *rapid.T
	random    *rand.Rand
	endpoints []*simulate.Endpoint
}

func pick[T any](s *story, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *story) act(e *simulate.Endpoint) {
	var did string
	switch n := s.random.IntN(100); {
	case n < 40:
		count, period := pick(s, 1, 1, 1, 3, 8, 8, 40, 40, 600), pick(s, 0, second, 20*second)
		if count == 600 && s.random.IntN(4) > 0 {
			count = 6
		}
		did = fmt.Sprintf("publish %d over %s", count, period)
		s.Spread(count, period, func(int) {
			s.publish(e, &simulate.Event{Type: pick(s, "a", "a", "b", "poison"), Key: pick(s, "", "x", "y", "z"),
				Priority: pick(s, webhook.High, webhook.Normal, webhook.Low), Size: pick(s, 100, 100, 100, maxSize)})
		})
	case n < 55:
		did, e.Receiver = "new receiver", s.receiver()
	case n < 78:
		did = s.changeSettings(e)
	case n < 82:
		did = "account"
		s.setAccount(e.ID.Account, pick(s, false, false, true), pick(s, 0, 1, 4, 50))
	case n < 85:
		did = "pause or resume"
		s.setPaused(pick(s, false, false, true))
	case n < 90 && e.Published() > 0:
		did = "resend"
		e.Resend(webhook.Stamp(1 + s.random.IntN(e.Published())))
	case n < 92:
		did = "test"
		e.Test()
	case n < 95:
		did = "cancel"
		e.Cancel(pick(s, "", "a", "poison"))
	case n < 98:
		did = "replay"
		e.Replay()
	default:
		did = "restart"
		s.restart()
	}
	s.t.Logf("%s: endpoint %d: %s", s.Elapsed(), e.ID.Stamp, did)
}

func (s *story) changeSettings(e *simulate.Endpoint) string {
	switch n := s.random.IntN(40); {
	case n < 16:
		status := pick(s, webhook.Enabled, webhook.Enabled, webhook.Enabled, webhook.Paused, webhook.Disabled)
		e.Change(func(ep *webhook.Endpoint) { ep.Status = status })
		return string(status)
	case n < 21:
		e.Change(func(ep *webhook.Endpoint) { ep.MaxConcurrency = pick(s, 1, 3, 100) })
		return "max_concurrency"
	case n < 26:
		s.setRate(e, pick(s, 0, 0, 0.9, 3, 40))
		return "rate_limit"
	case n < 33:
		ordering := pick(s, webhook.Unordered, webhook.OrderedByKey, webhook.OrderedByEndpoint)
		e.Change(func(ep *webhook.Endpoint) { ep.Ordering = ordering })
		return "ordering " + string(ordering)
	case n < 36:
		e.Change(func(ep *webhook.Endpoint) { ep.RetrySchedule = ladder(pick(s, "", "1ms", "1s,1m,1h")) })
		return "retry_schedule"
	case n < 39:
		e.Change(func(ep *webhook.Endpoint) { ep.Target = &url.URL{Scheme: "https", Host: pick(s, "a.test", "b.test")} })
		return "url"
	default:
		e.Change(func(ep *webhook.Endpoint) { ep.Status = webhook.Deleted })
		return "delete"
	}
}

func (s *story) receiver() simulate.Receiver {
	failures := []webhook.Result{simulate.Refusal(), simulate.Refusal(), simulate.Hang(), simulate.Reply(500), simulate.Reply(500),
		simulate.Reply(429), retryAfter(503, 3*second), retryAfter(429, 10*minute), ownFault, simulate.Reply(410)}
	usual, other := pick(s, failures...), pick(s, failures[:len(failures)-1]...)
	share, latency, typed := pick(s, 0, 0.1, 0.6, 1, 1), pick(s, 0, 5*ms, 200*ms, 3*second), pick(s, false, false, true)
	faultsEnd := s.Elapsed() + hour // days of our own faults would only slow the test
	return func(r simulate.Request) webhook.Result {
		result := webhook.Result{Status: 200, Duration: time.Duration(s.random.Float64() * float64(latency))}
		switch {
		case typed && r.Delivery.Type == "poison":
			result = simulate.Reply(422)
		case s.random.Float64() < share:
			result = pick(s, usual, usual, usual, other)
		}
		if result.Verdict == webhook.OurFault && r.At > faultsEnd {
			return simulate.Refusal()
		}
		return result
	}
}
