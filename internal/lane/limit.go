package lane

import "time"

const (
	firstLimit = 10
	// collapseStreak is how many failures in a row, under full load, are a collapse.
	collapseStreak = 3
	firstPatience  = 15 * time.Second
	maxPatience    = 10 * time.Minute
)

// limit is a lane's adaptive cap on open requests. It doubles each round trip
// and halves on overload. Alone, that would knock a weak receiver over again
// and again, so a collapse also sets a ceiling, which rises only slowly.
type limit struct {
	now, max int
	halvedAt time.Time
	fullAt   time.Time // the last success at the cap

	streak, streakFrom int // failures in a row, and the load at the first
	ceiling, collapsed int // zero until a collapse
	raiseAt            time.Time
	patience           time.Duration
}

func newLimit(most int) limit { return limit{now: min(firstLimit, most), max: most} }

func (l *limit) setMax(most int) { l.now, l.max = min(l.now, most), most }

// succeed takes the requests that were open, this one included.
func (l *limit) succeed(now time.Time, open int) {
	l.streak = 0
	if open < l.now {
		return
	}
	l.fullAt = now
	if l.ceiling > 0 && l.now >= l.ceiling {
		if l.raiseAt.After(now) {
			return
		}
		l.ceiling, l.raiseAt = l.ceiling+1, now.Add(l.patience)
		if l.ceiling > l.collapsed {
			l.ceiling, l.patience = 0, 0 // it has borne what it once could not
		}
	}
	l.now = min(l.now+1, l.max)
}

// overload takes a request that ended as down or throttled.
func (l *limit) overload(now, started time.Time, open int) {
	if l.streak++; l.streak == 1 {
		l.streakFrom = open
	}
	if l.streak == collapseStreak && l.streakFrom > 2 && started.Sub(l.fullAt) < now.Sub(started)+slowAfter {
		l.collapsed, l.ceiling = l.streakFrom, l.streakFrom*2/3
		l.patience = min(max(4*l.patience, firstPatience), maxPatience)
		l.raiseAt = now.Add(l.patience)
		l.now = min(l.now, l.ceiling)
	}
	if !started.Before(l.halvedAt) {
		l.now, l.halvedAt = max(l.now/2, 1), now
	}
}
