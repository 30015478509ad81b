package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The disk is looked at by the clock, and by what is published, so that a flood cannot outrun it.
const (
	lookEvery      = time.Second
	lookEveryBytes = 4 << 20
)

// Disk says how full the disk may get.
type Disk struct {
	MinFreeDisk Bytes `help:"Refuse publishing while the data directory has less room than this; 0 never does." default:"500MB" env:"DOORBELL_MIN_FREE_DISK"`
}

// Bytes is a size, written as 500MB or 1GiB.
type Bytes uint64

// UnmarshalText reads a size.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil {
		return fmt.Errorf("%q is not a size such as 500MB or 1GiB", text)
	}
	*b = Bytes(size)
	return nil
}

func (b Bytes) String() string { return humanize.Bytes(uint64(b)) }

// FreeDisk returns the room for new data: what the data directory's file system
// has free, and the free pages in the SQLite file. With PostgreSQL it is not known.
func (s *Server) FreeDisk(ctx context.Context) (Bytes, error) {
	if s.config.Database != "" {
		return 0, errors.ErrUnsupported
	}
	outside, err := freeBytes(s.config.Data)
	if err != nil {
		return 0, err
	}
	inside, err := s.store.ReusableBytes(ctx)
	return Bytes(outside + inside), err
}

// diskWatcher returns the work that every node does to stop publishing before the disk is full.
func (s *Server) diskWatcher() (func(context.Context), error) {
	if s.config.Database != "" || s.config.MinFreeDisk == 0 {
		return func(context.Context) {}, nil
	}
	floor := &diskFloor{
		min: s.config.MinFreeDisk, free: s.FreeDisk,
		refusal: webhook.Refuse(webhook.CodeDiskFull, "", "the server's disk has less than %s free (--min-free-disk); try again later", s.config.MinFreeDisk),
	}
	if err := floor.look(context.Background()); err != nil {
		return nil, fmt.Errorf("--min-free-disk: %w", err)
	}
	s.publisher.Admit = floor.admit
	return floor.watch, nil
}

// diskFloor refuses events while there is too little room.
type diskFloor struct {
	min     Bytes
	free    func(context.Context) (Bytes, error)
	refusal error

	looking sync.Mutex
	low     atomic.Bool
	unseen  atomic.Int64 // bytes admitted since the last look
}

func (d *diskFloor) admit(ctx context.Context, bytes int) error {
	if !d.low.Load() && d.unseen.Add(int64(bytes)) > lookEveryBytes {
		_ = d.look(ctx) // the last verdict stands, and watch tells of the error
	}
	if d.low.Load() {
		return d.refusal
	}
	return nil
}

func (d *diskFloor) look(ctx context.Context) error {
	d.looking.Lock()
	defer d.looking.Unlock()
	d.unseen.Store(0)
	free, err := d.free(ctx)
	switch {
	case err != nil:
	case free < d.min && !d.low.Swap(true):
		slog.Error("the disk is nearly full, so publishing is refused", "free", free, "min_free_disk", d.min)
	// The margin keeps a disk that hovers at the floor from flapping.
	case free >= d.min && free-d.min >= d.min/20 && d.low.Swap(false):
		slog.Info("the disk has room again, so publishing goes on", "free", free)
	}
	return err
}

func (d *diskFloor) watch(ctx context.Context) {
	routine.Repeat(ctx, lookEvery, "cannot see how full the disk is", func(ctx context.Context, _ time.Time) error { return d.look(ctx) })
}
