package lane_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/doorbellhq/doorbell/internal/simulate"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const maxSize = 20 << 10

// referee checks each request against what was published, set and answered,
// without looking into the scheduler.
type referee struct {
	*simulate.World
	t      *rapid.T
	config simulate.Config

	open     requests
	node     limits
	accounts map[webhook.AccountKey]limits
	records  map[*simulate.Endpoint]*record
	accepted map[stay]bool
}

// limits is what the operator has set, and when the lanes must have heard of it.
type limits struct {
	paused bool
	limit  int
	from   time.Duration
}

// record is what the referee knows of one endpoint.
type record struct {
	events  []*simulate.Event
	ended   map[webhook.Stamp]bool // at some time; a replay may have queued it since
	through webhook.Stamp          // all up to it have ended
	paced   requests               // the last second's
	rated   time.Duration          // when the lane must have heard of the present rate
	holds   requests               // that asked for Retry-After
}

type stay struct {
	to       *simulate.Endpoint
	event    webhook.Stamp
	queuedAt int64
}

func stayOf(s sent) stay { return stay{s.To, s.Delivery.Event, s.Delivery.QueuedAt} }

func newReferee(t *rapid.T, config simulate.Config) *referee {
	r := &referee{World: simulate.New(config), t: t, config: config, accounts: map[webhook.AccountKey]limits{},
		records: map[*simulate.Endpoint]*record{}, accepted: map[stay]bool{}}
	r.OnRequest = func(request simulate.Request, result webhook.Result) { r.check(sent{request, result}) }
	r.OnEnd = func(e *simulate.Endpoint, event webhook.Stamp, _ webhook.State, _ webhook.Reason) {
		r.of(e).ended[event] = true
	}
	return r
}

func (r *referee) of(e *simulate.Endpoint) *record {
	if r.records[e] == nil {
		r.records[e] = &record{ended: map[webhook.Stamp]bool{}}
	}
	return r.records[e]
}

func (r *referee) publish(e *simulate.Endpoint, event *simulate.Event) {
	r.of(e).events = append(r.of(e).events, event)
	e.Publish(event)
}

// heard allows for a few commits ahead of a change's own.
func (r *referee) heard() time.Duration { return r.Elapsed() + 30*r.config.Commit }

func (r *referee) setPaused(paused bool) {
	r.node = limits{paused: paused, from: r.heard()}
	r.Pause(paused)
}

func (r *referee) setAccount(key webhook.AccountKey, paused bool, limit int) {
	r.accounts[key] = limits{paused, limit, r.heard()}
	r.ChangeAccount(key, func(a *webhook.Account) { a.Paused, a.Profile.Limits.Concurrency = paused, limit })
}

func (r *referee) setRate(e *simulate.Endpoint, rate float64) {
	r.of(e).paced, r.of(e).rated = nil, r.heard()
	e.Change(func(ep *webhook.Endpoint) { ep.RateLimit = rate })
}

// restart forgets what a crash may lose.
func (r *referee) restart() {
	r.Restart()
	r.open, r.accepted = nil, map[stay]bool{}
	for _, record := range r.records {
		record.paced = nil
		record.holds = record.holds.where(func(h sent) bool { return h.end()+30*r.config.Commit < r.Elapsed() })
	}
}

func (r *referee) check(s sent) {
	r.open = append(slices.DeleteFunc(r.open, func(o sent) bool { return o.end() <= s.At }), s)
	if fault := cmp.Or(r.checkCaps(s), r.checkStops(s), r.checkPace(s), r.checkOrder(s), r.checkRepeat(s)); fault != "" {
		r.t.Fatalf("%s: %s of event %d at endpoint %d: %s", s.At, s.Trigger, s.Delivery.Event, s.To.ID.Stamp, fault)
	}
}

func (r *referee) checkCaps(s sent) string {
	var inAccount, bytes int
	for _, o := range r.open {
		if bytes += o.Delivery.Size; o.To.ID.Account == s.To.ID.Account {
			inAccount++
		}
	}
	account := r.accounts[s.To.ID.Account]
	switch {
	case s.Open > s.Endpoint.MaxConcurrency:
		return fmt.Sprint(s.Open, " open at the endpoint")
	case s.At >= account.from && inAccount > cmp.Or(account.limit, r.config.Connections/4):
		return fmt.Sprint(inAccount, " open in the account")
	case len(r.open) > r.config.Connections:
		return fmt.Sprint(len(r.open), " open on the node")
	case bytes > r.config.Bytes+3*maxSize: // the last request into each of three shares may overhang it
		return fmt.Sprint(bytes, " bytes open")
	}
	return ""
}

func (r *referee) checkStops(s sent) string {
	account, ep := r.accounts[s.To.ID.Account], s.Endpoint
	switch {
	case r.node.paused && s.At >= r.node.from, account.paused && s.At >= account.from:
		return "sending is paused"
	case ep.Status == webhook.Deleted, ep.Status != webhook.Enabled && s.Delivery.Class != webhook.ClassManual:
		return "the endpoint is " + string(ep.Status)
	}
	return ""
}

func (r *referee) checkPace(s sent) string {
	record := r.of(s.To)
	record.holds = slices.DeleteFunc(record.holds, func(h sent) bool {
		return h.Endpoint.Epoch != s.Endpoint.Epoch || h.end()+h.result.RetryAfter <= s.At
	})
	if slices.ContainsFunc(record.holds, func(h sent) bool { return h.end() < s.At }) {
		return "Retry-After has not passed"
	}
	if s.result.RetryAfter > 0 && s.Delivery.Origin != webhook.TriggerTest {
		record.holds = append(record.holds, s)
	}
	if rate := s.Endpoint.RateLimit; rate > 0 && s.At >= record.rated {
		period := time.Duration(float64(second) / min(rate, 1))
		record.paced = append(slices.DeleteFunc(record.paced, func(p sent) bool { return s.At-p.At >= period }), s)
		if float64(len(record.paced)) > max(rate, 1) {
			return fmt.Sprint(len(record.paced), " requests within ", period)
		}
	}
	return ""
}

func (r *referee) checkOrder(s sent) string {
	record, event := r.of(s.To), s.Delivery.Event
	if s.Delivery.Class == webhook.ClassManual || s.Endpoint.Ordering == webhook.Unordered {
		return ""
	}
	key := s.Endpoint.OrderKey(record.events[event-1].Key)
	for record.ended[record.through+1] {
		record.through++
	}
	for earlier := record.through + 1; key != "" && earlier < event; earlier++ {
		if s.Endpoint.OrderKey(record.events[earlier-1].Key) == key && !record.ended[earlier] {
			return fmt.Sprint("it overtakes event ", earlier)
		}
	}
	return ""
}

func (r *referee) checkRepeat(s sent) string {
	if r.accepted[stayOf(s)] {
		return "it was already accepted"
	}
	if slices.ContainsFunc(r.open[:len(r.open)-1], func(o sent) bool { return stayOf(o) == stayOf(s) }) {
		return "it is already being sent"
	}
	r.accepted[stayOf(s)] = s.result.Verdict == webhook.Accepted
	return ""
}
