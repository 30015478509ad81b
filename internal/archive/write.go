package archive

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/doorbellhq/doorbell/internal/store"
)

// A file is written and read whole, in memory, so these bound what that takes.
const (
	maxFileBytes = 8 << 20 // compressed; its last record may go beyond
	windowBytes  = 1 << 20
)

// Write is a [store.Archiver].
func (a *Archive) Write(ctx context.Context, histories iter.Seq2[*store.History, error]) error {
	w := &writer{archive: a}
	for history, err := range histories {
		if err == nil {
			err = w.add(ctx, recordOf(history))
		}
		if err != nil {
			return err
		}
	}
	return w.finish(ctx)
}

// writer fills one file after another.
type writer struct {
	archive *Archive
	file    file
	content bytes.Buffer
	packer  *zstd.Encoder
}

func (w *writer) add(ctx context.Context, r *Record) error {
	line, err := r.Line()
	if err != nil {
		return fmt.Errorf("archiving %s: %w", r.ID, err)
	}
	at := time.Time(r.CreatedAt)
	if w.content.Len() >= maxFileBytes || folderOf(at) != w.file.folder() {
		if err := w.finish(ctx); err != nil {
			return err
		}
	}
	if w.file.records == 0 {
		w.file.first = at
		if w.packer, err = zstd.NewWriter(&w.content, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes)); err != nil {
			return err
		}
	}
	w.file.last = at
	w.file.records++
	_, err = w.packer.Write(line)
	return err
}

func (w *writer) finish(ctx context.Context) error {
	if w.file.records == 0 {
		return nil
	}
	if err := w.packer.Close(); err != nil {
		return err
	}
	w.file.hash = hashOf(w.content.Bytes())
	if err := w.archive.place.put(ctx, w.file.folder(), w.file.name(), w.content.Bytes()); err != nil {
		return fmt.Errorf("writing to the archive %s, without which nothing is removed: %w", w.archive.Location, err)
	}
	*w = writer{archive: w.archive}
	return nil
}
