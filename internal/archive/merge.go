package archive

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

// maxOpenFiles bounds a search's memory. Files overlap in time where events
// were archived late or twice; any beyond this many are read after the others.
const maxOpenFiles = 32

// merger reads overlapping files side by side, which brings an event's copies together.
type merger struct {
	archive *Archive
	filter  Filter
	looked  func()
	open    []*cursor
}

// cursor stands at a file's next record that the filter picks.
type cursor struct {
	file  file
	lines *bufio.Reader
	head  *Record // nil at the end
}

// run takes files earliest first, and returns those that it had no room for.
func (m *merger) run(ctx context.Context, files []file, found func(*Record) error) (later []file, err error) {
	for err == nil && len(files)+len(m.open) > 0 {
		switch {
		case len(files) == 0 || len(m.open) > 0 && files[0].first.After(time.Time(m.earliest().CreatedAt)):
			err = m.emit(found)
		case len(m.open) < maxOpenFiles:
			err, files = m.add(ctx, files[0]), files[1:]
		default:
			later, files = append(later, files[0]), files[1:]
		}
		if m.open = slices.DeleteFunc(m.open, func(c *cursor) bool { return c.head == nil }); err == nil {
			err = ctx.Err()
		}
	}
	return later, err
}

func (m *merger) earliest() *Record {
	return slices.MinFunc(m.open, func(a, b *cursor) int { return strings.Compare(a.head.ID, b.head.ID) }).head
}

// emit passes on the earliest event. History only grows, so the copy with the most attempts is the newest.
func (m *merger) emit(found func(*Record) error) error {
	newest := m.earliest()
	for _, c := range m.open {
		if c.head.ID != newest.ID {
			continue
		}
		if len(c.head.Attempts)+len(c.head.Deliveries) > len(newest.Attempts)+len(newest.Deliveries) {
			newest = c.head
		}
		if err := m.advance(c); err != nil {
			return err
		}
	}
	if !m.filter.picksOutcome(newest) {
		return nil
	}
	return found(newest)
}

func (m *merger) add(ctx context.Context, f file) error {
	content, err := m.archive.place.get(ctx, f.folder(), f.name())
	if err != nil {
		return m.failure(f, err)
	}
	if hashOf(content) != f.hash {
		return m.failure(f, errors.New("it is damaged: its content does not have the hash in its name"))
	}
	// Without concurrency it holds nothing that needs closing.
	unpacker, err := zstd.NewReader(bytes.NewReader(content), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return m.failure(f, err)
	}
	c := &cursor{file: f, lines: bufio.NewReader(unpacker)}
	m.open = append(m.open, c)
	return m.advance(c)
}

func (m *merger) advance(c *cursor) error {
	for {
		line, err := c.lines.ReadBytes('\n')
		if c.head = nil; errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		}
		if err == nil {
			c.head, err = parseRecord(line)
		}
		if err != nil {
			return m.failure(c.file, err)
		}
		if m.looked(); m.filter.picksEvent(c.head) {
			return nil
		}
	}
}

func (m *merger) failure(f file, err error) error {
	return fmt.Errorf("reading %s/%s in the archive %s: %w", f.folder(), f.name(), m.archive.Location, err)
}
