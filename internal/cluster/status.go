package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// A node's beat carries the state of its most notable lanes, for the other nodes' API and pages.
const (
	reportedLanes    = 100
	reportedRequests = 10 // of each
)

type report struct {
	text []byte
	at   time.Time
}

func (m *Member) laneReport(now time.Time) []byte {
	if !m.Store.HasPeers() {
		return nil
	}
	if now.Sub(m.report.at) >= beatEvery {
		lanes := m.Dispatcher.Notable(reportedLanes)
		for endpoint, status := range lanes {
			status.Sending = status.Sending[:min(len(status.Sending), reportedRequests)]
			lanes[endpoint] = status
		}
		text, _ := json.Marshal(lanes) // it holds nothing that cannot be encoded
		m.report = report{text, now}
	}
	return m.report.text
}

// LaneStatus describes an endpoint's lane, on whichever node it is.
func (m *Member) LaneStatus(ctx context.Context, endpoint *webhook.Endpoint) (lane.Status, error) {
	if !m.Store.HasPeers() || m.Store.Fence(endpoint.ID.Account) != 0 {
		return m.Dispatcher.Status(endpoint), nil
	}
	var lanes map[webhook.Stamp]lane.Status
	text, err := m.Store.OwnersReport(ctx, endpoint.ID.Account)
	if len(text) > 0 {
		err = json.Unmarshal(text, &lanes)
	}
	if status, reported := lanes[endpoint.ID.Stamp]; reported {
		return status, err
	}
	return lane.Untried(endpoint), err
}

// Open returns how many requests are open on all nodes.
func (m *Member) Open() int {
	open := m.Dispatcher.Open()
	for _, n := range m.roster.Load().Nodes {
		if n.ID != m.Store.NodeID() {
			open += n.Open
		}
	}
	return open
}

// Nodes returns the nodes, oldest first.
func (m *Member) Nodes(ctx context.Context) ([]store.Node, error) {
	if m.Store.Shareable() {
		return m.Store.Nodes(ctx)
	}
	return m.LastSeen(), nil
}

// LastSeen is Nodes as of the last beat.
func (m *Member) LastSeen() []store.Node {
	if m.Store.Shareable() {
		return m.roster.Load().Nodes
	}
	self := m.self()
	for shard, served := range m.Store.Lease().Serving {
		if served {
			self.Shards = append(self.Shards, shard)
		}
	}
	return []store.Node{self}
}

// Check reports whether a sender's lease holds.
func (m *Member) Check() error {
	if m.Sends() && m.lapsed() {
		return errors.New("this node cannot renew its lease")
	}
	return nil
}
