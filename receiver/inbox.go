package receiver

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// Options are an inbox's settings. The zero value has the defaults.
type Options struct {
	// Workers is how many messages [Inbox.Run] works on at once: 4. SQLite has one writer, and so one worker.
	Workers int
	// Timeout ends an attempt: 30 seconds.
	Timeout time.Duration
	// Retries are the gaps between attempts, after which a message is a dead letter.
	// Nil is 1 s, 5 s, 30 s, 2 min, 10 min, 30 min, 1 h, 3 h, 6 h and 12 h.
	Retries []time.Duration
	// Remember is how long the id of a finished message is kept, to drop duplicates by:
	// 60 days. It must exceed the time for which the sender keeps events, usually 30 days.
	Remember time.Duration
}

var defaultRetries = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// Inbox keeps messages in your database until they have taken effect. Several
// processes may share one. Trouble in the background is logged with [slog].
type Inbox struct {
	db      *sql.DB
	dialect Dialect
	options Options
	// arrived wakes a worker.
	arrived chan struct{}
	// turn lines up SQLite's writers. Left to its busy timeout, a worker with a backlog would starve Store.
	turn chan struct{}
}

// Open returns the inbox in db. It creates the tables doorbell_inbox and doorbell_inbox_cursors, unless they exist.
func Open(ctx context.Context, db *sql.DB, dialect Dialect, o Options) (*Inbox, error) {
	if o.Workers < 0 || o.Timeout < 0 || o.Remember < 0 || slices.ContainsFunc(o.Retries, func(gap time.Duration) bool { return gap < 0 }) {
		return nil, errors.New("receiver: an option is negative")
	}
	o.Workers, o.Timeout, o.Remember = cmp.Or(o.Workers, 4), cmp.Or(o.Timeout, 30*time.Second), cmp.Or(o.Remember, 60*24*time.Hour)
	if o.Retries == nil {
		o.Retries = defaultRetries
	}
	in := &Inbox{db: db, dialect: dialect, options: o, arrived: make(chan struct{}, 1)}
	if dialect == SQLite {
		in.options.Workers, in.turn = 1, make(chan struct{}, 1)
	}
	statements, err := dialect.setUp(ctx, db)
	if err == nil {
		err = in.transact(ctx, func(tx *sql.Tx) error {
			for _, statement := range statements {
				if _, err := tx.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("receiver: opening the inbox: %w", err)
	}
	return in, nil
}

// Store commits a message for [Inbox.Run] to work on. It drops one whose id it knows.
func (in *Inbox) Store(ctx context.Context, m Message) error {
	if m.ID == "" {
		return errors.New("receiver: a message needs an ID")
	}
	defer in.wake()
	return in.inTurn(ctx, func() error { return insert(ctx, in.db, m) })
}

// executor is a database or a transaction.
type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func insert(ctx context.Context, db executor, m Message) error {
	data := []byte(m.Data)
	m.Data = nil // encoding would change its bytes
	envelope, err := json.Marshal(m)
	if err != nil {
		return err
	}
	// With ON CONFLICT alone, a duplicate would wait for the work on the first to end.
	_, err = db.ExecContext(ctx, `INSERT INTO doorbell_inbox (id, state, due_at, envelope, data)
		SELECT $1, 'waiting', $2, $3, $4 WHERE NOT EXISTS (SELECT 1 FROM doorbell_inbox WHERE id = $1) ON CONFLICT DO NOTHING`,
		m.ID, time.Now().UnixMicro(), string(envelope), data)
	return err
}

// scanMessage reads a row that starts with envelope and data.
func scanMessage(scan func(...any) error, m *Message, rest ...any) error {
	var envelope []byte
	if err := scan(append([]any{&envelope, (*[]byte)(&m.Data)}, rest...)...); err != nil {
		return err
	}
	return json.Unmarshal(envelope, m)
}

func (in *Inbox) wake() {
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

func (in *Inbox) inTurn(ctx context.Context, write func() error) error {
	if in.turn != nil {
		select {
		case in.turn <- struct{}{}:
			defer func() { <-in.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return write()
}

func (in *Inbox) transact(ctx context.Context, write func(*sql.Tx) error) error {
	return in.inTurn(ctx, func() error {
		tx, err := in.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // it may have committed
		if err := write(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// change runs a statement, and counts the rows that it changed.
func change(ctx context.Context, db executor, statement string, args ...any) (int64, error) {
	result, err := db.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// commit is change in a transaction of its own.
func (in *Inbox) commit(ctx context.Context, statement string, args ...any) (rows int64, err error) {
	err = in.inTurn(ctx, func() error {
		rows, err = change(ctx, in.db, statement, args...)
		return err
	})
	return rows, err
}

// report logs an error, unless a shutdown caused it.
func report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		slog.ErrorContext(ctx, "receiver: "+doing+" failed, and will be tried again", "error", err)
	}
}

// pause waits for the time to pass, the context to end, or a signal on early, which may be nil.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-early:
	}
}
