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

// readPage waits until the caller has room for a full page, and keeps what
// the page then takes until ctx ends, which is when the reply has been written.
func readPage[T any](ctx context.Context, s *Session, size func(T) int, read func() (store.List[T], error)) (store.List[T], error) {
	rooms := []*semaphore.Weighted{s.service.operatorPages}
	if s.isCustomer() {
		rooms = []*semaphore.Weighted{s.service.allowance(s.key.ID.Account).pages, s.service.customerPages}
	}
	var held int64
	for _, room := range rooms {
		if err := awaitRoom(ctx, room, store.MaxPageBytes); err != nil {
			return store.List[T]{}, err
		}
		defer func() {
			if room.Release(store.MaxPageBytes - held); held > 0 {
				context.AfterFunc(ctx, func() { room.Release(held) })
			}
		}()
	}
	page, err := read()
	for _, item := range page.Items {
		held = min(held+int64(size(item)), store.MaxPageBytes)
	}
	return page, err
}
