package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const stepDeliveries = 4 * stepRows

// What the archive gets at once, if there is as much.
const (
	pieceEvents = 50_000
	pieceBytes  = 512 << 20
)

// Purge removes the events from before a time with their deliveries and attempts,
// and the jobs that had finished by then. The archive, if there is one, gets them
// first. An event that a delivery still waits on stays.
func (s *Store) Purge(ctx context.Context, before time.Time, archive Archiver) error {
	if _, err := s.dropSlices(ctx, webhook.StampAt(before), archive); err != nil {
		return err
	}
	// It may run beside a server.
	write := func(ctx context.Context, fn func(*change) error) error {
		defer giveTurn(ctx, time.Now())
		return s.write(ctx, fn)
	}
	if _, err := s.thin(ctx, stretch{0, webhook.StampAt(before) - 1}, math.MaxInt, archive, write); err != nil {
		return err
	}
	return s.purgeJobs(ctx, before)
}

// giveTurn rests after a write. Another process's writer polls for SQLite's lock, and must find it free.
func giveTurn(ctx context.Context, began time.Time) {
	routine.Pause(ctx, min(2*time.Since(began), 200*time.Millisecond))
}

// stretch is the stamps above after, up to and including last.
type stretch struct{ after, last webhook.Stamp }

// candidate is an event that nothing waited on when it was found.
type candidate struct {
	id       webhook.ID
	test     bool
	bytes    int // about what its history takes in memory
	archived digest
}

// purgeStep is what one transaction removes.
type purgeStep struct {
	stretch
	events []*candidate
}

// piece is the steps that are archived together.
type piece struct {
	steps   []purgeStep
	reached webhook.Stamp
	kept    int // events that it passed over
}

// thin removes a stretch's events in small steps. It stops early once it has
// passed over maxKept that must stay, and returns how far it came.
func (s *Store) thin(ctx context.Context, left stretch, maxKept int, archive Archiver, write func(context.Context, func(*change) error) error) (webhook.Stamp, error) {
	for left.after < left.last && maxKept > 0 {
		p, err := s.findPiece(s.db.reader(ctx), left, "queue", maxKept, archive != nil)
		if err == nil && archive != nil {
			err = s.archive(ctx, p, archive)
		}
		if err != nil {
			return left.after, err
		}
		for _, step := range p.steps {
			if err := write(ctx, func(c *change) error { return c.purge(step, archive != nil) }); err != nil {
				return left.after, err
			}
		}
		left.after, maxKept = p.reached, maxKept-p.kept
	}
	return left.after, nil
}

// listedIn is the condition that a table has a row for the event e.
func listedIn(table string) string {
	return "EXISTS (SELECT 1 FROM " + table + " WHERE event = e.id AND account = e.account LIMIT 1 OFFSET 0)"
}

// findPiece passes over the events that the table keeper lists. Without an archive, a piece is one step.
func (s *Store) findPiece(q reader, in stretch, keeper string, maxKept int, archiving bool) (piece, error) {
	weight := "0"
	if archiving {
		weight = `size + 512 * (SELECT count(*) FROM deliveries WHERE event = e.id AND account = e.account)
			+ (SELECT coalesce(sum(512 + length(body)), 0) FROM attempts WHERE event = e.id AND account = e.account)`
	}
	p := piece{reached: in.after}
	for events, bytes := 0, 0; p.reached < in.last && p.kept < maxKept && events < pieceEvents && bytes < pieceBytes; {
		step := purgeStep{stretch: stretch{p.reached, in.last}}
		found, err := nextEvents(q, step.stretch)
		strays := err == nil && len(found) == 0
		if p.kept += len(found); strays {
			// An attempt can end after its event was cancelled and removed.
			found, err = nextStamps(q, "attempts", "event", step.stretch)
		}
		if err != nil || len(found) == 0 {
			p.reached = in.last
			return p, err
		}
		step.last = found[len(found)-1]
		step.events, err = collect(q, stmt("SELECT id, account, test <> 0, "+weight+" FROM events e WHERE id > ? AND id <= ? AND NOT "+listedIn(keeper)+
			" ORDER BY id, account", step.after, step.last), func(r row) (*candidate, error) {
			var e candidate
			err := r.Scan(&e.id.Stamp, &e.id.Account, &e.test, &e.bytes)
			bytes += e.bytes
			return &e, err
		})
		if err != nil {
			return p, err
		}
		p.reached, p.kept, events = step.last, p.kept-len(step.events), events+len(step.events)
		if len(step.events) > 0 || strays {
			if p.steps = append(p.steps, step); !archiving {
				break
			}
		}
	}
	return p, nil
}

// nextEvents ends a step early where its events have many deliveries each.
func nextEvents(q querier, in stretch) ([]webhook.Stamp, error) {
	found, err := nextStamps(q, "events", "id", in)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	cut, err := collect(q, stmt("SELECT event FROM deliveries WHERE event >= ? AND event <= ? ORDER BY event LIMIT 1 OFFSET ?",
		found[0], found[len(found)-1], stepDeliveries), scalar[webhook.Stamp])
	return slices.DeleteFunc(found, func(id webhook.Stamp) bool { return len(cut) > 0 && id > cut[0] }), err
}

func nextStamps(q querier, table, column string, in stretch) ([]webhook.Stamp, error) {
	return collect(q, stmt("SELECT "+column+" FROM "+table+" WHERE "+column+" > ? AND "+column+" <= ? ORDER BY "+column+" LIMIT ?",
		in.after, in.last, stepRows), scalar[webhook.Stamp])
}

var (
	markPurged = &bulk{statement: "UPDATE accounts SET purged = ? WHERE id = ? AND purged < ?"}
	purgeEvent = &bulk{statement: "DELETE FROM events WHERE id = ? AND account = ?"}
)

// purge looks at the events again under their accounts' locks, which replays and resends take too.
func (c *change) purge(step purgeStep, archiving bool) error {
	accounts := map[webhook.AccountKey]string{}
	for _, e := range step.events {
		accounts[e.id.Account] = ""
	}
	c.lock(accounts)
	waiting := map[webhook.ID]bool{}
	err := c.tx.query("SELECT event, account FROM queue WHERE event > ? AND event <= ?", func(r row) error {
		id, err := scanID(r)
		waiting[id] = true
		return err
	}, step.after, step.last)
	var now map[webhook.ID]digest
	if err == nil && archiving {
		now, err = digests(c.tx, step.after, step.last)
	}
	if err != nil {
		return err
	}
	var doomed []webhook.ID
	newest := map[webhook.AccountKey]webhook.Stamp{}
	for _, e := range step.events {
		if waiting[e.id] || !e.test && now[e.id] != e.archived {
			continue
		}
		if doomed = append(doomed, e.id); !e.test {
			newest[e.id.Account] = e.id.Stamp
		}
	}
	c.markPurged(newest)
	c.tx.apply(purgeEvent, idArgs(doomed), nil)
	for _, table := range []string{"attempts", "deliveries"} {
		_, err := c.tx.exec("DELETE FROM "+table+" WHERE event > ? AND event <= ? AND NOT EXISTS (SELECT 1 FROM events WHERE id = "+
			table+".event AND account = "+table+".account LIMIT 1 OFFSET 0)", step.after, step.last)
		if err != nil {
			return err
		}
	}
	return nil
}

// markPurged notes the newest event that each of some locked accounts loses.
func (c *change) markPurged(newest map[webhook.AccountKey]webhook.Stamp) {
	var marks []values
	for account, stamp := range newest {
		marks = append(marks, values{int64(stamp), int64(account), int64(stamp)})
	}
	c.tx.apply(markPurged, marks, nil)
}
