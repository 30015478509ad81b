package manage

import (
	"context"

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
	room := s.service.operatorPages
	if s.isCustomer() {
		room = s.service.allowance(s.key.ID.Account).pages
	}
	if err := awaitRoom(ctx, room, store.MaxPageBytes); err != nil {
		return store.List[T]{}, err
	}
	var held int64
	defer func() { room.Release(store.MaxPageBytes - held) }()
	page, err := read()
	for _, item := range page.Items {
		held = min(held+int64(size(item)), store.MaxPageBytes)
	}
	if held > 0 {
		context.AfterFunc(ctx, func() { room.Release(held) })
	}
	return page, err
}
