package receiver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Reconcile follows a feed into the inbox, and returns nil when ctx ends. Events that are
// delivered too take effect once. Its cursor commits together with the events before it.
//
// It outlasts outages of the sender and the database. It returns an error only where
// a person is needed: a wrong URL or key, or [ErrGap].
func (in *Inbox) Reconcile(ctx context.Context, feed Feed) error {
	feed.URL, feed.Key = strings.TrimRight(strings.TrimSpace(feed.URL), "/"), strings.TrimSpace(feed.Key)
	if err := feed.check(); err != nil {
		return err
	}
	r := reconciler{Inbox: in, feed: feed}
	for backoff := time.Duration(0); ctx.Err() == nil; pause(ctx, backoff, nil) {
		switch err := r.step(ctx); {
		case errors.Is(err, ErrGap), errors.Is(err, errRefused):
			return err
		case err != nil:
			report(ctx, "reading the feed", err)
			r.listing, backoff = false, min(2*backoff+250*time.Millisecond, 30*time.Second)
		default:
			backoff = 0
		}
	}
	return nil
}

type reconciler struct {
	*Inbox
	feed Feed
	// listing says that the last page was of whatever is left. Retention spares
	// single events, so a gap may follow such a page, and is no news.
	listing bool
}

// cursor is the last event read, or zero.
type cursor struct {
	event     string
	createdAt int64
}

func (r *reconciler) step(ctx context.Context) error {
	var c cursor
	err := r.db.QueryRowContext(ctx, "SELECT event, created_at FROM doorbell_inbox_cursors WHERE feed = $1", r.feed.cursorName()).Scan(&c.event, &c.createdAt)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	events, err := r.readOn(ctx, c)
	if err != nil || len(events) == 0 {
		return err
	}
	defer r.wake()
	return r.transact(ctx, func(tx *sql.Tx) error {
		for _, m := range events {
			if !r.feed.wants(m) {
				continue
			}
			if err := insert(ctx, tx, m); err != nil {
				return err
			}
		}
		// Another process may be further on. Setting it back costs only some duplicates.
		last := events[len(events)-1]
		_, err := tx.ExecContext(ctx, `INSERT INTO doorbell_inbox_cursors (feed, event, created_at) VALUES ($1, $2, $3)
			ON CONFLICT (feed) DO UPDATE SET event = excluded.event, created_at = excluded.created_at`,
			r.feed.cursorName(), last.ID, last.CreatedAt.UnixMicro())
		return err
	})
}

func (r *reconciler) readOn(ctx context.Context, c cursor) ([]Message, error) {
	if c.event == "" {
		// Events older than Remember may have taken effect, and been forgotten.
		c.createdAt = max(r.feed.Since.UnixMicro(), time.Now().Add(-r.options.Remember).UnixMicro(), 0)
		return r.list(ctx, c)
	}
	p, err := r.feed.read(ctx, url.Values{"after": {c.event}})
	switch {
	case !errors.Is(err, ErrGap):
		r.listing = false
		return p.Data, err
	case r.listing:
	case r.feed.OnGap == nil:
		return nil, ErrGap
	default:
		if err := r.feed.OnGap(ctx); err != nil {
			return nil, fmt.Errorf("OnGap: %w", err)
		}
	}
	return r.list(ctx, c)
}

// list returns the next events that the sender still has, whatever is gone before them.
func (r *reconciler) list(ctx context.Context, c cursor) ([]Message, error) {
	r.listing = true
	query := url.Values{"order": {"asc"}, "created[gte]": {time.UnixMicro(c.createdAt).UTC().Format(time.RFC3339Nano)}}
	for {
		p, err := r.feed.read(ctx, query)
		if err != nil || len(p.Data) == 0 {
			return nil, err
		}
		// An account's ids rise, and several events may share the cursor's time.
		if later := slices.DeleteFunc(p.Data, func(m Message) bool { return m.ID <= c.event }); len(later) > 0 {
			return later, nil
		}
		if p.NextCursor == "" {
			pause(ctx, 2*time.Second, nil) // the sender holds no call that finds something
			return nil, nil
		}
		query.Set("cursor", p.NextCursor)
	}
}
