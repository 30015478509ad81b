package cli

import (
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// period picks events by when they were published.
type period struct {
	Since string `help:"Only events from this date (UTC), time, or while ago, such as 2h." placeholder:"TIME"`
	Until string `help:"Only events before this date (UTC), time, or while ago." placeholder:"TIME"`
}

func (p period) bounds() (since, until time.Time, err error) {
	if since, err = parseBound("--since", p.Since); err != nil {
		return since, until, err
	}
	if until, err = parseBound("--until", p.Until); err == nil && !until.IsZero() && !until.After(since) {
		err = usageError("--until must be after --since; a date stands for its start, so for one day give the next as --until")
	}
	return since, until, err
}

func parseBound(flag, text string) (time.Time, error) {
	if day, err := time.Parse(time.DateOnly, strings.TrimSpace(text)); err == nil || text == "" {
		return day, nil
	}
	at, err := webhook.ParseTime(text)
	if err == nil {
		return at, nil
	}
	var ago webhook.Duration
	if ago.UnmarshalText([]byte(text)) != nil {
		return at, usageError("%s: %w, nor a date, nor a while ago such as 2h", flag, err)
	}
	return time.Now().Add(-ago.Std()), nil
}
