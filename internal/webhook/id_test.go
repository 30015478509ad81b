package webhook

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
)

// seeded gives property tests the same cases on every run.
func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// randomText joins up to most pieces.
func randomText(r *rand.Rand, most int, pieces ...string) (text string) {
	for range r.IntN(most + 1) {
		text += pieces[r.IntN(len(pieces))]
	}
	return text
}

func TestIDsReadBackAndSortByStamp(t *testing.T) {
	r := seeded()
	random := func() ID { return ID{Stamp(1 + r.Int64()>>r.IntN(63)), AccountKey(r.Int64())} }
	for range 2000 {
		a, b := random(), random()
		text := KindEvent.Format(a)
		for _, pasted := range []string{text, " " + text + "\n", strings.ToLower(text)} {
			if got, ok := KindEvent.Parse(pasted); !ok || got != a {
				t.Fatalf("%q is %v, want %v", pasted, got, a)
			}
		}
		if want := cmp.Or(cmp.Compare(a.Stamp, b.Stamp), cmp.Compare(a.Account, b.Account)); strings.Compare(text, KindEvent.Format(b)) != want {
			t.Fatalf("%v and %v sort otherwise as text", a, b)
		}
	}
}

func TestWhatIsNotAnID(t *testing.T) {
	bare := strings.TrimPrefix(KindEvent.Format(ID{StampAt(time.Now()), 7}), "evt_")
	for _, text := range []string{
		"", "evt_", bare, "ep_" + bare, "evt_" + bare + "0", "evt_" + bare[1:], "evt_" + bare[:25] + "U", "evt_" + bare[:25] + "\x00",
		"evt_" + strings.Repeat("0", 26), "evt_" + strings.Repeat("Z", 26), "evt_7" + bare[1:], KindEvent.Format(ID{1, -1}),
	} {
		if id, ok := KindEvent.Parse(text); ok {
			t.Errorf("%q is read as %v", text, id)
		}
	}
}

func TestStampsRiseWhateverTheClockDoes(t *testing.T) {
	r, now := seeded(), time.UnixMilli(1798880400000).UTC()
	var stamper Stamper
	var last Stamp
	for range 5000 {
		now = now.Add(time.Duration(r.IntN(9)-4) * time.Millisecond)
		floor := StampAt(now.Add(time.Duration(r.IntN(9)-7) * time.Millisecond))
		next := stamper.Next(now, floor)
		if next <= last || next <= floor || next.Time().Before(now) || max(last, floor) < StampAt(now) && !next.Time().Equal(now) {
			t.Fatalf("%d at %v, after %d and above %d", next, now, last, floor)
		}
		last = next
	}
}

func TestConcurrentStampsDiffer(t *testing.T) {
	var stamper Stamper
	var seen sync.Map
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 2000 {
				if _, repeated := seen.LoadOrStore(stamper.Next(time.Now(), 0), true); repeated {
					t.Error("a stamp was handed out twice")
				}
			}
		})
	}
	callers.Wait()
}
