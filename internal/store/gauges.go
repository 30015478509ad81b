package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Backlogged is an endpoint with deliveries waiting.
type Backlogged struct {
	Endpoint webhook.ID
	Account  string
	Waiting  int64
	Oldest   time.Time
}

// Backlogs counts the queue by endpoint, largest first. It reads the whole of one index.
func (s *Store) Backlogs(ctx context.Context) ([]Backlogged, error) {
	now := time.Now().UnixMilli()
	return collect(s.db.reader(ctx), stmt(`SELECT endpoint, endpoints.account, `+accountName("endpoints")+`, waiting, oldest
		FROM (SELECT endpoint, count(*) AS waiting, min(queued_at) AS oldest FROM queue GROUP BY endpoint) counted
		CROSS JOIN endpoints WHERE endpoints.id = counted.endpoint ORDER BY waiting DESC, endpoint`), func(r row) (b Backlogged, err error) {
		var oldest int64
		err = r.Scan(&b.Endpoint.Stamp, &b.Endpoint.Account, &b.Account, &b.Waiting, &oldest)
		b.Oldest = moment(min(oldest, now)) // a resend has a stamp there
		return b, err
	})
}

// Failing is an endpoint whose last attempt failed.
type Failing struct {
	Endpoint webhook.ID
	Account  string
	Since    time.Time
}

// FailingLongest returns the first few of the enabled endpoints that are failing, and how many there are.
func (s *Store) FailingLongest(ctx context.Context, few int) (longest []Failing, count int64, err error) {
	longest, err = collect(s.db.reader(ctx), stmt(`SELECT endpoint, account, `+accountName("worst")+`, failing_since, failing FROM (
		SELECT endpoint, account, failing_since, count(*) OVER () AS failing FROM lanes
		WHERE failing_since > 0 AND (SELECT status FROM endpoints WHERE id = lanes.endpoint) = 'enabled' ORDER BY failing_since LIMIT ?) worst`, few),
		func(r row) (f Failing, err error) {
			var since int64
			err = r.Scan(&f.Endpoint.Stamp, &f.Endpoint.Account, &f.Account, &since, &count)
			f.Since = moment(since)
			return f, err
		})
	return longest, count, err
}

// OldestEvent returns when the oldest event that no delivery waits on was published. It is
// zero if there is none, or if very many that are waited on come before it.
func (s *Store) OldestEvent(ctx context.Context) (time.Time, error) {
	oldest, err := one(s.db.reader(ctx), stmt(`SELECT coalesce((SELECT id FROM (SELECT id, account FROM events ORDER BY id LIMIT ?) first
		WHERE NOT EXISTS (SELECT 1 FROM queue WHERE event = first.id AND account = first.account LIMIT 1 OFFSET 0) ORDER BY id LIMIT 1), 0)`, stepRows), scalar[webhook.Stamp])
	if oldest == 0 {
		return time.Time{}, err
	}
	return oldest.Time(), err
}

// Waiting returns how many events wait for the writer.
func (s *Store) Waiting() int {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	return s.writer.publications.events
}
