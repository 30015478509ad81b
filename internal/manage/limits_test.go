package manage

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestRatesAndBurstsFromBothSides(t *testing.T) {
	for name, limit := range map[string]struct {
		spend                  func(*Session) error
		ownCalls, rate, bursts int
	}{
		"calls":                 {(*Session).spendCall, 0, 50, 100},
		"calls by limits.calls": {(*Session).spendCall, 8, 8, 16},
		"tests and resends":     {(*Session).spendSend, 8, 1, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := New(Config{})
			account := &webhook.Account{Key: 1}
			account.Profile.Limits.Calls = limit.ownCalls
			service.applyLimits(account)
			allowed := func(account webhook.AccountKey, role webhook.Role) (count int) {
				for range 1000 {
					// Each is another key of the account.
					if err := limit.spend(&Session{service: service, key: &webhook.Key{ID: webhook.ID{Account: account}, Role: role}}); err == nil {
						count++
					} else if !webhook.HasCode(err, webhook.CodeRateLimited) {
						t.Fatal(err)
					}
				}
				return count
			}
			for _, step := range []struct {
				after time.Duration
				want  int
			}{{0, limit.bursts}, {time.Second, limit.rate}, {time.Hour, limit.bursts}} {
				time.Sleep(step.after)
				if got := allowed(1, webhook.RoleAccount); got != step.want {
					t.Errorf("%s: %d after %v, want %d", name, got, step.after, step.want)
				}
			}
			if other, operator := allowed(2, webhook.RoleAccount), allowed(0, webhook.RoleAdmin); other < limit.bursts || operator != 1000 {
				t.Errorf("%s: another account got %d, and the operator %d", name, other, operator)
			}
		})
	}
}

func readBytes(ctx context.Context, service *Service, account webhook.AccountKey, bytes int) error {
	session := &Session{service: service, key: &webhook.Key{ID: webhook.ID{Account: account}}}
	_, err := readPage(ctx, session, func(size int) int { return size }, func(int) (store.List[int], error) {
		return store.List[int]{Items: []int{bytes}}, nil
	})
	return err
}

func TestRoomForPagesFromBothSides(t *testing.T) {
	for account, fullPages := range map[webhook.AccountKey]int{1: 2, 0: 8} {
		synctest.Test(t, func(t *testing.T) {
			service := New(Config{PageBytes: 128 << 20})
			call, answered := context.WithCancel(t.Context())
			for _, bytes := range append(slices.Repeat([]int{1 << 20}, 16), slices.Repeat([]int{16 << 20}, fullPages-1)...) {
				if err := readBytes(call, service, account, bytes); err != nil {
					t.Fatal(err)
				}
			}
			if past, other := readBytes(call, service, account, 1), readBytes(call, service, 2, 1); !webhook.HasCode(past, webhook.CodeOverloaded) || other != nil {
				t.Errorf("one too many got %v, and another account %v", past, other)
			}
			time.AfterFunc(10*time.Second-time.Millisecond, answered)
			if err := readBytes(t.Context(), service, account, 1); err != nil {
				t.Errorf("it did not wait for room: %v", err)
			}
		})
	}
}

func TestShortPagesAreBoundedForEachAccountAndForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := New(Config{PageBytes: 128 << 20})
		call, answered := context.WithCancel(t.Context())
		var pages []int
		for account := range webhook.AccountKey(37) {
			n := 0
			for readBytes(call, service, account+1, 16<<20) == nil {
				n++
			}
			pages = append(pages, n)
		}
		if want := append(slices.Repeat([]int{2}, (8+64)/2), 0); !slices.Equal(pages, want) {
			t.Errorf("accounts got %v pages, want %v", pages, want)
		}
		time.AfterFunc(time.Second, answered)
		if err := readBytes(t.Context(), service, 37, 1); err != nil {
			t.Errorf("it did not wait for room: %v", err)
		}
	})
}

func TestPagesAreShortWhileAllCustomersRoomIsTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := New(Config{PageBytes: 128 << 20})
		call, answered := context.WithCancel(t.Context())
		mebibytes := func(account webhook.AccountKey) int {
			session := &Session{service: service, key: &webhook.Key{ID: webhook.ID{Account: account}}}
			page, err := readPage(call, session, func(size int) int { return size }, func(maxBytes int) (store.List[int], error) {
				return store.List[int]{Items: []int{maxBytes}}, nil
			})
			if err != nil {
				t.Fatal(err)
			}
			return page.Items[0] >> 20
		}
		var got []int
		for _, account := range []webhook.AccountKey{1, 1, 2, 2, 3, 3, 4, 4, 5, 0} {
			got = append(got, mebibytes(account))
		}
		answered()
		synctest.Wait()
		call = t.Context()
		if got, want := append(got, mebibytes(5)), []int{16, 16, 16, 16, 16, 16, 16, 16, 1, 16, 16}; !slices.Equal(got, want) {
			t.Errorf("pages of %v MiB, want %v", got, want)
		}
	})
}
