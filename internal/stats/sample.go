package stats

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	worstFew = 10
	// countingShare keeps the counting of a huge queue to a small part of one core.
	countingShare = 50
)

// Sample is the state of the whole installation, as of a few seconds ago. It is never changed.
type Sample struct {
	Waiting int64
	Oldest  time.Time // zero if none waits
	// These hold the worst few, worst first.
	Endpoints, Accounts []store.Backlogged
	Failing             []store.Failing
	FailingCount        int64
	OldestEvent         time.Time

	next time.Time
}

// Sample returns the last one.
func (r *Recorder) Sample() *Sample { return r.sample.Load() }

func (r *Recorder) resample(ctx context.Context) (err error) {
	start, s := time.Now(), &Sample{}
	if start.Before(r.Sample().next) {
		return nil
	}
	if err := s.countBacklog(ctx, r.store); err != nil {
		return err
	}
	if s.Failing, s.FailingCount, err = r.store.FailingLongest(ctx, worstFew); err != nil {
		return err
	}
	if s.OldestEvent, err = r.store.OldestEvent(ctx); err != nil {
		return err
	}
	s.next = start.Add(min(countingShare*time.Since(start), time.Minute))
	r.sample.Store(s)
	return nil
}

func (s *Sample) countBacklog(ctx context.Context, st *store.Store) error {
	backlogs, err := st.Backlogs(ctx)
	if err != nil {
		return err
	}
	accounts := map[webhook.AccountKey]store.Backlogged{}
	for _, b := range backlogs {
		if s.Waiting += b.Waiting; s.Oldest.IsZero() || b.Oldest.Before(s.Oldest) {
			s.Oldest = b.Oldest
		}
		// Accounts that are being deleted have no name to tell them apart by.
		if key := b.Endpoint.Account; b.Account != "" {
			accounts[key] = store.Backlogged{Account: b.Account, Waiting: accounts[key].Waiting + b.Waiting}
		}
	}
	largest := slices.SortedFunc(maps.Values(accounts), func(a, b store.Backlogged) int { return cmp.Compare(b.Waiting, a.Waiting) })
	s.Endpoints, s.Accounts = slices.Clone(backlogs[:min(len(backlogs), worstFew)]), slices.Clone(largest[:min(len(largest), worstFew)])
	return nil
}
