package server

import (
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// requestCost is the memory that an open request is allowed, beside its payload.
const requestCost = 64 << 10

// budget is what this machine can spend on sending, and on callers' connections, request bodies and pages.
type budget struct{ sockets, requests, bytes, callers, bodies, pages int }

func machineBudget() budget {
	memory := uint64(debug.SetMemoryLimit(-1))
	if memory == math.MaxInt64 {
		memory = 1 << 30
		if limit, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)(); err == nil {
			memory = limit
		}
	}
	return budgetFor(descriptorLimit(), memory)
}

func budgetFor(descriptors int, memory uint64) budget {
	// The rest is for the API's callers, the database and DNS.
	sockets := descriptors - min(max(256, descriptors/16), descriptors/2)
	return budget{
		sockets: sockets,
		// A few sockets are always being opened or closed.
		requests: int(min(uint64(sockets-sockets/32), memory/2/requestCost)),
		// A payload is in memory twice while it is sent.
		bytes: int(min(memory/16, 256<<20)),
		// Sending seldom uses its whole share, so callers may borrow from it, but never all of it.
		callers: int(min(uint64(descriptors/2), memory/requestCost)),
		// The least leaves room for other calls beside the largest body.
		bodies: int(min(max(memory/8, 32<<20), 256<<20)),
		// The least is eight full pages.
		pages: int(min(max(memory/8, 128<<20), 1<<30)),
	}
}
