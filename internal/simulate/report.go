package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Report compares the two policies over one outage.
type Report struct {
	Ladder   []webhook.Duration `json:"retry_schedule"`
	Kind     Kind               `json:"kind"`
	Outage   Seconds            `json:"outage_seconds"`
	Events   int                `json:"events"`
	Seed     uint64             `json:"seed"`
	Timeline []Moment           `json:"timeline"`
	Doorbell Figures            `json:"doorbell"`
	Plain    Figures            `json:"plain_ladder"`
}

// Moment is one line of the timeline.
type Moment struct {
	At   Seconds `json:"at_seconds"`
	Who  string  `json:"who"`
	What string  `json:"what"`
}

// Figures is what an outage cost under one policy.
type Figures struct {
	Attempts       int `json:"attempts"`
	FailedAttempts int `json:"failed_attempts"`
	Delivered      int `json:"delivered"`
	DeadLetters    int `json:"dead_letters"`
	// The delays run from the receiver's recovery, and are nil if nothing was delivered.
	FirstDelay *Seconds `json:"first_delay_seconds"`
	WorstDelay *Seconds `json:"worst_delay_seconds"`
}

// Seconds is a duration that is a number in JSON.
type Seconds time.Duration

// MarshalJSON implements [encoding/json.Marshaler].
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(time.Duration(s).Milliseconds())/1000, 'f', -1, 64), nil
}

func (s Seconds) String() string {
	if d := time.Duration(s); d >= time.Minute {
		return webhook.Duration(d.Round(time.Second)).String()
	}
	return time.Duration(s).Round(10 * time.Millisecond).String()
}

func (r *Report) add(at time.Duration, who, what string) {
	r.Timeline = append(r.Timeline, Moment{Seconds(at), who, what})
}

func (r *Report) sortTimeline() {
	slices.SortStableFunc(r.Timeline, func(a, b Moment) int { return cmp.Compare(a.At, b.At) })
}

// String returns the report for people to read.
func (r *Report) String() string {
	var out strings.Builder
	events := count(r.Events) + " events"
	if r.Events == 1 {
		events = "1 event"
	}
	gaps := make([]string, len(r.Ladder))
	for i, gap := range r.Ladder {
		gaps[i] = gap.String()
	}
	fmt.Fprintf(&out, "An outage of %s (%s), with %s published during it.\n", r.Outage, r.Kind, events)
	fmt.Fprintf(&out, "Retry schedule: %s\n\n", cmp.Or(strings.Join(gaps, ","), "no retries"))
	for _, m := range r.Timeline {
		fmt.Fprintf(&out, "%11s  %-8s  %s\n", m.At, m.Who, m.What)
	}
	row := func(name, doorbell, plain string) { fmt.Fprintf(&out, "%-26s %12s %14s\n", name, doorbell, plain) }
	d, p := r.Doorbell, r.Plain
	out.WriteString("\n")
	row("", "Doorbell", "Plain ladder")
	row("Attempts", count(d.Attempts), count(p.Attempts))
	row("  of which failed", count(d.FailedAttempts), count(p.FailedAttempts))
	row("Delivered", count(d.Delivered), count(p.Delivered))
	row("Dead letters", count(d.DeadLetters), count(p.DeadLetters))
	row("First delay after recovery", delay(d.FirstDelay), delay(p.FirstDelay))
	row("Worst delay after recovery", delay(d.WorstDelay), delay(p.WorstDelay))
	fmt.Fprintf(&out, "\nThe receiver answers in %s. Doorbell opens at most %d requests to it; the plain ladder has no limit.\n",
		Latency, webhook.DefaultMaxConcurrency)
	return out.String()
}

func count(n int) string { return humanize.Comma(int64(n)) }

func delay(s *Seconds) string {
	if s == nil {
		return "-"
	}
	return s.String()
}
