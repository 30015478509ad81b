package store

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// History is an event with all that became of it.
type History struct {
	Event      *webhook.Event
	Deliveries []DeliveryRecord
	Attempts   []*webhook.Attempt
}

// Archiver returns nil only once all of the histories, which come in the order
// of their ids, are safely written. After a failure or a crash it gets them again.
// An event that changes meanwhile is kept and comes again later, so its last history is the whole one.
type Archiver func(context.Context, iter.Seq2[*History, error]) error

// exportBytes is about how much history is in memory at once.
const exportBytes = 4 << 20

// archive hands a piece's events to the archiver, and notes what it got of each.
func (s *Store) archive(ctx context.Context, p piece, to Archiver) error {
	var events []*candidate
	for _, step := range p.steps {
		for _, e := range step.events {
			if !e.test {
				events = append(events, e)
			}
		}
	}
	if len(events) == 0 {
		return nil
	}
	failure := errUnread
	err := to(ctx, func(yield func(*History, error) bool) {
		if failure = s.export(s.db.reader(ctx), events, yield); failure != nil && !errors.Is(failure, errUnread) {
			yield(nil, failure)
		}
	})
	return cmp.Or(err, failure)
}

var errUnread = errors.New("the archive did not take all of the events")

func (s *Store) export(q reader, events []*candidate, yield func(*History, error) bool) error {
	for len(events) > 0 {
		var ids []webhook.ID
		for bytes := 0; len(ids) < min(len(events), stepRows) && bytes < exportBytes; {
			next := events[len(ids)]
			ids, bytes = append(ids, next.id), bytes+next.bytes
		}
		histories, err := s.histories(q, ids)
		if err != nil {
			return err
		}
		for _, e := range events[:len(ids)] {
			if h := histories[e.id]; h != nil {
				if e.archived = h.digest(); !yield(h, nil) {
					return errUnread
				}
			}
		}
		events = events[len(ids):]
	}
	return nil
}

// ofEvent has a limit only because that makes PostgreSQL look each event up by itself.
const ofEvent = " WHERE event = ? AND account = ? LIMIT 2000000000"

var (
	selectDeliveriesOf = &bulk{statement: "SELECT event, account, endpoint, sequence, state, reason FROM deliveries" + ofEvent}
	selectAtOnceOf     = &bulk{statement: "SELECT " + atOnceColumns + " FROM (SELECT * FROM deliveries" + ofEvent + ") ended WHERE status > 0"}
	selectAttemptsOf   = &bulk{statement: "SELECT " + attemptColumns + " FROM attempts" + ofEvent}
)

// histories returns those of the events that still exist, with the deliveries that have ended.
func (s *Store) histories(q reader, ids []webhook.ID) (map[webhook.ID]*History, error) {
	args := idArgs(ids)
	deliveries, attempts := map[webhook.ID][]DeliveryRecord{}, map[webhook.ID][]*webhook.Attempt{}
	addAttempt := func(r row) error {
		a, err := scanAttempt(r)
		id := webhook.ID{Stamp: a.Event, Account: a.ID.Account}
		attempts[id] = append(attempts[id], a)
		return err
	}
	err := cmp.Or(q.queryEach(selectAtOnceOf, args, addAttempt), q.queryEach(selectAttemptsOf, args, addAttempt),
		q.queryEach(selectDeliveriesOf, args, func(r row) error {
			var d DeliveryRecord
			err := r.Scan(&d.Event, &d.Endpoint.Account, &d.Endpoint.Stamp, &d.Sequence, &d.State, &d.Reason)
			id := webhook.ID{Stamp: d.Event, Account: d.Endpoint.Account}
			deliveries[id] = append(deliveries[id], d)
			return err
		}))
	if err != nil {
		return nil, err
	}
	// Events are read last, so that one which another process removes meanwhile is left out, not half there.
	events, err := s.events(q, ids)
	if err != nil {
		return nil, err
	}
	histories := map[webhook.ID]*History{}
	for _, e := range events {
		histories[e.ID] = newHistory(e, deliveries[e.ID], attempts[e.ID])
	}
	return histories, nil
}

func newHistory(e *webhook.Event, deliveries []DeliveryRecord, attempts []*webhook.Attempt) *History {
	slices.SortFunc(deliveries, func(a, b DeliveryRecord) int { return cmp.Compare(a.Endpoint.Stamp, b.Endpoint.Stamp) })
	slices.SortFunc(attempts, func(a, b *webhook.Attempt) int {
		return cmp.Or(cmp.Compare(a.ID.Stamp, b.ID.Stamp), cmp.Compare(a.Endpoint, b.Endpoint))
	})
	byEndpoint := map[webhook.Stamp]*DeliveryRecord{}
	for i := range deliveries {
		d := &deliveries[i]
		d.Account, d.Type, byEndpoint[d.Endpoint.Stamp] = e.Account, e.Type, d
	}
	for _, a := range attempts {
		if d := byEndpoint[a.Endpoint]; d != nil {
			d.Attempts, d.LastAttempt, d.LastStatus, d.LastError = d.Attempts+1, a.ID.Stamp, a.Status, a.Error
		}
	}
	return &History{e, deliveries, attempts}
}

// digest tells whether an event's deliveries and attempts are still the ones that were archived.
type digest uint64

var digestSeed = maphash.MakeSeed()

// fact is a delivery with its state and reason, or an attempt with its stamp.
type fact struct {
	endpoint webhook.Stamp
	number   int64
	reason   webhook.Reason
}

func (f fact) digest() digest { return digest(maphash.Comparable(digestSeed, f)) }

func (h *History) digest() (sum digest) {
	for _, d := range h.Deliveries {
		sum += fact{d.Endpoint.Stamp, int64(d.State), d.Reason}.digest()
	}
	for _, a := range h.Attempts {
		sum += fact{a.Endpoint, int64(a.ID.Stamp), ""}.digest()
	}
	return sum
}

// digests returns those of the events in (after, last] as they are now.
func digests(q querier, after, last webhook.Stamp) (map[webhook.ID]digest, error) {
	const inRange = " WHERE event > ? AND event <= ?"
	sums := map[webhook.ID]digest{}
	return sums, q.query("SELECT event, account, endpoint, state, reason FROM deliveries"+inRange+
		" UNION ALL SELECT event, account, endpoint, event, '' FROM deliveries"+inRange+" AND status > 0"+
		" UNION ALL SELECT event, account, endpoint, id, '' FROM attempts"+inRange, func(r row) error {
		var id webhook.ID
		var f fact
		err := r.Scan(&id.Stamp, &id.Account, &f.endpoint, &f.number, &f.reason)
		sums[id] += f.digest()
		return err
	}, after, last, after, last, after, last)
}
