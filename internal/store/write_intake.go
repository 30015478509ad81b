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

// worthACommit is how many events make up for the fixed cost of one more commit.
const worthACommit = 24

// What may wait for the writer. One account may take half, so that its flood
// gets others no 503.
const (
	maxWaitingEvents = 32_768
	maxWaitingBytes  = 128 << 20
)

// intake holds the events that wait for the writer. Accounts take turns, and
// each one's events keep their order.
type intake struct {
	turns         []*accountLine // those that have events waiting, and none being written
	lines         map[webhook.AccountKey]*accountLine
	events, bytes int
	lastBatch     int // its events
}

type accountLine struct {
	key     webhook.AccountKey
	waiting []*Publication
	bytes   int
	taken   bool // from, by a batch that has not ended
}

// add reports whether p found room.
func (in *intake) add(p *Publication) bool {
	line := in.lines[p.Account.Key]
	if in.events >= maxWaitingEvents || in.bytes >= maxWaitingBytes ||
		line != nil && (len(line.waiting) >= maxWaitingEvents/2 || line.bytes >= maxWaitingBytes/2) {
		return false
	}
	if line == nil {
		if in.lines == nil {
			in.lines = map[webhook.AccountKey]*accountLine{}
		}
		line = &accountLine{key: p.Account.Key}
		in.lines[line.key], in.turns = line, append(in.turns, line)
	}
	line.waiting = append(line.waiting, p)
	in.count(line, p, 1)
	return true
}

func (in *intake) count(line *accountLine, p *Publication, sign int) {
	size := sign * p.Event.Size()
	line.bytes, in.events, in.bytes = line.bytes+size, in.events+sign, in.bytes+size
}

func (in *intake) crowded() bool { return in.events >= worthACommit && len(in.turns) > 0 }

// take returns the next batch, and its accounts' lines, which give no more until they are released.
func (in *intake) take() (batch []*Publication, lines []*accountLine) {
	// Callers who wait for each answer fall into step, and then they and the writer
	// are idle by turns. Two even batches keep both busy, with no more syncs.
	limit := min(max((in.lastBatch+in.events+1)/2, worthACommit), maxBatchEvents)
	batch = make([]*Publication, 0, min(in.events, limit))
	for rows, bytes := 0, 0; len(in.turns) > 0 && len(batch) < limit && rows < maxBatchRows && bytes < maxBatchBytes; {
		line := in.turns[0]
		p := line.waiting[0]
		in.turns[0], in.turns = nil, in.turns[1:]
		line.waiting[0], line.waiting = nil, line.waiting[1:]
		if len(line.waiting) > 0 {
			in.turns = append(in.turns, line)
		}
		if !line.taken {
			line.taken, lines = true, append(lines, line)
		}
		in.count(line, p, -1)
		batch, rows, bytes = append(batch, p), rows+len(p.Endpoints), bytes+p.Event.Size()
	}
	in.turns = slices.DeleteFunc(in.turns, func(line *accountLine) bool { return line.taken })
	in.lastBatch = len(batch)
	return batch, lines
}

// putBack makes p, whose line has not been released, its account's next again.
func (in *intake) putBack(p *Publication) {
	line := in.lines[p.Account.Key]
	line.waiting = slices.Insert(line.waiting, 0, p)
	in.count(line, p, 1)
}

func (in *intake) release(lines []*accountLine) {
	for _, line := range lines {
		if line.taken = false; len(line.waiting) > 0 {
			in.turns = append(in.turns, line)
		} else {
			delete(in.lines, line.key)
		}
	}
}

// fail refuses all that waits in a line that has not been released.
func (in *intake) fail(line *accountLine, err error) {
	for _, p := range line.waiting {
		in.count(line, p, -1)
		p.finish(err)
	}
	line.waiting = nil
}

// failAll refuses all that waits.
func (in *intake) failAll(err error) {
	for key, line := range in.lines {
		if in.fail(line, err); !line.taken {
			delete(in.lines, key)
		}
	}
	in.turns = nil
}
