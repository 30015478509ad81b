package send

import "sync"

// pooledSize holds a typical body. Keeping to one size stops a small request
// from holding a large buffer while it waits for a slow receiver.
const pooledSize = 4 << 10

// buffer holds a request's body.
type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, pooledSize)} }}

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) *buffer {
	if size > pooledSize {
		return &buffer{make([]byte, 0, size)}
	}
	return buffers.Get().(*buffer)
}

// recycle offers b for reuse. Nothing may read it afterwards.
func (b *buffer) recycle() {
	if cap(b.bytes) == pooledSize {
		b.bytes = b.bytes[:0]
		buffers.Put(b)
	}
}
