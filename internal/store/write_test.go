package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openForTest(t *testing.T, config Config) *Store {
	config.EncryptionKey = make([]byte, KeySize)
	s, err := Open(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close(context.Background())) })
	return s
}

func onBoth(t *testing.T, test func(*testing.T, *Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, openForTest(t, Config{Path: filepath.Join(t.TempDir(), "db")})) })
	t.Run("postgres", func(t *testing.T) { test(t, openForTest(t, Config{URL: pgtest.URL(t)})) })
}

func addEndpoint(t *testing.T, s *Store, account string) *webhook.Endpoint {
	ep, settings := &webhook.Endpoint{Account: account}, webhook.DefaultSettings()
	settings.URL = "https://hooks.test"
	must(t, ep.Configure(time.Now(), settings))
	must(t, s.CreateEndpoint(t.Context(), ep, func(*webhook.Account) error { return nil }))
	return ep
}

// matched returns count events, ready to publish.
func matched(t *testing.T, s *Store, name string, count int, data []byte) (publications []*Publication) {
	account, err := s.Account(t.Context(), name)
	must(t, err)
	for range count {
		e := &webhook.Event{Account: name, Type: "t", Data: data}
		publications = append(publications, &Publication{Event: e, Account: account, Endpoints: account.Match(&webhook.Subject{Event: e})})
	}
	return publications
}

func TestOneBadEventFailsAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ep := addEndpoint(t, s, "a")
		var handedOff []int64
		s.Listen(func(changes *Changes) {
			for _, queued := range changes.Queued {
				handedOff = append(handedOff, queued.Delivery.Sequence)
			}
		})
		publications := matched(t, s, "a", 5, []byte("1"))
		publications[2].Endpoints = []*webhook.Endpoint{ep, ep} // which the queue's key forbids
		s.Publish(publications)

		for i, p := range publications {
			if (p.Err != nil) != (i == 2) {
				t.Errorf("event %d: %v", i, p.Err)
			}
		}
		events, err := s.ListEvents(t.Context(), EventFilter{}, Page{Limit: 10})
		must(t, err)
		if len(events.Items) != 4 || !slices.Equal(handedOff, []int64{1, 2, 3, 4}) {
			t.Errorf("%d events are stored, and the sequence is %v", len(events.Items), handedOff)
		}
	})
}

func TestAFloodIsRefusedAndCostsOnlyItsAccount(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		const room = maxWaitingBytes / 2 / webhook.MaxData
		large := make([]byte, webhook.MaxData)
		// One call adds them all before the writer takes any.
		publications := slices.Concat(matched(t, s, "flood", room+2, large), matched(t, s, "quiet", 1, large))
		s.Publish(publications)
		for i, p := range publications {
			if refused := i == room || i == room+1; refused && !webhook.HasCode(p.Err, webhook.CodeOverloaded) || !refused && p.Err != nil {
				t.Errorf("event %d: %v", i, p.Err)
			}
		}
		if quiet := publications[room+2].Receipt.ID; quiet.Stamp > publications[1].Receipt.ID.Stamp {
			t.Error("the quiet account waited for more than its turn")
		}
		stored, err := one(s.db.reader(t.Context()), stmt("SELECT count(*) FROM events"), scalar[int])
		if err != nil || stored != room+1 {
			t.Errorf("%d events are stored (%v), want %d", stored, err, room+1)
		}
	})
}

func TestEventsMatchedUnderOldSettingsAreStale(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		old := matched(t, s, "a", 1, []byte("1"))
		addEndpoint(t, s, "a")
		current := matched(t, s, "a", 1, []byte("1"))
		s.Publish(slices.Concat(old, current))
		if !errors.Is(old[0].Err, ErrStale) || current[0].Err != nil || current[0].Receipt.Deliveries != 1 {
			t.Errorf("old: %+v, current: %+v", old[0], current[0])
		}
	})
}

func TestTheLogStaysBoundedUnderPublishersAndReaders(t *testing.T) {
	const publishers, size, total = 64, 256 << 10, 2 * walSizeLimit
	path := filepath.Join(t.TempDir(), "db")
	s := openForTest(t, Config{Path: path})
	incompressible := make([]byte, size)
	_, _ = rand.Read(incompressible)

	var writing, reading sync.WaitGroup
	for account := range publishers {
		publications := matched(t, s, fmt.Sprint(account), total/size/publishers, incompressible)
		writing.Go(func() {
			for _, p := range publications {
				if s.Publish([]*Publication{p}); p.Err != nil {
					t.Error(p.Err)
				}
			}
		})
	}
	var finished atomic.Bool
	for range 2 {
		reading.Go(func() {
			for !finished.Load() {
				if _, err := s.ListEvents(t.Context(), EventFilter{}, Page{Limit: 2}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var largest int64
	reading.Go(func() {
		for ; !finished.Load(); time.Sleep(5 * time.Millisecond) {
			if log, err := os.Stat(path + "-wal"); err == nil {
				largest = max(largest, log.Size())
			}
		}
	})
	writing.Wait()
	finished.Store(true)
	reading.Wait()
	if largest == 0 || largest > walSizeLimit*3/2 {
		t.Errorf("the log reached %d MiB while %d MiB were written", largest>>20, total>>20)
	}
}

func TestARepeatOrAStaleEventLeavesNoGap(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		first := addEndpoint(t, s, "a")
		stale := matched(t, s, "a", 2, []byte("1"))
		addEndpoint(t, s, "a")
		var numbers []int64
		s.Listen(func(changes *Changes) {
			for _, queued := range changes.Queued {
				if queued.Endpoint.ID == first.ID {
					numbers = append(numbers, queued.Delivery.Sequence)
				}
			}
		})
		repeated := matched(t, s, "a", 4, []byte("1"))
		for _, p := range repeated {
			p.IdempotencyKey = "once"
		}
		s.Publish(slices.Concat(stale, repeated[:3]))
		s.Publish(repeated[3:])
		s.Publish(matched(t, s, "a", 2, []byte("1")))
		if !slices.Equal(numbers, []int64{1, 2, 3}) {
			t.Errorf("the sequence is %v", numbers)
		}
	})
}
