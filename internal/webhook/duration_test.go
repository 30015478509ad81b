package webhook

import (
	"testing"
	"time"
)

func TestDurationsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0s", "90s": "1m30s", "10m": "10m", "60m": "1h", "1h0m10s": "1h0m10s", "250ms": "250ms", "7d": "168h", "1.5d": "36h", "0.1d": "2h24m", "0.7d": "16h48m",
		"1d12h": "36h", " 5 S\n": "5s", "1h 30m": "1h30m", "2D": "48h",
	} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != want {
			t.Errorf("%q is %v (%v), want %s", text, d, err, want)
		}
	}
	for _, text := range []string{"", "5", "d", "-1s", "-1d", "1d-1h", "1h1d", "1w", "5s,5m", "1,5h", "1 30m", "1d5", "999999d", "9999999999h", "PT5S"} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q is read as %v", text, d)
		}
	}
}

func TestDurationsReadBack(t *testing.T) {
	r, units := seeded(), []time.Duration{1, time.Millisecond, time.Second, time.Minute, time.Hour}
	for range 5000 {
		want := Duration(time.Duration(r.IntN(100_000)) * units[r.IntN(len(units))])
		var got Duration
		if err := got.UnmarshalText([]byte(want.String())); err != nil || got != want {
			t.Fatalf("%d is written as %v and read as %d (%v)", want, want, got, err)
		}
	}
}
