package lane_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
	day    = webhook.Day
)

var (
	order  = &simulate.Event{Type: "order", Priority: webhook.Normal, Size: 1000}
	urgent = &simulate.Event{Type: "order", Priority: webhook.High, Size: 1000}
	bulk   = &simulate.Event{Type: "order", Priority: webhook.Low, Size: 1000}

	accepts = answers(200)
	refuses = simulate.Always(simulate.Refusal())
	hangs   = simulate.Always(simulate.Hang())

	ownFault = webhook.Result{Verdict: webhook.OurFault, Error: "no descriptors", Duration: ms}
)

func answers(status int) simulate.Receiver { return simulate.Always(simulate.Reply(status)) }

func acceptsAfter(latency time.Duration) simulate.Receiver {
	return simulate.Always(webhook.Result{Status: 200, Duration: latency})
}

func retryAfter(status int, wait time.Duration) webhook.Result {
	result := simulate.Reply(status)
	result.RetryAfter = wait
	return result
}

func rejectsIf(poison func(*webhook.Delivery) bool) simulate.Receiver {
	return func(r simulate.Request) webhook.Result {
		if poison(r.Delivery) {
			return simulate.Reply(500)
		}
		return simulate.Reply(200)
	}
}

func ladder(text string) []webhook.Duration {
	gaps := []webhook.Duration{}
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		var gap webhook.Duration
		if err := gap.UnmarshalText([]byte(field)); err != nil {
			panic(err)
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

// sent is a request and what came of it.
type sent struct {
	simulate.Request
	result webhook.Result
}

func (s sent) end() time.Duration { return s.At + s.result.Duration }

type requests []sent

func (rs requests) where(keep func(sent) bool) requests {
	return slices.DeleteFunc(slices.Clone(rs), func(s sent) bool { return !keep(s) })
}

func (rs requests) to(e *simulate.Endpoint) requests {
	return rs.where(func(s sent) bool { return s.To == e })
}

func (rs requests) of(event int) requests {
	return rs.where(func(s sent) bool { return s.Delivery.Event == webhook.Stamp(event) })
}

func (rs requests) by(trigger webhook.Trigger) requests {
	return rs.where(func(s sent) bool { return s.Trigger == trigger })
}

func (rs requests) since(at time.Duration) requests {
	return rs.where(func(s sent) bool { return s.At >= at })
}

// peak returns the most that were open at once.
func (rs requests) peak() (most int) {
	var ends []time.Duration
	for _, s := range rs {
		ends = append(slices.DeleteFunc(ends, func(end time.Duration) bool { return end <= s.At }), s.end())
		most = max(most, len(ends))
	}
	return most
}

// busiest returns the most that began within any period.
func (rs requests) busiest(period time.Duration) (most int) {
	from := 0
	for i, s := range rs {
		for s.At-rs[from].At >= period {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

// longestWait returns the longest from a delivery's commit to one of these requests.
func (rs requests) longestWait() (longest time.Duration) {
	for _, s := range rs {
		longest = max(longest, s.Started.Sub(time.UnixMilli(s.Delivery.QueuedAt)))
	}
	return longest
}

// rig is a world that remembers what happened. It has no periodic sweep, which
// would hide a lost wake-up.
type rig struct {
	*simulate.World
	t       *testing.T
	log     requests
	notices map[webhook.NoticeKind]int
	reasons map[webhook.Reason]int
	hosts   int
}

func newRig(t *testing.T, options ...func(*simulate.Config)) *rig {
	t.Parallel()
	config := simulate.DefaultConfig(ladder(webhook.DefaultLadder))
	config.SweepEvery = 0
	for _, option := range options {
		option(&config)
	}
	r := &rig{World: simulate.New(config), t: t, notices: map[webhook.NoticeKind]int{}, reasons: map[webhook.Reason]int{}}
	r.OnRequest = func(request simulate.Request, result webhook.Result) { r.log = append(r.log, sent{request, result}) }
	r.OnNotice = func(n webhook.Notice) { r.notices[n.Kind]++ }
	r.OnEnd = func(_ *simulate.Endpoint, _ webhook.Stamp, _ webhook.State, why webhook.Reason) { r.reasons[why]++ }
	return r
}

func connections(n int) func(*simulate.Config) { return func(c *simulate.Config) { c.Connections = n } }

// untried adds an endpoint at a host of its own.
func (r *rig) untried(account int, receiver simulate.Receiver) *simulate.Endpoint {
	r.hosts++
	return r.AddEndpoint(webhook.AccountKey(account), fmt.Sprintf("host%d.test", r.hosts), receiver)
}

// proven adds an endpoint that has answered 2xx before.
func (r *rig) proven(account int, receiver simulate.Receiver) *simulate.Endpoint {
	e := r.untried(account, receiver)
	e.Condition.Proven = e.Settings().URLVersion
	return e
}

// change returns once the lane has heard of it.
func (r *rig) change(e *simulate.Endpoint, edit func(*webhook.Endpoint)) {
	e.Change(edit)
	r.Run(50 * ms)
}

func (r *rig) setStatus(e *simulate.Endpoint, status webhook.Status) {
	r.change(e, func(ep *webhook.Endpoint) { ep.Status = status })
}

func (r *rig) capOf(e *simulate.Endpoint) int { return r.Scheduler().Status(e.Settings()).Cap }

// stream publishes an event at every gap, for a period that starts now.
func (r *rig) stream(e *simulate.Endpoint, event *simulate.Event, gap, period time.Duration) {
	r.Spread(int(period/gap), period, func(int) { e.Publish(event) })
}

func burst(e *simulate.Endpoint, event *simulate.Event, n int) {
	for range n {
		e.Publish(event)
	}
}

func (r *rig) wantAllDelivered(e *simulate.Endpoint) {
	r.t.Helper()
	if got := e.Count(webhook.Succeeded); got == 0 || got != e.Published() {
		r.t.Fatalf("at %s, %d of %d are delivered", r.Elapsed(), got, e.Published())
	}
}

func (r *rig) wantIdle() {
	r.t.Helper()
	equal(r.t, "the counters", r.Scheduler().Counters(), lane.Counters{})
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func between[T cmp.Ordered](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s: got %v, want %v to %v", what, got, least, most)
	}
}
