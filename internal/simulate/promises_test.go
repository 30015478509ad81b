package simulate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

var (
	kinds = []Kind{Refused, Hanging, Unavailable, Erroring}
	order = &Event{Type: "order", Priority: webhook.Normal, Size: 3000}
)

func defaultLadder(t *testing.T) (gaps []webhook.Duration) {
	for text := range strings.SplitSeq(webhook.DefaultLadder, ",") {
		var gap webhook.Duration
		if err := gap.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

// healthy returns a world with one endpoint that has worked until now.
func healthy(t *testing.T, receiver Receiver) (*World, *Endpoint) {
	t.Parallel()
	w := New(DefaultConfig(defaultLadder(t)))
	e := w.AddEndpoint(1, "receiver.test", receiver)
	e.Condition.Proven = e.Settings().URLVersion
	return w, e
}

// busy returns the events of 20 a second. The race detector, which has nothing
// to find in one goroutine, makes millions too slow.
func busy(period time.Duration) int {
	events := 20 * int(period.Seconds())
	if raceDetector || testing.Short() {
		return min(events, 10_000)
	}
	return events
}

// eachOutage runs an outage of each kind with 1 event, 6 events and 20 a second.
func eachOutage(t *testing.T, length time.Duration, check func(*testing.T, Outage, *Endpoint, Figures)) {
	for _, kind := range kinds {
		for _, events := range []int{1, 6, busy(length)} {
			if events > 1_000_000 && kind != Refused {
				events /= 20 // one kind at full size is enough: behind the breaker, they are alike
			}
			t.Run(fmt.Sprintf("%s/%s/%d", webhook.Duration(length), kind, events), func(t *testing.T) {
				t.Parallel()
				outage, report := Outage{Ladder: defaultLadder(t), Kind: kind, Length: length, Events: events}, &Report{}
				e, err := outage.runLanes(t.Context(), report)
				if err != nil {
					t.Fatal(err)
				}
				f := report.Doorbell
				t.Logf("%d failed attempts, %d dead letters, first after %s, last after %s", f.FailedAttempts, f.DeadLetters, delay(f.FirstDelay), delay(f.WorstDelay))
				check(t, outage, e, f)
			})
		}
	}
}

func TestOutagesEndWithAllDelivered(t *testing.T) {
	t.Parallel()
	for _, length := range []time.Duration{2 * time.Minute, 3 * time.Hour, 30 * time.Hour} {
		eachOutage(t, length, func(t *testing.T, o Outage, e *Endpoint, f Figures) {
			if f.Delivered != o.Events || e.Count(webhook.Succeeded) != o.Events {
				t.Fatalf("%d requests were accepted and %d deliveries succeeded, of %d", f.Delivered, e.Count(webhook.Succeeded), o.Events)
			}
			// One event that gets 500 cannot be told from poison, so it keeps to its ladder.
			if lone := o.Kind == Erroring && o.Events == 1; !lone && time.Duration(*f.FirstDelay) > 5*time.Minute {
				t.Errorf("the first went %s after the recovery", f.FirstDelay)
			}
		})
	}
}

func TestOneReplayMendsAFourDayOutage(t *testing.T) {
	t.Parallel()
	eachOutage(t, 4*webhook.Day, func(t *testing.T, o Outage, e *Endpoint, f Figures) {
		if f.DeadLetters == 0 || f.Delivered+f.DeadLetters != o.Events {
			t.Fatalf("%d delivered and %d dead letters, of %d", f.Delivered, f.DeadLetters, o.Events)
		}
		e.Replay()
		e.world.Run(time.Hour)
		if got := e.Count(webhook.Succeeded); got != o.Events {
			t.Errorf("%d of %d are delivered after the replay", got, o.Events)
		}
	})
}

func TestDeadEndpointCostsUnder300RequestsADay(t *testing.T) {
	t.Parallel()
	const period = 2*webhook.Day + time.Hour
	for _, kind := range kinds {
		for _, traffic := range []struct{ events, types int }{{1, 1}, {4, 4}, {6, 1}, {50, 50}, {5000, 40}, {5000, 1000}, {busy(period) / 10, 3}} {
			t.Run(fmt.Sprintf("%s/%d events of %d types", kind, traffic.events, traffic.types), func(t *testing.T) {
				failure, _ := kind.failure()
				w, e := healthy(t, Always(failure))
				var lastDay []time.Duration
				most := 0
				w.OnRequest = func(r Request, _ webhook.Result) {
					for len(lastDay) > 0 && r.At-lastDay[0] >= webhook.Day {
						lastDay = lastDay[1:]
					}
					if r.At >= time.Hour {
						lastDay = append(lastDay, r.At)
						most = max(most, len(lastDay))
					}
				}
				w.Spread(traffic.events, period, func(i int) { e.Publish(&Event{Type: fmt.Sprint(i * traffic.types / traffic.events)}) })
				w.Run(period)
				t.Logf("at most %d requests a day", most)
				if most == 0 || most >= 300 {
					t.Errorf("%d requests in a day", most)
				}
			})
		}
	}
}

func TestWeakReceiverDrainsItsBacklog(t *testing.T) {
	t.Parallel()
	const backlog, outage, capacity = 144_000, 2 * time.Hour, 30
	for _, kind := range []Kind{Unavailable, Hanging} {
		t.Run(string(kind), func(t *testing.T) {
			failure, _ := kind.failure()
			downUntil, collapses, last := outage, 0, time.Duration(0)
			w, e := healthy(t, func(r Request) webhook.Result {
				if r.At >= downUntil && r.Open > capacity {
					downUntil, collapses = r.At+30*time.Second, collapses+1
				}
				if r.At < downUntil {
					return failure
				}
				last = r.At
				return Reply(200)
			})
			w.Spread(backlog, outage, func(int) { e.Publish(order) })
			w.Run(outage + 30*time.Minute)
			t.Logf("%d collapses; drained %s after the recovery", collapses, Seconds(last-outage))
			if got := e.Count(webhook.Succeeded); got != backlog || collapses > 4 {
				t.Errorf("%d of %d delivered, with %d collapses", got, backlog, collapses)
			}
		})
	}
}

func TestFlappingReceiverCausesNoStorm(t *testing.T) {
	t.Parallel()
	const period, events = 20 * time.Minute, 20 * 20 * 60
	for _, half := range []time.Duration{2 * time.Second, 10 * time.Second, time.Minute} {
		t.Run(half.String(), func(t *testing.T) {
			w, e := healthy(t, func(r Request) webhook.Result {
				if r.At < period && r.At/half%2 == 1 {
					return Reply(503)
				}
				return Reply(200)
			})
			requests := 0
			w.OnRequest = func(Request, webhook.Result) { requests++ }
			w.Spread(events, period, func(int) { e.Publish(order) })
			w.Run(period + 3*time.Hour)
			t.Logf("%.2f requests an event", float64(requests)/events)
			// A plain ladder needs about two, since half of all requests fail.
			if got := e.Count(webhook.Succeeded); got != events || requests > events*3/2 {
				t.Errorf("%d of %d delivered, with %d requests", got, events, requests)
			}
		})
	}
}

func TestRejectionsDoNotDelayTheRest(t *testing.T) {
	t.Parallel()
	const period = 20 * time.Minute
	type traffic struct {
		events   int
		badShare float64
		badType  string
	}
	for name, c := range map[string]traffic{
		"a tenth of 20 a second":    {24_000, 0.1, "order"},
		"a tenth of 1 in 5 seconds": {240, 0.1, "order"},
		"a type that is half":       {24_000, 0.5, "poison"},
		"a type that is 99%":        {24_000, 0.99, "poison"},
		"a type that is 99.9%":      {24_000, 0.999, "poison"},
	} {
		t.Run(name, func(t *testing.T) {
			var bad []bool
			good, worst := 0, time.Duration(0)
			w, e := healthy(t, func(r Request) webhook.Result {
				if bad[r.Delivery.Event-1] {
					return Reply(500)
				}
				worst = max(worst, r.At-spreadAt(int(r.Delivery.Event-1), c.events, period))
				return Reply(200)
			})
			random, poison := rand.New(rand.NewPCG(1, 1)), &Event{Type: c.badType, Priority: webhook.Normal}
			w.Spread(c.events, period, func(i int) {
				if bad = append(bad, random.Float64() < c.badShare); bad[i] {
					e.Publish(poison)
				} else {
					good++
					e.Publish(order)
				}
			})
			w.Run(period + 2*time.Second)
			t.Logf("the others waited at most %s", Seconds(worst))
			if got := e.Count(webhook.Succeeded); got != good || worst > 2*time.Second {
				t.Errorf("%d of %d delivered, the slowest after %s", got, good, worst)
			}
		})
	}
}
