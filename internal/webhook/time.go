package webhook

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// TimeLayout is RFC 3339 with milliseconds, as all times go out (in UTC).
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// latestTime keeps times within what RFC 3339 and a [Stamp] can hold.
var latestTime = time.Date(6000, 1, 1, 0, 0, 0, 0, time.UTC)

// ParseTime reads RFC 3339 or Unix seconds.
func ParseTime(text string) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	// A space is RFC 3339's other separator, or a "+" that a query string lost.
	if len(text) > 10 && text[10] == ' ' {
		text = text[:10] + "T" + text[11:]
	}
	t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1))
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", strings.Replace(text, " ", "+", 1)) // as strftime's %z writes it
	}
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && math.Abs(seconds) < 1e15 {
		t, err = time.UnixMilli(int64(math.Round(seconds*1000))), nil
	}
	if err != nil || t.Unix() < 0 || t.After(latestTime) {
		return time.Time{}, fmt.Errorf(`%.40q is not a time since 1970 in RFC 3339 ("2027-01-02T09:00:00Z") or Unix seconds`, text)
	}
	return t.UTC(), nil
}

// Time is a time in JSON: null when zero, read by [ParseTime].
type Time time.Time

// MarshalJSON implements [encoding/json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) { return t.Append(nil), nil }

// Append appends t as JSON.
func (t Time) Append(out []byte) []byte {
	if time.Time(t).IsZero() {
		return append(out, "null"...)
	}
	return append(time.Time(t).UTC().AppendFormat(append(out, '"'), TimeLayout), '"')
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (t *Time) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	var quoted string
	if json.Unmarshal(text, &quoted) != nil {
		quoted = string(text)
	}
	parsed, err := ParseTime(quoted)
	*t = Time(parsed)
	return err
}
