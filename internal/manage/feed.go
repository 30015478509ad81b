package manage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/doorbellhq/doorbell/internal/feed"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// MaxWait is the longest that a list call is held.
	MaxWait = time.Minute
	// maxCustomerFeeds is how many streams and waiting calls an account's keys may have open.
	maxCustomerFeeds = 50
	checkKeyEvery    = 500 * time.Millisecond
	streamPage       = 200
	streamPageBytes  = 1 << 20
)

// ErrFeedClosed means that the server is stopping.
var ErrFeedClosed = errors.New("the feed is closed")

// EventQuery picks events.
type EventQuery struct {
	Account string
	After   string // an event's id: read on from it, oldest first
	Wait    time.Duration
	store.EventFilter
}

// scopeEvents fills in the query's account, and returns the stamp to read on from.
func (s *Session) scopeEvents(query *EventQuery) (after webhook.Stamp, _ error) {
	in, err := s.account(Read, query.Account)
	if err == nil && query.Type != "" {
		err = webhook.CheckPattern("type", query.Type)
	}
	if err == nil {
		if _, ok := webhook.KindEvent.Parse(query.After); query.After != "" && !ok {
			return 0, webhook.Invalid("after", "is not an event's id")
		}
		after, err = s.filterID(Read, &in, webhook.KindEvent, query.After)
	}
	query.EventFilter.Account = in.key
	return after, err
}

// Events lists events. With Wait, an empty page is held until there is something.
func (s *Session) Events(ctx context.Context, query EventQuery, page store.Page) (events store.List[*webhook.Event], _ error) {
	after, err := s.scopeEvents(&query)
	if err != nil {
		return events, err
	}
	if after != 0 {
		if page.Ascending = true; page.After == nil {
			page.After = &store.Cursor{int64(after), int64(query.EventFilter.Account)}
		}
	}
	list := s.store.ListEvents
	if after != 0 {
		list = s.readOn
	}
	read := func(maxBytes int) (store.List[*webhook.Event], error) {
		query.MaxBytes = maxBytes
		return list(ctx, query.EventFilter, page)
	}
	if query.Wait == 0 {
		return readPage(ctx, s, (*webhook.Event).Size, read)
	}
	if query.Wait > MaxWait {
		return events, webhook.Invalid("wait", "must be at most %s", webhook.Duration(MaxWait))
	}
	reader, err := s.openReader(query.EventFilter.Account)
	if err != nil {
		return events, err
	}
	defer reader.Close()
	for deadline, news := time.Now().Add(query.Wait), true; news; {
		reader.Take(0)
		if events, err = readPage(ctx, s, (*webhook.Event).Size, read); err != nil || len(events.Items) > 0 {
			break
		}
		if news, err = s.await(ctx, reader, deadline); errors.Is(err, ErrFeedClosed) {
			err = nil
		}
	}
	return events, err
}

// readOn lists the events after the page's cursor, or refuses if some are gone. It
// looks afterwards, so that a purge in between cannot make it skip any.
func (s *Session) readOn(ctx context.Context, filter store.EventFilter, page store.Page) (store.List[*webhook.Event], error) {
	events, err := s.store.ListEvents(ctx, filter, page)
	if err == nil {
		err = s.store.CheckWhole(ctx, filter.Account, webhook.Stamp(page.After[0]))
	}
	return events, err
}

func (s *Session) openReader(account webhook.AccountKey) (*feed.Reader, error) {
	if account == 0 {
		return nil, webhook.Refuse(webhook.CodeMissing, "account", "is required to follow events")
	}
	if s.isCustomer() {
		return s.service.Hub.Open(account, maxCustomerFeeds)
	}
	return s.service.Hub.Open(account, 0)
}

// await waits for news until the deadline, or until the caller's key is revoked.
func (s *Session) await(ctx context.Context, reader *feed.Reader, deadline time.Time) (news bool, _ error) {
	for !news && time.Now().Before(deadline) {
		select {
		case _, news = <-reader.Ready:
			if !news {
				return false, ErrFeedClosed
			}
		case <-time.After(min(checkKeyEvery, time.Until(deadline))):
		case <-ctx.Done():
			return false, ctx.Err()
		}
		if _, err := s.service.session(ctx, s.credential); err != nil {
			return false, err
		}
	}
	return news, nil
}

// Stream follows an account's events, and skips none.
type Stream struct {
	session *Session
	reader  *feed.Reader
	filter  store.EventFilter
	after   webhook.Stamp
	behind  bool
}

// OpenStream starts after the query's event, or else with the next one published.
func (s *Session) OpenStream(ctx context.Context, query EventQuery) (*Stream, error) {
	after, err := s.scopeEvents(&query)
	if err != nil {
		return nil, err
	}
	reader, err := s.openReader(query.EventFilter.Account)
	if err != nil {
		return nil, err
	}
	stream := &Stream{session: s, reader: reader, filter: query.EventFilter, after: after, behind: after != 0}
	if stream.filter.MaxBytes = streamPageBytes; after == 0 {
		stream.after, err = s.store.LastEvent(ctx, stream.filter.Account)
	} else {
		err = s.store.CheckWhole(ctx, stream.filter.Account, after)
	}
	if err != nil {
		reader.Close()
		return nil, err
	}
	return stream, nil
}

// Position returns an id that a later stream can resume from.
func (f *Stream) Position() webhook.ID {
	return webhook.ID{Stamp: max(f.after, 1), Account: f.filter.Account}
}

// OnStop has stop called if the server stops while the stream is open.
func (f *Stream) OnStop(stop func()) { f.reader.OnStop(stop) }

// Close ends the stream.
func (f *Stream) Close() { f.reader.Close() }

// Next returns the next events, or none after about idle.
func (f *Stream) Next(ctx context.Context, idle time.Duration) ([]*webhook.Event, error) {
	if !f.behind {
		news, err := f.session.await(ctx, f.reader, time.Now().Add(idle))
		if err != nil {
			return nil, err
		}
		// After a quiet spell the store is asked too, in case a commit went unheard of.
		if events, complete := f.reader.Take(f.after); complete && news {
			if len(events) > 0 {
				f.after = events[len(events)-1].ID.Stamp
			}
			return slices.DeleteFunc(events, func(e *webhook.Event) bool { return !webhook.TypeMatches(f.filter.Type, e.Type) }), nil
		}
	} else if f.reader.Stopped() {
		return nil, ErrFeedClosed
	} else if _, err := f.session.service.session(ctx, f.session.credential); err != nil {
		return nil, err
	}
	return f.read(ctx)
}

func (f *Stream) read(ctx context.Context) ([]*webhook.Event, error) {
	st := f.session.store
	last, err := st.LastEvent(ctx, f.filter.Account)
	if f.behind = false; err != nil || last <= f.after {
		return nil, err
	}
	page := store.Page{Limit: streamPage, Ascending: true, After: &store.Cursor{int64(f.after), int64(f.filter.Account)}}
	events, err := f.session.readOn(ctx, f.filter, page)
	if err != nil {
		return nil, err
	}
	if n := len(events.Items); n > 0 {
		f.after = events.Items[n-1].ID.Stamp
	}
	if f.behind = events.Next != nil; !f.behind {
		f.after = max(f.after, last)
	}
	return events.Items, nil
}
