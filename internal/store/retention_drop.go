package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// What may be moved out of a slice while publishing stands still.
const (
	maxSpared      = 1000
	maxSparedBytes = 8 << 20
)

// errCrowded means that too much of a slice must stay, so that it has to be thinned instead.
var errCrowded = errors.New("too many events of the slice are still needed")

// dropSlices drops the slices that lie before a stamp, oldest first. It returns the
// one at which it stopped, which reaches past the stamp or is in use, if there is one.
func (s *Store) dropSlices(ctx context.Context, before webhook.Stamp, archive Archiver) (*slice, error) {
	pg, sliced := s.db.(*postgresEngine)
	if !sliced {
		return nil, nil
	}
	all, err := listSlices(pg.reader(ctx))
	for _, sl := range all {
		if sl.high > before {
			return &sl, nil
		}
		if err := s.dropSlice(ctx, pg, sl, archive); err != nil && !errors.Is(err, errCrowded) {
			return &sl, unlessInUse(err)
		}
	}
	return nil, err
}

// dropSlice has triggers spare each event that changes from now on, so that the
// others can be archived at leisure, and dropped without another look.
func (s *Store) dropSlice(ctx context.Context, pg *postgresEngine, sl slice, archive Archiver) error {
	if err := checkRoom(pg.reader(ctx), sl, "queue"); err != nil {
		return err
	}
	var watch []string
	for _, table := range historyTables {
		watch = append(watch, fmt.Sprintf("CREATE OR REPLACE TRIGGER spare AFTER INSERT OR UPDATE ON %s FOR EACH ROW EXECUTE FUNCTION spare(%s)", sl.of(table), stampColumn[table]))
	}
	err := pg.alterSlice(ctx, sl, sl.lockedToDrop(), func(t tx) error {
		// Thinning leaves its marks behind.
		forget := "DELETE FROM spared WHERE " + sl.holds("event") + " AND NOT EXISTS (SELECT 1 FROM " + sl.of("events") + " WHERE id = event AND account = spared.account OFFSET 0)"
		return execAll(t, slices.Concat([]string{forget}, watch, []string{sl.spareWaiting()})...)
	})
	if err == nil {
		err = checkRoom(pg.reader(ctx), sl, "spared")
	}
	if err == nil && archive != nil {
		err = s.archiveSlice(ctx, sl, archive)
	}
	if err == nil {
		err = s.markSlicePurged(ctx, sl)
	}
	if err != nil {
		return err
	}
	return pg.alterSlice(ctx, sl, sl.lockedToDrop(), func(t tx) error {
		// A replay or a resend reads its event before it queues, so it has either committed by now or will not find it.
		if err := execAll(t, lockAll(historyTables), sl.spareWaiting()); err != nil {
			return err
		}
		if err := checkRoom(t, sl, "spared"); err != nil {
			return err
		}
		return execAll(t, sl.dropStatements()...)
	})
}

func (sl slice) lockedToDrop() []string { return slices.Concat(historyTables, restTables, sl.tables()) }

func (sl slice) spareWaiting() string {
	return "INSERT INTO spared SELECT event, account FROM queue WHERE " + sl.holds("event") + " ON CONFLICT DO NOTHING"
}

// checkRoom refuses if the slice's events that the table keeper lists are too much to move to the rest.
func checkRoom(q querier, sl slice, keeper string) error {
	var events, bytes, restBytes int64
	err := q.query(`SELECT count(*), coalesce(sum((SELECT size FROM events WHERE id = kept.event AND account = kept.account)), 0)::bigint,
		pg_relation_size('events_rest') FROM (SELECT event, account FROM `+keeper+" WHERE event >= ? AND event < ? ORDER BY event LIMIT ?) kept",
		func(r row) error { return r.Scan(&events, &bytes, &restBytes) }, sl.low, sl.high, maxSpared+1)
	if err == nil && (events > maxSpared || bytes > maxSparedBytes || events > 0 && restBytes > maxRestBytes/4) {
		return errCrowded
	}
	return err
}

// dropStatements move the spared events to the rest, and drop the others.
func (sl slice) dropStatements() (statements []string) {
	for _, table := range historyTables {
		statements = append(statements,
			fmt.Sprintf("ALTER TABLE %s DETACH PARTITION %s", table, sl.of(table)),
			fmt.Sprintf("INSERT INTO %s_rest SELECT kept.* FROM spared, LATERAL (SELECT * FROM %s WHERE %s = spared.event AND account = spared.account OFFSET 0) kept WHERE %s",
				table, sl.of(table), stampColumn[table], sl.holds("spared.event")),
			"DROP TABLE "+sl.of(table))
	}
	return append(statements, "DELETE FROM spared WHERE "+sl.holds("event"), fmt.Sprintf("DELETE FROM slices WHERE low = %d", sl.low))
}

// archiveSlice notes its progress, since a slice can take hours.
func (s *Store) archiveSlice(ctx context.Context, sl slice, archive Archiver) error {
	for left := (stretch{max(sl.low-1, sl.archived), sl.high - 1}); left.after < left.last; {
		p, err := s.findPiece(s.db.reader(ctx), left, "spared", math.MaxInt, true)
		if err == nil {
			err = s.archive(ctx, p, archive)
		}
		if err == nil {
			err = s.db.transactApart(ctx, func(t tx) error {
				_, err := t.exec("UPDATE slices SET archived = ? WHERE low = ?", p.reached, sl.low)
				return err
			})
		}
		if err != nil {
			return err
		}
		left.after = p.reached
	}
	return nil
}

// markSlicePurged notes the newest event that each account is about to lose.
func (s *Store) markSlicePurged(ctx context.Context, sl slice) error {
	for after := webhook.AccountKey(0); ; {
		ids, err := collect(s.db.reader(ctx), stmt(`SELECT coalesce((SELECT id FROM events e WHERE account = a.id AND test = 0 AND id >= ? AND id < ? AND id > a.purged
			AND NOT `+listedIn("spared")+` ORDER BY account DESC, id DESC LIMIT 1), 0), id
			FROM accounts a WHERE id > ? AND EXISTS (SELECT 1 FROM slices WHERE low = ?) ORDER BY id LIMIT ?`, sl.low, sl.high, after, sl.low, stepRows), scanID)
		if err != nil || len(ids) == 0 {
			return err
		}
		accounts, newest := map[webhook.AccountKey]string{}, map[webhook.AccountKey]webhook.Stamp{}
		for _, id := range ids {
			if after = id.Account; id.Stamp != 0 {
				accounts[id.Account], newest[id.Account] = "", id.Stamp
			}
		}
		if len(newest) == 0 {
			continue
		}
		err = s.write(ctx, func(c *change) error {
			c.lock(accounts)
			c.markPurged(newest)
			return nil
		})
		if err != nil {
			return err
		}
	}
}
