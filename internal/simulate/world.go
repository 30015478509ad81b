// Package simulate runs the real sending policy, package lane, on a virtual
// clock. A queue in memory stands in for the store, with the same delays and
// races, and functions stand in for receivers. A seed fixes the whole run.
package simulate

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"net/url"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Config describes a node and its database.
type Config struct {
	Ladder             []webhook.Duration
	DisableAfter       time.Duration
	Connections, Bytes int
	// Commit and Read are the longest that each takes. The work is done at some
	// moment within, so a page can be stale, or ahead of a hand-off.
	Commit, Read time.Duration
	// SweepEvery is zero for a node that sweeps the queue only as it starts.
	SweepEvery time.Duration
	Seed       uint64
}

// DefaultConfig returns a server's defaults, on a quick disk.
func DefaultConfig(ladder []webhook.Duration) Config {
	return Config{
		Ladder:       ladder,
		DisableAfter: 5 * webhook.Day,
		Connections:  10_000,
		Bytes:        256 << 20,
		Commit:       5 * time.Millisecond,
		Read:         2 * time.Millisecond,
		SweepEvery:   time.Minute,
	}
}

// World is one node, its store and its receivers.
type World struct {
	clock
	// OnRequest, OnNotice and OnEnd watch the run, if they are set.
	OnRequest func(Request, webhook.Result)
	OnNotice  func(webhook.Notice)
	OnEnd     func(*Endpoint, webhook.Stamp, webhook.State, webhook.Reason)

	config    Config
	rand      *rand.Rand
	node      *node
	writer    writer
	paused    bool
	accounts  map[webhook.AccountKey]*webhook.Account
	endpoints []*Endpoint // by stamp, from 1
}

// New returns a world with no endpoints.
func New(config Config) *World {
	w := &World{config: config, rand: rand.New(rand.NewPCG(config.Seed, 0)), accounts: map[webhook.AccountKey]*webhook.Account{}}
	w.writer.world = w
	w.Restart()
	return w
}

// Scheduler returns the policy that is running now.
func (w *World) Scheduler() *lane.Scheduler { return w.node.scheduler }

// Run lets a period pass.
func (w *World) Run(period time.Duration) {
	end := w.elapsed + period
	for w.step(end) {
	}
	w.elapsed = end
}

// step does the next thing, unless that is after end.
func (w *World) step(end time.Duration) bool {
	next, tick := time.Duration(math.MaxInt64), w.Scheduler().NextTick()
	if len(w.agenda) > 0 {
		next = w.agenda[0].at
	}
	if !tick.IsZero() {
		if at := tick.Sub(Epoch); at <= min(next, end) {
			w.elapsed = max(w.elapsed, at)
			w.Scheduler().Tick(w.Now())
			return true
		}
	}
	if next > end {
		return false
	}
	w.elapsed = next
	heap.Pop(&w.agenda).(*entry).fn()
	return true
}

// halfOf draws the time before or after the moment at which the database acts.
func (w *World) halfOf(latency time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(latency/2) + 1))
}

// AddEndpoint creates an endpoint with default settings whose URL has never
// answered, and its account if that is new.
func (w *World) AddEndpoint(account webhook.AccountKey, host string, receiver Receiver) *Endpoint {
	e := &Endpoint{
		ID:       webhook.ID{Stamp: webhook.Stamp(len(w.endpoints) + 1), Account: account},
		Receiver: receiver,
		world:    w,
		keys:     map[string]*keyLine{},
		manual:   map[int64]webhook.Trigger{},
	}
	w.endpoints = append(w.endpoints, e)
	if w.accounts[account] == nil {
		w.accounts[account] = &webhook.Account{Key: account, Exists: true}
	}
	e.put(&webhook.Endpoint{ID: e.ID, Target: &url.URL{Scheme: "https", Host: host}, Settings: webhook.DefaultSettings(), URLVersion: 1})
	return e
}

func (w *World) endpoint(id webhook.ID) *Endpoint { return w.endpoints[id.Stamp-1] }

// ChangeAccount lets edit change a copy of an account's settings.
func (w *World) ChangeAccount(key webhook.AccountKey, edit func(*webhook.Account)) {
	w.writer.task(func() {
		next := *w.accounts[key]
		edit(&next)
		w.advance(&next)
	})
}

func (w *World) advance(account *webhook.Account) {
	account.Version++
	w.accounts[account.Key] = account
	w.writer.changes.accounts = append(w.writer.changes.accounts, account)
}

// Pause stops or resumes all sending.
func (w *World) Pause(paused bool) {
	w.writer.task(func() { w.paused, w.writer.changes.pause = paused, true })
}
