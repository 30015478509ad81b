package bench

import (
	"math/bits"
	"sync/atomic"
)

const bitsPerChunk = 1 << 20

type chunk [bitsPerChunk / 64]atomic.Uint64

// bitset is a lock-free set of uint32 that takes memory only where it is used.
type bitset [1 << 32 / bitsPerChunk]atomic.Pointer[chunk]

// add reports whether n is new to the set.
func (s *bitset) add(n uint32) bool {
	bit := uint64(1) << (n % 64)
	return s.chunk(n / bitsPerChunk)[n%bitsPerChunk/64].Or(bit)&bit == 0
}

func (s *bitset) chunk(index uint32) *chunk {
	if s[index].Load() == nil {
		s[index].CompareAndSwap(nil, new(chunk))
	}
	return s[index].Load()
}

// countMissingFrom counts the members of s that other lacks.
func (s *bitset) countMissingFrom(other *bitset) (count int64) {
	for index := range uint32(len(s)) {
		ours := s[index].Load()
		if ours == nil {
			continue
		}
		theirs := other.chunk(index)
		for i := range ours {
			count += int64(bits.OnesCount64(ours[i].Load() &^ theirs[i].Load()))
		}
	}
	return count
}
