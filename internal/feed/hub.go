// Package feed tells open streams and waiting calls of an account's new events.
// It is only a short cut: whoever falls behind reads from the store.
package feed

import (
	"sync"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	maxReaders = 10_000
	// What a reader may leave unread before it is sent back to the store.
	maxUnread      = 1024
	maxUnreadBytes = 1 << 20
)

// Hub is safe for concurrent use. Its zero value is ready.
type Hub struct {
	mu      sync.Mutex
	readers map[webhook.AccountKey]map[*Reader]struct{}
	total   int
	closed  bool
}

// Reader follows one account.
type Reader struct {
	// Ready gets a value when there is something to take, and is closed when the hub is.
	Ready chan struct{}

	hub     *Hub
	account webhook.AccountKey
	unread  []store.Published
	bytes   int
	behind  bool
	onStop  func()
}

// Open returns a reader, unless the account already has limit of them (0 for no limit).
func (h *Hub) Open(account webhook.AccountKey, limit int) (*Reader, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed, h.total >= maxReaders:
		return nil, webhook.Refuse(webhook.CodeOverloaded, "", "the server takes no more streams or waiting calls now")
	case limit > 0 && len(h.readers[account]) >= limit:
		return nil, webhook.Refuse(webhook.CodeRateLimited, "", "an account may have %d streams and waiting calls open", limit)
	case h.readers == nil:
		h.readers = map[webhook.AccountKey]map[*Reader]struct{}{}
	}
	if h.readers[account] == nil {
		h.readers[account] = map[*Reader]struct{}{}
	}
	r := &Reader{Ready: make(chan struct{}, 1), hub: h, account: account}
	h.readers[account][r] = struct{}{}
	h.total++
	return r, nil
}

// Apply is the store's listener. It never waits for a reader.
func (h *Hub) Apply(changes *store.Changes) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, published := range changes.Published {
		for r := range h.readers[published.Event.ID.Account] {
			if !r.behind {
				r.unread, r.bytes = append(r.unread, published), r.bytes+published.Event.Size()
			}
			r.wake(len(r.unread) > maxUnread || r.bytes > maxUnreadBytes)
		}
	}
	for _, account := range changes.Elsewhere {
		for r := range h.readers[account] {
			r.wake(true)
		}
	}
	if changes.Uncertain {
		for _, readers := range h.readers {
			for r := range readers {
				r.wake(true)
			}
		}
	}
}

func (r *Reader) wake(behind bool) {
	if behind {
		r.unread, r.bytes, r.behind = nil, 0, true
	}
	select {
	case r.Ready <- struct{}{}:
	default:
	}
}

// Take returns the events after a stamp that have come since the last call. If
// they may not be all, it returns none and false: read from the store.
func (r *Reader) Take(after webhook.Stamp) (events []*webhook.Event, complete bool) {
	r.hub.mu.Lock()
	unread, behind := r.unread, r.behind
	r.unread, r.bytes, r.behind = nil, 0, false
	r.hub.mu.Unlock()
	for _, published := range unread {
		if published.Previous > after {
			return nil, false
		}
		if stamp := published.Event.ID.Stamp; stamp > after {
			events, after = append(events, published.Event), stamp
		}
	}
	return events, !behind
}

// OnStop has f called if the hub closes before the reader does. It must not block.
func (r *Reader) OnStop(f func()) {
	r.hub.mu.Lock()
	defer r.hub.mu.Unlock()
	r.onStop = f
}

// Stopped reports whether the hub has closed.
func (r *Reader) Stopped() bool {
	r.hub.mu.Lock()
	defer r.hub.mu.Unlock()
	return r.hub.closed
}

// Close ends the reader.
func (r *Reader) Close() {
	h := r.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.readers[r.account], r); len(h.readers[r.account]) == 0 {
		delete(h.readers, r.account)
	}
	h.total--
}

// Close tells every reader to end, so that the server can stop.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, readers := range h.readers {
		for r := range readers {
			if close(r.Ready); r.onStop != nil {
				r.onStop()
			}
		}
	}
	h.readers, h.closed = nil, true
}
