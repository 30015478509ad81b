package webhook

import "time"

// ShardCount is how many parts the accounts are divided into, for nodes to share.
const ShardCount = 256

// Shard returns the part that the account is in.
func (k AccountKey) Shard() uint8 { return uint8(k % ShardCount) }

// Shards is a set of shards.
type Shards [ShardCount]bool

// AllShards is the set that a lone node serves.
var AllShards = func() (all Shards) {
	for shard := range all {
		all[shard] = true
	}
	return all
}()

// Has reports whether the account is in one of the shards.
func (s *Shards) Has(account AccountKey) bool { return s[account.Shard()] }

// Fence numbers one node's time as a shard's owner. Zero is none.
type Fence int64

// Lease is a node's right to send for some shards. It is never changed, only replaced.
type Lease struct {
	Fences [ShardCount]Fence
	// Serving leaves out those that are being handed over.
	Serving Shards
	// Until is shortly before another node could take them. Zero is never.
	Until time.Time
}

// ServingAt returns the shards for which requests may start.
func (l *Lease) ServingAt(now time.Time) *Shards {
	if !l.Until.IsZero() && now.After(l.Until) {
		return &noShards
	}
	return &l.Serving
}

var noShards Shards
