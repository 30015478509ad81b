package webhook

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// Duration is written as in Go, plus "d" for days: "90s", "1d12h".
type Duration time.Duration

var (
	leadingDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)
	// splitNumber finds "1 30m", which must not become 130 minutes.
	splitNumber = regexp.MustCompile(`\d\s+\d`)
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	rest := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		rest = strconv.FormatFloat(days*Day.Seconds(), 'f', 6, 64) + "s" + match[2]
	}
	parsed, err := time.ParseDuration(rest)
	if err != nil || parsed < 0 || splitNumber.Match(text) {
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
