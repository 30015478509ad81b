package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/cli"
	"github.com/doorbellhq/doorbell/internal/pgtest"
)

var (
	seed   = flag.Uint64("seed", 1, "fixes the faults and the events, but not how they fall between each other")
	kills  = flag.Int("kills", 5, "SIGKILLs on both databases together")
	events = flag.Int("events", 3000, "events on both databases together")
)

// patience is how long nothing may get on. Only a failing campaign spends it.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		cli.Main()
		return
	}
	// Both campaigns run at once, even on one core.
	if err := flag.Set("test.parallel", "2"); err != nil {
		panic(err)
	}
	m.Run()
}

// SQLite takes most of the kills, since a killed node's shards wait for its lease.
func TestFaultsBreakNoPromise(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		c := newCampaign(t, 1, "")
		c.run(*events-*events/4, c.plan(*kills-*kills/5, c.freeze, c.starve, c.fillDisk))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		database := pgtest.NewServer(t, "-c shared_buffers=256MB")
		c := newCampaign(t, 3, database.URL())
		c.run(*events/4, c.plan(*kills/5, c.freeze, c.starve, c.crash(database)))
	})
}

// campaign is one installation, its load, and what producers and receivers saw of it.
type campaign struct {
	t        *testing.T
	began    time.Time
	random   *rand.Rand // for the test's own goroutine
	nodes    []*node
	accounts []*account
	targets  []*target
	upsets   upsets
	faults   map[string]int

	// allowed is how many more events may be published.
	allowed                     atomic.Int64
	acknowledged, republished   atomic.Int64
	owed, arrived, repeats, fed atomic.Int64
	broken                      atomic.Int64
}

func newCampaign(t *testing.T, nodes int, database string) *campaign {
	c := &campaign{t: t, began: time.Now(), random: rand.New(rand.NewPCG(*seed, uint64(nodes))), faults: map[string]int{}}
	t.Logf("seed %d", *seed)
	healthy, hostile := c.listenHealthy(), c.listenHostile()
	for range nodes {
		c.nodes = append(c.nodes, c.newNode(database))
	}
	c.subscribe(healthy, hostile)
	return c
}

// run spreads the faults over the events. The last tenth meets none, so none of it may be repeated.
func (c *campaign) run(events int, faults []func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer cancel()
	c.startLoad(ctx, &load)

	share, granted := events*9/10/len(faults), 0
	allow := func(total int) {
		c.allowed.Add(int64(total - granted))
		granted = total
	}
	for i, fault := range faults {
		allow((i + 1) * share)
		due := int64(i*share + c.random.IntN(share*2/3+1))
		c.await("events to be acknowledged", func() bool { return c.acknowledged.Load() >= due })
		fault()
		if (i+1)%25 == 0 {
			c.report()
		}
	}
	c.awaitArrivals(granted)
	allow(events)
	c.awaitArrivals(events)
	c.await("catch-up to reach the end", c.caughtUp)
	c.audit()
	c.report()
}

func (c *campaign) awaitArrivals(events int) {
	c.await("every event to arrive", func() bool { return c.acknowledged.Load() == int64(events) && c.arrived.Load() >= c.owed.Load() })
}

// await gives up when a promise is broken, or nothing gets on.
func (c *campaign) await(what string, holds func() bool) {
	c.t.Helper()
	for progress, at := int64(0), time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if now := c.acknowledged.Load() + c.arrived.Load() + c.fed.Load(); now != progress {
			progress, at = now, time.Now()
		}
		if c.broken.Load() >= mostComplaints || time.Since(at) > patience {
			c.report()
			c.reportMissing()
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

const mostComplaints = 20

// complain fails the campaign, from any goroutine.
func (c *campaign) complain(format string, args ...any) {
	c.t.Helper()
	if c.broken.Add(1) <= mostComplaints {
		c.t.Errorf(time.Now().Format("15:04:05.000 ")+format, args...)
	}
}

func (c *campaign) report() {
	c.t.Logf("%s, %s: %d events acknowledged, %d published again; %d of %d deliveries arrived, %d repeats; %d events caught up; faults %v",
		c.t.Name(), time.Since(c.began).Round(time.Second), c.acknowledged.Load(), c.republished.Load(), c.arrived.Load(), c.owed.Load(), c.repeats.Load(), c.fed.Load(), c.faults)
}

func (c *campaign) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
