package webhook

import (
	"fmt"
	"testing"
	"time"
)

func TestTimesAsPeopleWriteThem(t *testing.T) {
	want := time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-01-02T09:00:00Z", "2027-01-02t09:00:00z", "2027-01-02 09:00:00Z", " 2027-01-02T09:00:00.000Z\n", "2027-01-02T04:00:00-05:00",
		"2027-01-02T14:45:00+05:45", "2027-01-02T14:45:00.000+0545", "2027-01-02T14:45:00 05:45", "2027-01-02 14:45:00 05:45", "1798880400", "1798880400.000", "1.7988804e9",
	} {
		if got, err := ParseTime(text); err != nil || got != want {
			t.Errorf("%q is %v (%v)", text, got, err)
		}
	}
	for _, text := range []string{
		"", "now", "2027-01-02", "2027-01-02T09:00:00", "01/02/2027", "2027-02-30T09:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T00:00:00Z",
		"-1", "1798880400000", "1e300", "NaN", "Inf",
	} {
		if got, err := ParseTime(text); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}

func TestTimesReadBackToTheMillisecond(t *testing.T) {
	r := seeded()
	for range 2000 {
		ms := r.Int64N(latestTime.UnixMilli())
		want := time.UnixMilli(ms).In(time.FixedZone("", (r.IntN(97)-48)*900))
		for _, text := range []string{string(Time(want).Append(nil)), `"` + want.Format(time.RFC3339Nano) + `"`, fmt.Sprintf("%d.%03d", ms/1000, ms%1000)} {
			var got Time
			if err := got.UnmarshalJSON([]byte(text)); err != nil || !time.Time(got).Equal(want) || !StampAt(want).Time().Equal(want) {
				t.Fatalf("%s is %v (%v), want %v", text, time.Time(got), err, want)
			}
		}
	}
}
