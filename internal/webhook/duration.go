package webhook

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// Duration is written as in Go, plus "d" for days: "90s", "1d12h".
type Duration time.Duration

var leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		rest = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + match[2]
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.40q is not a duration such as "30s", "5m", "2h" or "7d"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// String leaves out the zero units that [time.Duration] prints.
func (d Duration) String() string {
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Std returns d as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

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
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && math.Abs(seconds) < 1e15 {
		t, err = time.UnixMilli(int64(math.Round(seconds*1000))), nil
	}
	if err != nil || t.Unix() < 0 || t.After(latestTime) {
		return time.Time{}, fmt.Errorf(`%.40q is not a time since 1970 in RFC 3339 ("2027-01-02T09:00:00Z") or Unix seconds`, text)
	}
	return t.UTC(), nil
}
