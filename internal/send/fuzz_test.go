package send

import (
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func FuzzRetryAfter(f *testing.F) {
	for _, value := range []string{"3", "3600", "3601", "-5", "+5", "soon", "", strings.Repeat("9", 20), strings.Repeat("9", 20) + "x", "Sat, 02 Jan 2027 09:00:30 GMT", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		f.Add(value)
	}
	now := time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, value string) {
		var want time.Duration
		if seconds, ok := new(big.Int).SetString(value, 10); ok && strings.Trim(value, "0123456789") == "" {
			exact, _ := seconds.Float64()
			want = time.Duration(min(exact, webhook.MaxRetryAfter.Seconds())) * time.Second
		} else if date, err := http.ParseTime(value); err == nil && date.After(now) {
			want = min(date.Sub(now), webhook.MaxRetryAfter)
		}
		if got := parseRetryAfter(value, now); got != want {
			t.Errorf("%q: %v; want %v", value, got, want)
		}
	})
}
