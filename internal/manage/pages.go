package manage

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/internal/store"
)

// The payloads that pages of events and attempts may hold together.
const (
	customerPageBytes = 2 * store.MaxPageBytes // for each account
	operatorPageBytes = 8 * store.MaxPageBytes
)

// shortPageBytes ends a customer's page while all customers' room is taken. Waiting
// for that room instead would let a few slow readers hold up every other account.
const shortPageBytes = 1 << 20

// readPage waits until the caller has room for a full page, and keeps what
// the page then takes until ctx ends, which is when the reply has been written.
func readPage[T any](ctx context.Context, s *Session, size func(T) int, read func(maxBytes int) (store.List[T], error)) (store.List[T], error) {
	own := s.service.operatorPages
	if s.isCustomer() {
		own = s.service.allowance(s.key.ID.Account).pages
	}
	if err := awaitRoom(ctx, own, store.MaxPageBytes); err != nil {
		return store.List[T]{}, err
	}
	var held int64
	giveBack := func(room *semaphore.Weighted) {
		if room.Release(store.MaxPageBytes - held); held > 0 {
			context.AfterFunc(ctx, func() { room.Release(held) })
		}
	}
	defer giveBack(own)
	maxBytes := store.MaxPageBytes
	switch shared := s.service.customerPages; {
	case !s.isCustomer():
	case shared.TryAcquire(store.MaxPageBytes):
		defer giveBack(shared)
	default:
		maxBytes = shortPageBytes
	}
	page, err := read(maxBytes)
	for _, item := range page.Items {
		held = min(held+int64(size(item)), store.MaxPageBytes)
	}
	return page, err
}
