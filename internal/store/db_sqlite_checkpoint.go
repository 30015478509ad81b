package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const (
	// checkpointSize is how long the write-ahead log grows before it is copied
	// back. A longer one copies each busy index page less often.
	checkpointSize = 64 << 20
	walSizeLimit   = 2 * checkpointSize
)

// checkpointer copies SQLite's write-ahead log into the database beside the
// writer, which then stands still only for the last few pages.
type checkpointer struct {
	conn    *sql.Conn
	writing *sync.Mutex
	due     chan struct{}
	done    chan struct{}
	startAt atomic.Int64 // a size of the log
	size    atomic.Int64
}

func startCheckpointer(ctx context.Context, db *sql.DB, writing *sync.Mutex) (*checkpointer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	// This is how long a slow reader can hold up the writer.
	if _, err := conn.ExecContext(ctx, "PRAGMA busy_timeout = 50"); err != nil {
		return nil, err
	}
	c := &checkpointer{conn: conn, writing: writing, due: make(chan struct{}, 1), done: make(chan struct{})}
	c.startAt.Store(checkpointSize)
	go c.run()
	return c, nil
}

// committed starts a checkpoint when the log is long enough.
func (c *checkpointer) committed(size int64) {
	c.size.Store(size)
	if startAt := c.startAt.Load(); size >= startAt && c.startAt.CompareAndSwap(startAt, math.MaxInt64) {
		c.due <- struct{}{}
	}
}

func (c *checkpointer) run() {
	defer close(c.done)
	for range c.due {
		c.checkpoint("PASSIVE")
		c.checkpoint("PASSIVE") // what was written during the first
		c.writing.Lock()
		if c.checkpoint("RESTART") {
			c.startAt.Store(checkpointSize)
		} else {
			c.startAt.Store(c.size.Load() + checkpointSize/4)
		}
		c.writing.Unlock()
	}
}

func (c *checkpointer) checkpoint(mode string) (complete bool) {
	var busy, pages, copied int64
	err := c.conn.QueryRowContext(context.Background(), "PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &pages, &copied)
	if err != nil {
		slog.Error("cannot checkpoint the database", "error", err)
	}
	return err == nil && busy == 0
}

// truncate empties the log, which is also when the database's file gets shorter.
func (c *checkpointer) truncate(ctx context.Context) error {
	const tries = 100
	for range tries {
		c.checkpoint("PASSIVE")
		c.writing.Lock()
		complete := c.checkpoint("TRUNCATE")
		c.writing.Unlock()
		if complete {
			return nil
		}
		if routine.Pause(ctx, 100*time.Millisecond); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.New("a long read, such as a backup, keeps the space in use; it comes back when that has ended")
}

func (c *checkpointer) stop() error {
	close(c.due)
	<-c.done
	return c.conn.Close()
}
