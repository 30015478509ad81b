package receiver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"sync"
	"time"
)

const (
	// pollInterval is how soon retries, and other processes' messages, are noticed.
	pollInterval = 250 * time.Millisecond
	// claimTime covers the moment between a claim and its transaction, whose lock then shows that it is alive.
	claimTime = 2 * time.Second
	// finished keeps nothing of a message but its id.
	finished = "state = 'done', error = NULL, envelope = NULL, data = NULL"
)

// Work makes a message take effect. What it writes through tx commits together
// with the message's being done, so exactly once; the inbox commits or rolls back.
// After an error, a panic or the timeout the message is tried again, so whatever
// it does outside tx may happen twice.
//
// On SQLite, nothing can be stored while it runs: keep it short, and write only through tx.
type Work func(ctx context.Context, tx *sql.Tx, m Message) error

// Run works off messages until ctx ends; work that is under way then is rolled back.
// It starts with the oldest, but keeps no order: a message that fails holds up no other.
func (in *Inbox) Run(ctx context.Context, work Work) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for range in.options.Workers {
		workers.Go(func() {
			for ctx.Err() == nil {
				switch err := in.workOnNext(ctx, work); {
				case errors.Is(err, sql.ErrNoRows):
					pause(ctx, pollInterval, in.arrived)
				case err != nil:
					report(ctx, "working off the inbox", err)
					pause(ctx, time.Second, nil)
				}
			}
		})
	}
	workers.Go(func() {
		for ; ctx.Err() == nil; pause(ctx, min(in.options.Remember, time.Hour), nil) {
			report(ctx, "forgetting old ids", in.forget(ctx))
		}
	})
	for ; ctx.Err() == nil; pause(ctx, time.Second, nil) {
		report(ctx, "looking for abandoned work", in.failAbandoned(ctx))
	}
}

// claimed is a message and the number of this attempt at it, from 1.
type claimed struct {
	Message
	attempt int
}

func (in *Inbox) workOnNext(ctx context.Context, work Work) error {
	c, err := in.claim(ctx)
	if err != nil {
		return err
	}
	in.wake() // there may be more
	failure := in.attempt(ctx, c, work)
	if failure == nil || ctx.Err() != nil {
		return nil
	}
	return in.recordFailure(ctx, c, failure)
}

// claim counts an attempt before it is made, so that a message which crashes the process ends as a dead letter too.
func (in *Inbox) claim(ctx context.Context) (c claimed, err error) {
	err = in.inTurn(ctx, func() error {
		now := time.Now()
		row := in.db.QueryRowContext(ctx, `UPDATE doorbell_inbox SET state = 'working', attempts = attempts + 1, due_at = $1 WHERE id =
			(SELECT id FROM doorbell_inbox WHERE state = 'waiting' AND due_at <= $2 ORDER BY due_at, id LIMIT 1`+in.dialect.skipLocked()+`)
			RETURNING envelope, data, attempts`, now.Add(claimTime).UnixMicro(), now.UnixMicro())
		return scanMessage(row.Scan, &c.Message, &c.attempt)
	})
	return c, err
}

func (in *Inbox) attempt(ctx context.Context, c claimed, work Work) error {
	ctx, cancel := context.WithTimeout(ctx, in.options.Timeout)
	defer cancel()
	return in.transact(ctx, func(tx *sql.Tx) error {
		// Marking it first locks the row, and of all attempts only one can commit that mark.
		marked, err := change(ctx, tx, "UPDATE doorbell_inbox SET "+finished+", due_at = $1 WHERE id = $2 AND attempts = $3 AND state = 'working'",
			time.Now().UnixMicro(), c.ID, c.attempt)
		if marked == 0 {
			return err
		}
		return contain(ctx, func() error { return work(ctx, tx, c.Message) })
	})
}

// contain turns a panic into an error, and leaves behind a call that outlasts its context.
func contain(ctx context.Context, call func() error) error {
	ended := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				ended <- fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		ended <- call()
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *Inbox) recordFailure(ctx context.Context, c claimed, failure error) error {
	state, due, level := "dead", time.Now(), slog.LevelError
	if c.attempt <= len(in.options.Retries) {
		state, due, level = "waiting", due.Add(in.options.Retries[c.attempt-1]), slog.LevelWarn
	}
	slog.Log(ctx, level, "receiver: a message failed", "id", c.ID, "attempt", c.attempt, "state", state, "error", failure)
	// PostgreSQL's text takes neither NUL nor broken UTF-8.
	text := strings.ToValidUTF8(strings.ReplaceAll(fmt.Sprintf("%.4000s", failure), "\x00", "?"), "?")
	_, err := in.commit(ctx, "UPDATE doorbell_inbox SET state = $1, due_at = $2, error = $3 WHERE id = $4 AND attempts = $5 AND state = 'working'",
		state, due.UnixMicro(), text, c.ID, c.attempt)
	return err
}

// failAbandoned ends the attempts that were claimed, and that no transaction holds.
func (in *Inbox) failAbandoned(ctx context.Context) error {
	for {
		var c claimed
		err := in.inTurn(ctx, func() error {
			return in.db.QueryRowContext(ctx, "SELECT id, attempts FROM doorbell_inbox WHERE state = 'working' AND due_at <= $1 LIMIT 1"+in.dialect.skipLocked(),
				time.Now().UnixMicro()).Scan(&c.ID, &c.attempt)
		})
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err == nil {
			err = in.recordFailure(ctx, c, errors.New("the process ended, or lost its database, during the attempt"))
		}
		if err != nil {
			return err
		}
	}
}

// forget removes old ids, in steps that hold up nothing.
func (in *Inbox) forget(ctx context.Context) error {
	for {
		removed, err := in.commit(ctx, `DELETE FROM doorbell_inbox WHERE id IN
			(SELECT id FROM doorbell_inbox WHERE state = 'done' AND due_at < $1 LIMIT 1000`+in.dialect.skipLocked()+`)`,
			time.Now().Add(-in.options.Remember).UnixMicro())
		if removed == 0 {
			return err
		}
	}
}
