package simulate

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestPlainLadderKeepsToItsGaps(t *testing.T) {
	hour := webhook.Duration(time.Hour)
	report, err := Outage{Ladder: []webhook.Duration{hour, hour}, Kind: Refused, Length: 5 * time.Hour, Events: 2}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// The events come at 0 and 2h30m, and a ladder lasts at most 2h24m.
	if want := (Figures{Attempts: 6, FailedAttempts: 6, DeadLetters: 2}); report.Plain != want {
		t.Errorf("got %+v, want %+v", report.Plain, want)
	}

	report, err = Outage{Ladder: []webhook.Duration{hour}, Kind: Refused, Length: time.Minute, Events: 1}.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	plain, ours := time.Duration(*report.Plain.WorstDelay), time.Duration(*report.Doorbell.WorstDelay)
	if plain < 59*time.Minute || plain > 72*time.Minute || ours > 5*time.Minute {
		t.Errorf("delivered after %s by the plain ladder, and %s by the lanes", plain, ours)
	}
}

func TestSeedFixesTheRun(t *testing.T) {
	run := func(seed uint64) string {
		report, err := Outage{Ladder: defaultLadder(t), Kind: Hanging, Length: time.Hour, Events: 500, Seed: seed}.Run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return report.String()
	}
	if first, again, other := run(1), run(1), run(2); first != again || first == other {
		t.Errorf("seed 1:\n%s\nagain:\n%s\nseed 2:\n%s", first, again, other)
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (Outage{Kind: Refused, Length: time.Hour, Events: 1}).Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
