package simulate

import (
	"slices"
	"sort"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

const leafSize = 256

// index holds positions in order, in short runs so that a change moves few.
type index struct{ leaves [][]webhook.Position }

// find returns the place of the first position at or after p, or the very end.
func (x *index) find(p webhook.Position) (leaf, i int) {
	leaf = sort.Search(len(x.leaves)-1, func(n int) bool { return x.leaves[n+1][0].Compare(p) > 0 })
	i, _ = slices.BinarySearchFunc(x.leaves[leaf], p, webhook.Position.Compare)
	return leaf, i
}

func (x *index) add(p webhook.Position) {
	if len(x.leaves) == 0 {
		x.leaves = append(x.leaves, []webhook.Position{p})
		return
	}
	leaf, i := x.find(p)
	run := slices.Insert(x.leaves[leaf], i, p)
	if x.leaves[leaf] = run; len(run) == leafSize {
		x.leaves = slices.Replace(x.leaves, leaf, leaf+1, slices.Clone(run[:leafSize/2]), append(run[:0], run[leafSize/2:]...))
	}
}

func (x *index) remove(p webhook.Position) {
	leaf, i := x.find(p)
	switch run := x.leaves[leaf]; {
	case len(run) == 1:
		x.leaves = slices.Delete(x.leaves, leaf, leaf+1)
	case i == 0:
		x.leaves[leaf] = run[1:]
	default:
		x.leaves[leaf] = slices.Delete(run, i, i+1)
	}
}

func (x *index) scan(from webhook.Position, through webhook.Class, limit int) (found []webhook.Position) {
	if len(x.leaves) == 0 {
		return nil
	}
	for leaf, i := x.find(from); leaf < len(x.leaves); leaf, i = leaf+1, 0 {
		for _, p := range x.leaves[leaf][i:] {
			if p.Class > through || len(found) == limit {
				return found
			}
			found = append(found, p)
		}
	}
	return found
}
