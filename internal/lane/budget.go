package lane

import (
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The node's budget in percent. Any lane may use the common part; the rest is
// kept for lanes that answer promptly, for those not yet tried, and a spare
// part so that prompt lanes cannot starve those that are slow or failing.
const (
	commonShare  = 80
	spareShare   = 5
	untriedShare = 5
	accountShare = 25
	// maxUnsettled stops sending when outcomes cannot be stored.
	maxUnsettled = 20_000
	// maxUnanswered is how many requests a lane may start outside the common
	// part since its last reply, beyond as many as it then had open: a lane that
	// has just begun to hang takes no more, and a busy one keeps its turn.
	maxUnanswered = 2
	slowAfter     = time.Second
)

// load counts open requests.
type load struct{ requests, bytes int }

func (l *load) add(requests, size int) {
	l.requests += requests
	l.bytes += requests * size
}

func (l *load) below(limit load) bool { return l.requests < limit.requests && l.bytes < limit.bytes }

func (c Config) share(percent int) load {
	return load{max(1, c.Connections*percent/100), max(1, c.Bytes*percent/100)}
}

// budget shares the node's connections and memory.
type budget struct {
	open, openSpare, openUntried load
	unsettled                    int

	commonRoom                    func(time.Time) bool
	troubled, responsive, untried gate
}

func (b *budget) init(config Config) {
	room := func(used *load, percent int) func(time.Time) bool {
		limit := config.share(percent)
		return func(time.Time) bool { return used.below(limit) && b.unsettled < maxUnsettled }
	}
	spareRoom := room(&b.openSpare, spareShare)
	b.commonRoom = room(&b.open, commonShare)
	b.troubled.hasRoom = func(now time.Time) bool { return b.commonRoom(now) || spareRoom(now) }
	b.responsive.hasRoom = room(&b.open, 100-spareShare-untriedShare)
	b.untried.hasRoom = room(&b.openUntried, untriedShare)
}

// gateFor returns the gate that l must pass, and the load that it adds to.
func (b *budget) gateFor(now time.Time, l *lane) (*gate, *load) {
	switch {
	case b.commonRoom(now):
		return &b.responsive, &b.open
	case l.unanswered >= maxUnanswered, l.health.failing(), l.slow(now):
		return &b.troubled, &b.openSpare
	case l.host != nil:
		return &b.untried, &b.openUntried
	default:
		return &b.responsive, &b.open
	}
}

func (b *budget) total() load {
	return load{b.open.requests + b.openSpare.requests + b.openUntried.requests, b.open.bytes + b.openSpare.bytes + b.openUntried.bytes}
}

func (b *budget) drain(now time.Time) {
	b.untried.drain(now)
	b.responsive.drain(now)
	b.troubled.drain(now)
}

// account caps the lanes of one customer together.
type account struct {
	settings    *webhook.Account
	lanes       map[webhook.Stamp]*lane
	open, limit load
	gate        gate
}

func newAccount(settings *webhook.Account, config Config) *account {
	a := &account{lanes: map[webhook.Stamp]*lane{}}
	a.gate.hasRoom = func(time.Time) bool { return a.open.below(a.limit) }
	a.configure(settings, config)
	return a
}

func (a *account) configure(settings *webhook.Account, config Config) {
	a.settings = settings
	a.limit = config.share(accountShare)
	if own := settings.Profile.Limits.Concurrency; own > 0 {
		a.limit.requests = own
	}
}
