package webhook

import (
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
)

func addAll(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
}

func FuzzID(f *testing.F) {
	addAll(f, "evt_01MBB0AVC8DX44ADHZDWV72R8B", " evt_01mbb0avc8dx40000000000001\n", "evt_7ZZZZZZZZZZZZZZZZZZZZZZZZZ", "evt_8ZZZZZZZZZZZZZZZZZZZZZZZZZ", "ep_", "")
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := KindEvent.Parse(text); ok && (id.IsZero() || !strings.EqualFold(KindEvent.Format(id), strings.TrimSpace(text))) {
			t.Errorf("%q is read as %s", text, KindEvent.Format(id))
		}
	})
}

// This only parses: nothing is looked up or dialled.
func FuzzURL(f *testing.F) {
	addAll(f, "http://127.0.0.1/a%2Fb//c?z=1&a=%2B+x&flag", " HTTPS://u:p%40@127.0.0.1:8#x\n", "http://[::1]:80/ü |?ü |", "https://bücher.test.", "http://my_app:0", "http://%zz")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL("url", text)
		if err != nil {
			return
		}
		if strings.ContainsFunc(u.RequestURI()+HostPort(u), func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("%q gives %q at %q, which a request cannot carry", text, u.RequestURI(), HostPort(u))
		}
		if stored, err := url.Parse(u.String()); err != nil || stored.RequestURI() != u.RequestURI() || HostPort(stored) != HostPort(u) {
			t.Errorf("%q is stored as %q, which leads elsewhere: %v", text, u, err)
		}
		if again, err := ParseURL("url", u.String()); len(u.String()) <= maxURL && (err != nil || again.String() != u.String()) {
			t.Errorf("%q is shown as %q, which reads back as %v: %v", text, u, again, err)
		}
	})
}

func FuzzTypePattern(f *testing.F) {
	for _, pattern := range []string{"*", "order.*", "order.paid", "order*", ".*", "order..*", "*.paid", "a/b:c-d_e"} {
		f.Add(pattern, "order.paid")
	}
	grammar := regexp.MustCompile(`^(\*|[\w/:-]+(\.[\w/:-]+)*(\.\*)?)$`)
	f.Fuzz(func(t *testing.T, pattern, eventType string) {
		err := CheckPattern("enabled_events", pattern)
		if len(pattern) <= MaxName && (err == nil) != grammar.MatchString(pattern) {
			t.Fatalf("%q: %v", pattern, err)
		}
		if err != nil || CheckType("type", eventType) != nil {
			return
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".+") + "$").MatchString(eventType)
		account := (&Account{}).With(&Endpoint{Settings: Settings{EnabledEvents: []string{pattern}}})
		if indexed := len(account.Match(&Subject{Event: &Event{Type: eventType}})) == 1; indexed != want || TypeMatches(pattern, eventType) != want {
			t.Errorf("%q and %q: want %v", pattern, eventType, want)
		}
	})
}

func FuzzDuration(f *testing.F) {
	addAll(f, "90s", "1d12h", "1.5d", " 1 H 30 m", "1 30m", "99999d", "-1s", "0", "1d0", "2562047h47m16.854775807s", "1µs")
	f.Fuzz(func(t *testing.T, text string) {
		var d, again Duration
		err := d.UnmarshalText([]byte(text))
		if standard, notStandard := time.ParseDuration(text); notStandard == nil && standard >= 0 && (err != nil || d.Std() != standard) {
			t.Errorf("%q is read as %v, and by Go as %v: %v", text, d, standard, err)
		}
		if err := again.UnmarshalText([]byte(d.String())); err != nil || again != d || d < 0 {
			t.Errorf("%q is shown as %v, which reads back as %v: %v", text, d, again, err)
		}
	})
}

func FuzzTime(f *testing.F) {
	addAll(f, "2027-01-02T09:00:00Z", "2027-01-02 09:00:00.123456 05:45", "2027-01-02t09:00:00-0700", "1798887009.5", "0", "-1", "NaN", "1e14", "6000-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, text string) {
		at, err := ParseTime(text)
		if standard, notStandard := time.Parse(time.RFC3339, text); notStandard == nil && standard.Year() > 1970 && standard.Year() < 5999 && !at.Equal(standard) {
			t.Errorf("%q is read as %v, and by Go as %v: %v", text, at, standard, err)
		}
		if err != nil {
			return
		}
		var again Time
		if at = at.Truncate(time.Millisecond); again.UnmarshalJSON(Time(at).Append(nil)) != nil || !time.Time(again).Equal(at) || !StampAt(at).Time().Equal(at) {
			t.Errorf("%q is read as %v, which does not survive JSON or a stamp", text, at)
		}
	})
}
