// Package cluster shares the shards between the nodes on one database. Nodes talk
// only through it: each renews a lease, and takes or hands over shards until it has its share.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The roles that a node can have.
const (
	RoleAPI    = "api"
	RoleSender = "sender"
)

const (
	beatEvery = 500 * time.Millisecond
	// quickBeat holds while shards are changing hands, since their accounts wait meanwhile.
	quickBeat = 50 * time.Millisecond
	// margin is how long before its lease ends a node stops sending.
	margin = time.Second
	// grace lets the others renew after an outage that they have probably shared.
	grace = 3 * time.Second
)

// Config describes a node.
type Config struct {
	Store         *store.Store
	Dispatcher    *dispatch.Dispatcher
	Name, Version string
	Roles         []string
	// Lead is the work that one node does for all, until its context ends.
	Lead func(context.Context)
}

// Member is this node's place in the cluster. It is safe for concurrent use.
type Member struct {
	Config
	leader  leader
	leaving atomic.Bool
	roster  atomic.Pointer[store.Roster]
	stop    context.CancelFunc
	running sync.WaitGroup

	// These belong to whoever beats.
	failedAt time.Time
	failing  bool
	report   report
}

// New returns a member that has yet to join.
func New(config Config) *Member {
	m := &Member{Config: config, leader: leader{work: config.Lead}, stop: func() {}}
	m.roster.Store(&store.Roster{})
	return m
}

// Join returns once the node has whatever shards were free.
func (m *Member) Join(ctx context.Context) error {
	if !m.Store.Shareable() {
		lease := &webhook.Lease{}
		if m.Sends() {
			lease.Serving = webhook.AllShards
		}
		m.hold(lease, m.roster.Load())
		m.leader.keep(true, time.Time{})
		return nil
	}
	// Nodes that start together may each give way to another's locks.
	err := m.beat(ctx)
	for deadline := time.Now().Add(store.LeaseLife); err != nil && ctx.Err() == nil && time.Now().Before(deadline); err = m.beat(ctx) {
		time.Sleep(quickBeat)
	}
	if err != nil {
		return fmt.Errorf("joining the other nodes: %w", err)
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.running.Go(func() { m.Store.Follow(ctx) })
	m.running.Go(func() { m.keepBeating(ctx) })
	return nil
}

// Sends reports whether this node has the sender's role.
func (m *Member) Sends() bool { return slices.Contains(m.Roles, RoleSender) }

func (m *Member) keepBeating(ctx context.Context) {
	for {
		wait := beatEvery
		if m.leaving.Load() || unsettled(m.roster.Load().Nodes, m.Store.NodeID()) {
			wait = quickBeat
		}
		if routine.Sleep(ctx, wait) != nil {
			return
		}
		switch err := m.beat(ctx); {
		case ctx.Err() != nil:
		case err != nil:
			// One missed beat is no news.
			if m.failedAt = time.Now(); !m.failing && m.lapsed() {
				m.failing = true
				slog.Error("cannot renew this node's lease, so it sends nothing until it can", "error", err)
			}
		case m.failing:
			m.failing = false
			slog.Info("this node has its lease again")
		}
	}
}

func (m *Member) lapsed() bool {
	until := m.Store.Lease().Until
	return !until.IsZero() && time.Now().After(until)
}

// beat renews the lease, and takes one step towards an even share.
func (m *Member) beat(ctx context.Context) error {
	if drained := m.drained(); len(drained) > 0 {
		if err := m.Store.Release(ctx, drained); err != nil {
			return err
		}
	}
	roster, err := m.renew(ctx)
	if err == nil && roster.Clutter && time.Since(m.failedAt) > grace {
		if err = m.Store.Evict(ctx); err == nil {
			roster, err = m.renew(ctx)
		}
	}
	if err != nil {
		return err
	}
	if missing := min(shortfall(roster.Nodes, m.Store.NodeID()), Unowned(roster.Nodes)); missing > 0 {
		if err = m.Store.Claim(ctx, missing); err == nil {
			_, err = m.renew(ctx)
		}
	}
	return err
}

func (m *Member) self() store.Node {
	self := store.Node{ID: m.Store.NodeID(), Name: m.Name, Version: m.Version, Roles: m.Roles, State: store.NodeActive, Open: m.Dispatcher.Open()}
	if m.leaving.Load() {
		self.State = store.NodeLeaving
	}
	return self
}

// renew counts the lease from before it asked, so that it ends sooner here than in the database.
func (m *Member) renew(ctx context.Context) (*store.Roster, error) {
	asked := time.Now()
	roster, err := m.Store.Beat(ctx, m.self(), m.laneReport(asked))
	if err != nil {
		return nil, err
	}
	lease := &webhook.Lease{Fences: roster.Fences, Until: asked.Add(store.LeaseLife - margin)}
	// The lowest are kept, and with shard 0 the lead.
	room, lost := share(roster.Nodes, m.Store.NodeID()), 0
	for shard, fence := range roster.Fences {
		if m.Store.Lease().Serving[shard] && fence == 0 {
			lost++
		}
		if fence != 0 && room > 0 {
			lease.Serving[shard], room = true, room-1
		}
	}
	if lost > 0 {
		slog.Warn("this node was out of touch, and lost its shards; requests that were open may be repeated", "shards", lost)
	}
	m.hold(lease, roster)
	m.leader.keep(lease.Serving[0], lease.Until)
	return roster, nil
}

func (m *Member) hold(lease *webhook.Lease, roster *store.Roster) {
	m.roster.Store(roster)
	m.Store.SetLease(lease, roster)
	m.Dispatcher.LeaseChanged()
}

// drained returns the shards on their way out whose last outcome has been stored.
func (m *Member) drained() (shards []int) {
	lease := m.Store.Lease()
	for shard, fence := range lease.Fences {
		if fence != 0 && !lease.Serving[shard] {
			shards = append(shards, shard)
		}
	}
	if shards == nil {
		return nil
	}
	occupied := m.Dispatcher.Occupied()
	occupied[0] = occupied[0] || m.leader.atWork()
	return slices.DeleteFunc(shards, func(shard int) bool { return occupied[shard] })
}

// Drain starts handing all shards over, each as soon as its last request has ended.
func (m *Member) Drain() {
	m.leaving.Store(true)
	m.leader.retire()
}

// Stop ends the beats. Closing the store then frees the shards that are left.
func (m *Member) Stop() {
	m.Drain()
	m.stop()
	m.running.Wait()
	m.leader.wait()
}
