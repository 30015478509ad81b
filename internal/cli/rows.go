package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/publish"
)

const (
	// An account's rows all go through one lane, which has one batch in flight.
	rowLanes = 4
	// Larger batches bring more deliveries at once than go out promptly, which costs the server more for each.
	// Rows of one account alone fill a whole batch, since only their lane is then in flight.
	rowBatch = 100
	// rowBytes bounds the rows that have been read and not yet answered.
	rowBytes = 32 << 20
)

type row struct {
	line, size int64
	event      client.NewEvent
}

// rowRun publishes JSON Lines.
type rowRun struct {
	client *client.Client
	key    string
	asJSON bool
	room   *semaphore.Weighted
	bar    progress

	mu                 sync.Mutex
	published, refused int64
}

func newRowRun(doorbell *client.Client, key string, asJSON bool) *rowRun {
	key = cmp.Or(key, strconv.FormatInt(time.Now().Unix(), 36)+rand.Text()[:12])
	return &rowRun{client: doorbell, key: key, asJSON: asJSON, room: semaphore.NewWeighted(rowBytes)}
}

func (r *rowRun) publish(ctx context.Context, file *os.File) error {
	size := int64(unknownTotal)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	} else if err == nil && info.IsDir() {
		return usageError("%s is a directory; give a file of JSON Lines", file.Name())
	}
	r.bar.startBytes("Publishing", size)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	began, lanes := time.Now(), make([]chan row, rowLanes)
	var senders sync.WaitGroup
	for i := range lanes {
		lanes[i] = make(chan row, publish.MaxBatchEvents)
		senders.Go(func() {
			if err := r.send(ctx, lanes[i]); err != nil {
				stop(err)
			}
		})
	}
	// Nothing waits for the reader, which a silent pipe may hold for ever.
	go func() {
		if err := r.read(ctx, file, lanes); err != nil {
			stop(err)
		}
		for _, lane := range lanes {
			close(lane)
		}
	}()
	senders.Wait()
	return r.report(context.Cause(ctx), time.Since(began))
}

func (r *rowRun) read(ctx context.Context, file io.Reader, lanes []chan row) error {
	input, seed := bufio.NewReaderSize(asUTF8(file), 256<<10), maphash.MakeSeed()
	for line, ended := int64(1), false; !ended; line++ {
		text, size, err := readLine(input)
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return err
		}
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); size > publish.MaxBody {
			r.refuse(line, errTooLong)
			continue
		} else if len(text) == 0 {
			continue
		}
		// One row that is not JSON would spoil its whole batch.
		parsed := publish.Parse(text)
		if parsed.Err != nil {
			if text[0] == '[' || len(text) == 1 || bytes.ContainsRune(text, '\r') {
				parsed.Err = fmt.Errorf("%w (each event must be on one line, ended by LF or CRLF; `jq -c '.[]'` converts an array)", parsed.Err)
			}
			r.refuse(line, parsed.Err)
			continue
		}
		next := row{line, size, newEventOf(parsed)}
		if next.event.IdempotencyKey == "" {
			next.event.IdempotencyKey = r.key + ":" + strconv.FormatInt(line, 10)
		}
		if err := r.room.Acquire(ctx, size); err != nil {
			return err
		}
		select {
		case lanes[maphash.String(seed, next.event.Account)%rowLanes] <- next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// readLine keeps no more of a line than an event can be.
func readLine(input *bufio.Reader) (text []byte, size int64, _ error) {
	for {
		part, err := input.ReadSlice('\n')
		if size += int64(len(part)); size <= publish.MaxBody {
			text = append(text, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, size, err
		}
	}
}

func newEventOf(r *publish.Request) client.NewEvent {
	e := &r.Event
	event := client.NewEvent{
		Account: e.Account, Type: e.Type, Data: e.Data, Versions: e.Versions, IdempotencyKey: r.IdempotencyKey, OrderingKey: e.OrderingKey,
		Channels: e.Channels, APIVersion: e.APIVersion, OccurredAt: e.OccurredAt, Reference: e.Reference,
	}
	if !e.NoPriority {
		event.Priority = e.Priority.String()
	}
	return event
}

// send makes a batch of whatever has been read, so a slow pipe's rows do not wait for more.
func (r *rowRun) send(ctx context.Context, lane <-chan row) error {
	var rows []row
	var events []client.NewEvent
	for {
		select {
		case first, open := <-lane:
			if !open {
				return nil
			}
			rows = append(rows, first)
		case <-ctx.Done():
			return nil
		}
		size := rows[0].size
		for most := publish.MaxBatchEvents; len(lane) > 0 && len(rows) < most && size < batchBytes; {
			next := <-lane
			if rows, size = append(rows, next), size+next.size; next.event.Account != rows[0].event.Account {
				most = rowBatch
			}
		}
		for _, row := range rows {
			events = append(events, row.event)
		}
		results, err := r.client.PublishBatch(ctx, events)
		if r.record(rows, results); err != nil {
			return err
		}
		clear(rows)
		clear(events)
		rows, events = rows[:0], events[:0]
		r.room.Release(size)
		r.bar.add(size)
	}
}

func (r *rowRun) record(rows []row, results []client.BatchResult) {
	var published int64
	for i, result := range results {
		if result.Error != nil {
			r.refuse(rows[i].line, result.Error)
		} else if result.Receipt != nil {
			if published++; result.Warning != "" {
				r.bar.clear()
				note("line %d: published with a warning: %s", rows[i].line, result.Warning)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.published += published
}

func (r *rowRun) refuse(line int64, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refused++
	r.bar.clear()
	if !r.asJSON {
		note("line %d: %v", line, err)
		return
	}
	_ = printLine(struct { // the summary's own write fails too
		Line  int64  `json:"line"`
		Error string `json:"error"`
	}{line, err.Error()})
}

func (r *rowRun) report(stopped error, took time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bar.clear(); !r.asJSON {
		say("Published %s in %s.", counted(r.published, "event"), took.Round(time.Millisecond))
	} else if err := printLine(map[string]int64{"published": r.published, "refused": r.refused}); err != nil {
		return err
	}
	if stopped != nil {
		return fmt.Errorf("stopped: %w\nTo publish the rest and nothing twice, give the same input again with --idempotency-key %s", stopped, shellQuote(r.key))
	}
	if r.refused > 0 {
		return someRefused(r.published, fmt.Errorf("%s could not be published", counted(r.refused, "row")))
	}
	if r.published == 0 {
		note("The input has no rows.")
	}
	return nil
}
