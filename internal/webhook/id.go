// Package webhook holds Doorbell's nouns (events, endpoints, deliveries and
// attempts) and their rules. It does no I/O.
package webhook

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
)

// Stamp orders things by time: Unix milliseconds above a 16-bit counter.
type Stamp int64

const counterBits = 16

// StampAt returns the lowest stamp of t's millisecond.
func StampAt(t time.Time) Stamp { return Stamp(t.UnixMilli() << counterBits) }

// Time returns the stamp's millisecond.
func (s Stamp) Time() time.Time { return time.UnixMilli(int64(s >> counterBits)).UTC() }

// Stamper hands out rising stamps, whatever the wall clock does.
type Stamper struct{ last atomic.Int64 }

// Next returns a stamp for now that is above floor and above every earlier one.
func (s *Stamper) Next(now time.Time, floor Stamp) Stamp {
	// A random start keeps nodes apart within one millisecond.
	clock := int64(StampAt(now)) + rand.Int64N(1<<(counterBits-1))
	for {
		last := s.last.Load()
		next := max(last, int64(floor)) + 1
		if next < int64(StampAt(now)) {
			next = clock
		}
		if s.last.CompareAndSwap(last, next) {
			return Stamp(next)
		}
	}
}

// AccountKey stands for an account's name in rows and ids. Zero is no account.
type AccountKey int64

// ID is a stamp and the account that it belongs to. Users see it as a ULID
// behind a prefix, so every id says whose it is without a look-up.
type ID struct {
	Stamp   Stamp
	Account AccountKey
}

// Kind is the prefix that says what an id names.
type Kind string

// The kinds of id.
const (
	KindEvent    Kind = "evt_"
	KindEndpoint Kind = "ep_"
	KindAttempt  Kind = "att_"
	KindJob      Kind = "job_"
	KindKey      Kind = "key_"
	KindSignIn   Kind = "sin_"
	KindAudit    Kind = "aud_"
	KindNode     Kind = "node_"
)

// Format returns id as users see it.
func (k Kind) Format(id ID) string {
	var raw ulid.ULID
	binary.BigEndian.PutUint64(raw[:8], uint64(id.Stamp))
	binary.BigEndian.PutUint64(raw[8:], uint64(id.Account))
	var text [ulid.EncodedSize]byte
	_ = raw.MarshalTextTo(text[:]) // fails only on a buffer of another size
	return string(k) + string(text[:])
}

// Parse reads what Format wrote.
func (k Kind) Parse(text string) (ID, bool) {
	rest, prefixed := strings.CutPrefix(strings.TrimSpace(text), string(k))
	raw, err := ulid.ParseStrict(rest)
	id := ID{Stamp(binary.BigEndian.Uint64(raw[:8])), AccountKey(binary.BigEndian.Uint64(raw[8:]))}
	return id, prefixed && err == nil && id.Stamp > 0 && id.Account >= 0
}

// IsZero reports whether id names nothing.
func (id ID) IsZero() bool { return id.Stamp == 0 }

// Noun returns what an id of this kind names.
func (k Kind) Noun() string { return nouns[k] }

var nouns = map[Kind]string{KindEvent: "event", KindEndpoint: "endpoint", KindAttempt: "attempt", KindJob: "job", KindKey: "key"}
