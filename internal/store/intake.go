package store

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// A batch is cut off here, so that nobody waits long for the next one.
const (
	maxBatchEvents = 256
	maxBatchRows   = 2048
	maxBatchBytes  = 4 << 20
)

// What may wait for the writer. One account may take half, so that its flood
// gets others no 503.
const (
	maxWaitingEvents = 32_768
	maxWaitingBytes  = 128 << 20
)

// intake holds the events that wait for the writer. Accounts take turns, and
// each one's events keep their order.
type intake struct {
	turns         []*accountLine
	lines         map[webhook.AccountKey]*accountLine
	events, bytes int
}

type accountLine struct {
	key     webhook.AccountKey
	waiting []*Publication
	bytes   int
}

// add reports whether p found room.
func (in *intake) add(p *Publication) bool {
	line := in.lines[p.Account.Key]
	if in.events >= maxWaitingEvents || in.bytes >= maxWaitingBytes ||
		line != nil && (len(line.waiting) >= maxWaitingEvents/2 || line.bytes >= maxWaitingBytes/2) {
		return false
	}
	line = in.count(p)
	line.waiting = append(line.waiting, p)
	return true
}

// putBack makes p its account's next again.
func (in *intake) putBack(p *Publication) {
	line := in.count(p)
	line.waiting = slices.Insert(line.waiting, 0, p)
}

// drop takes out all of an account's events.
func (in *intake) drop(account webhook.AccountKey) []*Publication {
	line := in.lines[account]
	if line == nil {
		return nil
	}
	delete(in.lines, account)
	in.turns = slices.DeleteFunc(in.turns, func(other *accountLine) bool { return other == line })
	in.events, in.bytes = in.events-len(line.waiting), in.bytes-line.bytes
	return line.waiting
}

// count returns the line that p is about to join.
func (in *intake) count(p *Publication) *accountLine {
	line := in.lines[p.Account.Key]
	if line == nil {
		if in.lines == nil {
			in.lines = map[webhook.AccountKey]*accountLine{}
		}
		line = &accountLine{key: p.Account.Key}
		in.lines[line.key], in.turns = line, append(in.turns, line)
	}
	line.bytes += p.Event.Size()
	in.events, in.bytes = in.events+1, in.bytes+p.Event.Size()
	return line
}

// take returns the next batch.
func (in *intake) take() []*Publication {
	taken := make([]*Publication, 0, min(in.events, maxBatchEvents))
	for rows, bytes := 0, 0; len(in.turns) > 0 && len(taken) < maxBatchEvents && rows < maxBatchRows && bytes < maxBatchBytes; {
		line := in.turns[0]
		p, size := line.waiting[0], line.waiting[0].Event.Size()
		in.turns[0], in.turns = nil, in.turns[1:]
		line.waiting[0], line.waiting = nil, line.waiting[1:]
		if len(line.waiting) > 0 {
			in.turns = append(in.turns, line)
		} else {
			delete(in.lines, line.key)
		}
		line.bytes -= size
		in.events, in.bytes = in.events-1, in.bytes-size
		taken, rows, bytes = append(taken, p), rows+len(p.Endpoints), bytes+size
	}
	return taken
}
