package cluster

import (
	"testing"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestActiveSendersShareEveryShardEvenly(t *testing.T) {
	nodes := []store.Node{
		{ID: -1, Roles: []string{RoleAPI}, State: store.NodeActive},
		{ID: -2, Roles: []string{RoleSender}, State: store.NodeLeaving},
		{ID: -3, Roles: []string{RoleSender}, State: store.NodeSilent},
	}
	for senders := 1; senders <= 300; senders++ {
		nodes = append(nodes, store.Node{ID: webhook.Stamp(senders), Roles: []string{RoleAPI, RoleSender}, State: store.NodeActive})
		total, even := 0, webhook.ShardCount/senders
		for _, n := range nodes {
			got := share(nodes, n.ID)
			if total += got; n.ID < 0 && got != 0 || n.ID > 0 && got != even && got != even+1 {
				t.Fatalf("of %d senders, node %d gets %d", senders, n.ID, got)
			}
		}
		if total != webhook.ShardCount {
			t.Fatalf("%d senders get %d shards", senders, total)
		}
	}
}
