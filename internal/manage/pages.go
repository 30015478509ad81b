package manage

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/internal/store"
)

// Room is counted in bytes of a full page. A short page that is as full takes as much.
const (
	wholePage      = store.MaxPageBytes
	shortPageBytes = 1 << 20

	customerPageRoom = 2 * wholePage // for each account
	operatorPageRoom = 8 * wholePage
)

// sharedPages is the room of all customers together. While that for full pages is taken, pages
// are short, since waiting for it would let a few slow readers hold up every other account.
type sharedPages struct{ full, short *semaphore.Weighted }

// newSharedPages gives full pages these bytes, and short ones half as many.
func newSharedPages(bytes int64) sharedPages {
	return sharedPages{semaphore.NewWeighted(bytes), semaphore.NewWeighted(bytes / 2 / shortPageBytes * wholePage)}
}

// take reserves a whole page, and says where and how long it may be.
func (p sharedPages) take(ctx context.Context) (room *semaphore.Weighted, maxBytes int, _ error) {
	if p.full.TryAcquire(wholePage) {
		return p.full, wholePage, nil
	}
	return p.short, shortPageBytes, awaitRoom(ctx, p.short, wholePage)
}

// readPage waits until the caller has room for a whole page, and keeps what
// the page then takes until ctx ends, which is when the reply has been written.
func readPage[T any](ctx context.Context, s *Session, size func(T) int, read func(maxBytes int) (store.List[T], error)) (page store.List[T], err error) {
	own := s.service.operatorPages
	if s.isCustomer() {
		own = s.service.allowance(s.key.ID.Account).pages
	}
	if err := awaitRoom(ctx, own, wholePage); err != nil {
		return page, err
	}
	var held int64
	giveBack := func(room *semaphore.Weighted) {
		if room.Release(wholePage - held); held > 0 {
			context.AfterFunc(ctx, func() { room.Release(held) })
		}
	}
	defer giveBack(own)
	maxBytes := wholePage
	if s.isCustomer() {
		var shared *semaphore.Weighted
		if shared, maxBytes, err = s.service.customerPages.take(ctx); err != nil {
			return page, err
		}
		defer giveBack(shared)
	}
	page, err = read(maxBytes)
	for _, item := range page.Items {
		held = min(held+int64(size(item))*int64(wholePage/maxBytes), wholePage)
	}
	return page, err
}
