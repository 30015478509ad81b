package cluster

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func takesShards(n store.Node) bool {
	return n.State == store.NodeActive && slices.Contains(n.Roles, RoleSender)
}

// share returns how many shards a node should have. The oldest get what does not divide.
func share(nodes []store.Node, id webhook.Stamp) int {
	senders := slices.DeleteFunc(slices.Clone(nodes), func(n store.Node) bool { return !takesShards(n) })
	rank := slices.IndexFunc(senders, func(n store.Node) bool { return n.ID == id })
	if rank < 0 {
		return 0
	}
	return (webhook.ShardCount + len(senders) - 1 - rank) / len(senders)
}

// shortfall returns how many more shards a node should have; fewer if it is negative.
func shortfall(nodes []store.Node, id webhook.Stamp) int {
	for _, n := range nodes {
		if n.ID == id {
			return share(nodes, id) - len(n.Shards)
		}
	}
	return 0
}

func unsettled(nodes []store.Node, id webhook.Stamp) bool { return shortfall(nodes, id) != 0 }

// Unowned returns how many shards no node holds.
func Unowned(nodes []store.Node) int {
	free := webhook.ShardCount
	for _, n := range nodes {
		free -= len(n.Shards)
	}
	return free
}
