package store

import (
	"context"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// LeaseLife is how long a node keeps its shards after its last beat.
	LeaseLife = 8 * time.Second
	// beatTimeout leaves time for a second try within the lease.
	beatTimeout  = 3 * time.Second
	leaveTimeout = time.Second

	databaseNow = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
	// stuckWriters outlast the writer's own timeout. Their node is frozen or cut off in
	// the middle of a message, where none of PostgreSQL's timeouts frees their locks.
	stuckWriters = `FROM pg_stat_activity WHERE application_name = '` + writerName + `'
		AND datname = current_database() AND usename = current_user AND xact_start < clock_timestamp() - interval '6 s'`
)

// NodeState is where a node is in its life.
type NodeState string

// The states of a node.
const (
	NodeActive  NodeState = "active"
	NodeLeaving NodeState = "leaving" // it hands its shards over
	NodeSilent  NodeState = "silent"  // its lease has ended, or for people, it has missed several beats
	nodeLeft    NodeState = "left"    // its row stays while others may have news of it to read
)

// Node is one running server.
type Node struct {
	ID            webhook.Stamp // when it started
	Name, Version string
	Roles         []string
	State         NodeState
	Open          int // requests

	Shards []int
	Quiet  time.Duration // since its last beat
}

// Leads reports whether the node does the work that one does for all.
func (n Node) Leads() bool { return len(n.Shards) > 0 && n.Shards[0] == 0 }

// Roster is the cluster as the database has it.
type Roster struct {
	Nodes []Node // oldest first
	// Fences are those of the shards that this node holds.
	Fences [webhook.ShardCount]webhook.Fence
	// Clutter means that [Store.Evict] has something to do.
	Clutter bool

	others []webhook.Stamp // with those that have left
}

// membership is what the writer needs to know of the cluster.
type membership struct {
	lease  *webhook.Lease
	others []webhook.Stamp
	peers  bool // one of the others runs
}

// Shareable reports whether several nodes can run on the database.
func (s *Store) Shareable() bool { return s.postgres != nil }

func (s *Store) isNode() bool { return s.Shareable() && s.node != 0 }

// NodeID returns this process's id among the nodes.
func (s *Store) NodeID() webhook.Stamp { return s.node }

// Lease returns what this node may send for.
func (s *Store) Lease() *webhook.Lease { return s.membership.Load().lease }

// Fence returns that of an account's shard, as far as this node knows.
func (s *Store) Fence(account webhook.AccountKey) webhook.Fence {
	return s.Lease().Fences[account.Shard()]
}

// HasPeers reports whether another node ran at the last beat.
func (s *Store) HasPeers() bool { return s.membership.Load().peers }

// SetLease replaces the lease. roster is what it was made from.
func (s *Store) SetLease(lease *webhook.Lease, roster *Roster) {
	s.membership.Store(&membership{lease, roster.others, len(roster.Nodes) > 1})
}

// onLease runs fn on the lease's own connection, in one round trip, so that a node that freezes holds no lock.
func (s *Store) onLease(ctx context.Context, fn func(*postgresTx)) error {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	return s.postgres.run(ctx, s.postgres.lease, writeSettings, func(t tx) error {
		fn(t.(*postgresTx))
		return nil
	})
}

// Beat renews this node's lease, and returns the roster. report is for [Store.OwnersReport].
func (s *Store) Beat(ctx context.Context, self Node, report []byte) (*Roster, error) {
	roster := &Roster{}
	return roster, s.onLease(ctx, func(t *postgresTx) {
		t.queue(`INSERT INTO nodes (id, name, version, roles, state, open, report, alive_until) VALUES (?, ?, ?, ?, ?, ?, ?, `+databaseNow+` + ?)
			ON CONFLICT (id) DO UPDATE SET state = excluded.state, open = excluded.open, report = excluded.report, alive_until = excluded.alive_until`,
			s.node, self.Name, self.Version, strings.Join(self.Roles, ","), string(self.State), self.Open, blob(report), LeaseLife.Milliseconds())
		t.queue(selectNodes).Query(eachOf(func(r row) error { return roster.scan(r, s.node) }))
		t.queue("SELECT EXISTS (SELECT 1 " + stuckWriters + ")").Query(eachOf(func(r row) error {
			stuck, err := scalar[bool](r)
			roster.Clutter = roster.Clutter || stuck
			return err
		}))
	})
}

const selectNodes = `SELECT id, name, version, roles, state, open, alive_until - ` + databaseNow + `,
	ARRAY(SELECT shard FROM shards WHERE node = nodes.id ORDER BY shard), ARRAY(SELECT fence FROM shards WHERE node = nodes.id ORDER BY shard)
	FROM nodes ORDER BY id`

func (roster *Roster) scan(r row, self webhook.Stamp) error {
	var n Node
	var roles string
	var lifeLeft int64
	var fences []webhook.Fence
	if err := r.Scan(&n.ID, &n.Name, &n.Version, &roles, &n.State, &n.Open, &lifeLeft, &n.Shards, &fences); err != nil {
		return err
	}
	if n.ID == self {
		for i, shard := range n.Shards {
			roster.Fences[shard] = fences[i]
		}
	} else {
		roster.others = append(roster.others, n.ID)
	}
	if roster.Clutter = roster.Clutter || lifeLeft < 0; n.State == nodeLeft {
		return nil
	}
	if n.Roles, n.Quiet = strings.Split(roles, ","), LeaseLife-time.Duration(lifeLeft)*time.Millisecond; lifeLeft < 0 {
		n.State = NodeSilent
	}
	roster.Nodes = append(roster.Nodes, n)
	return nil
}

// Nodes returns the nodes, oldest first.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	var roster Roster
	err := s.db.reader(ctx).query(selectNodes, func(r row) error { return roster.scan(r, s.node) })
	for i, n := range roster.Nodes {
		if n.Quiet > beatTimeout {
			roster.Nodes[i].State = NodeSilent
		}
	}
	return roster.Nodes, err
}

// OwnersReport returns the last report of the node that sends for an account, if it has one.
func (s *Store) OwnersReport(ctx context.Context, account webhook.AccountKey) ([]byte, error) {
	return one(s.db.reader(ctx), stmt("SELECT (SELECT report FROM nodes WHERE id = shards.node) FROM shards WHERE shard = ?", int64(account.Shard())), scalar[[]byte])
}

// Evict ends the transactions of stuck nodes, and removes those whose lease has ended.
// That and a renewal take the same row, so only one of them can come about.
func (s *Store) Evict(ctx context.Context) error {
	return s.onLease(ctx, func(t *postgresTx) {
		t.queue("SELECT pg_terminate_backend(pid) " + stuckWriters)
		t.queue(`WITH gone AS (DELETE FROM nodes WHERE alive_until < ` + databaseNow + ` RETURNING id)
			DELETE FROM news WHERE node IN (SELECT id FROM gone)`)
	})
}

// Claim takes up to count of the shards that have no owner, lowest first.
func (s *Store) Claim(ctx context.Context, count int) error {
	return s.onLease(ctx, func(t *postgresTx) {
		t.queue(`UPDATE shards SET node = ?, fence = fence + 1
			WHERE shard = ANY (ARRAY(SELECT shard FROM shards WHERE node IS NULL ORDER BY shard LIMIT ? FOR UPDATE SKIP LOCKED))`, s.node, count)
	})
}

// Release gives shards up.
func (s *Store) Release(ctx context.Context, shards []int) error {
	return s.onLease(ctx, func(t *postgresTx) {
		t.queue("UPDATE shards SET node = NULL WHERE node = ? AND shard = ANY (?)", s.node, shards)
	})
}

// leave frees this node's shards, so that nothing waits for its lease to end.
func (s *Store) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	return s.onLease(ctx, func(t *postgresTx) {
		t.queue("UPDATE nodes SET state = ? WHERE id = ?", string(nodeLeft), s.node)
		t.queue("UPDATE shards SET node = NULL WHERE node = ?", s.node)
	})
}

// othersRun reports whether any node holds a lease.
func othersRun(q querier) (bool, error) {
	return one(q, stmt("SELECT EXISTS (SELECT 1 FROM nodes WHERE state <> ? AND alive_until >= "+databaseNow+")", string(nodeLeft)), scalar[bool])
}
