package simulate

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// plainJitter is the same as the lanes', so that only the policies differ.
const plainJitter = 0.2

// Kind is the way in which a receiver fails.
type Kind string

// The kinds of outage.
const (
	Refused     Kind = "refused"
	Hanging     Kind = "hanging"
	Unavailable Kind = "503"
	Erroring    Kind = "500"
)

func (k Kind) failure() (result webhook.Result, words string) {
	switch k {
	case Hanging:
		return Hang(), "stops answering"
	case Unavailable:
		return Reply(http.StatusServiceUnavailable), "starts to answer 503"
	case Erroring:
		return Reply(http.StatusInternalServerError), "starts to answer 500"
	default:
		return Refusal(), "starts to refuse connections"
	}
}

// Outage is a healthy endpoint that fails from the start for a while. Its
// events are published evenly over that time.
type Outage struct {
	Ladder []webhook.Duration
	Kind   Kind
	Length time.Duration
	Events int
	Seed   uint64
}

// Run plays the outage under Doorbell's policy and under a plain ladder.
func (o Outage) Run(ctx context.Context) (*Report, error) {
	report := &Report{Ladder: o.Ladder, Kind: o.Kind, Outage: Seconds(o.Length), Events: o.Events, Seed: o.Seed}
	_, words := o.Kind.failure()
	report.add(0, "receiver", words)
	report.add(o.Length, "receiver", "works again")
	if _, err := o.runLanes(ctx, report); err != nil {
		return nil, err
	}
	o.runPlain(report)
	report.sortTimeline()
	return report, nil
}

// runLanes returns the endpoint once the outage is over and no delivery is pending.
func (o Outage) runLanes(ctx context.Context, report *Report) (*Endpoint, error) {
	config := DefaultConfig(o.Ladder)
	config.Seed = o.Seed
	w := New(config)
	failure, _ := o.Kind.failure()
	e := w.AddEndpoint(1, "receiver.test", FailsUntil(o.Length, failure))
	e.Condition.Proven, e.rows = e.Settings().URLVersion, make([]row, 0, o.Events)

	t := &tally{recovery: o.Length}
	w.OnRequest = func(r Request, result webhook.Result) { t.attempt(r.At, result) }
	w.OnEnd = func(_ *Endpoint, _ webhook.Stamp, state webhook.State, _ webhook.Reason) {
		if state != webhook.Succeeded {
			t.giveUp(w.elapsed)
		}
	}
	w.OnNotice = func(notice webhook.Notice) {
		if words := describe(notice, e.Condition); words != "" {
			report.add(w.elapsed, "doorbell", words)
		}
	}
	event := &Event{Type: "order.paid", Priority: webhook.Normal, Size: 3000}
	w.Spread(o.Events, o.Length, func(int) { e.Publish(event) })
	for ctx.Err() == nil && (w.elapsed <= o.Length+config.Commit || e.Waiting() > 0) {
		w.Run(time.Minute)
	}
	report.Doorbell = t.close(report, "doorbell")
	return e, ctx.Err()
}

func describe(notice webhook.Notice, condition webhook.Condition) string {
	switch {
	case notice.Kind == webhook.NoticeFailing && condition.BreakerOpen:
		return "opens the breaker, sends a notice, and probes while deliveries wait"
	case notice.Kind == webhook.NoticeFailing:
		return "sends a notice, and probes every 5 minutes"
	case notice.Kind == webhook.NoticeDisabled:
		return "disables the endpoint, with a notice"
	default:
		return ""
	}
}

// runPlain retries each event by itself, with no limit on open requests.
func (o Outage) runPlain(report *Report) {
	failure, _ := o.Kind.failure()
	receiver, random, t := FailsUntil(o.Length, failure), rand.New(rand.NewPCG(o.Seed, 1)), &tally{recovery: o.Length}
	for i := range o.Events {
		at := spreadAt(i, o.Events, o.Length)
		for step := 0; ; step++ {
			result := receiver(Request{At: at})
			if t.attempt(at, result); result.Verdict == webhook.Accepted {
				break
			}
			if at += result.Duration; step == len(o.Ladder) {
				t.giveUp(at)
				break
			}
			at += time.Duration(float64(o.Ladder[step]) * (1 + plainJitter*random.Float64()))
		}
	}
	report.Plain = t.close(report, "plain")
}

// tally counts what one policy does.
type tally struct {
	Figures
	recovery                         time.Duration
	firstDead, firstTaken, lastTaken time.Duration
}

func (t *tally) attempt(at time.Duration, result webhook.Result) {
	if t.Attempts++; result.Verdict != webhook.Accepted {
		t.FailedAttempts++
		return
	}
	if t.Delivered++; t.Delivered == 1 {
		t.firstTaken = math.MaxInt64
	}
	t.firstTaken, t.lastTaken = min(t.firstTaken, at), max(t.lastTaken, at)
}

func (t *tally) giveUp(at time.Duration) {
	if t.DeadLetters++; t.DeadLetters == 1 || at < t.firstDead {
		t.firstDead = at
	}
}

// close adds the policy's moments to the timeline, and returns its figures.
func (t *tally) close(report *Report, who string) Figures {
	if t.DeadLetters > 0 {
		report.add(t.firstDead, who, "has its first dead letter")
	}
	if t.Delivered == 0 {
		return t.Figures
	}
	t.FirstDelay, t.WorstDelay = new(Seconds(t.firstTaken-t.recovery)), new(Seconds(t.lastTaken-t.recovery))
	if t.Delivered == 1 {
		report.add(t.firstTaken, who, "delivers the waiting event")
	} else {
		report.add(t.firstTaken, who, "delivers the first waiting event")
		report.add(t.lastTaken, who, "delivers the last")
	}
	return t.Figures
}
