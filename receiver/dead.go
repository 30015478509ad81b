package receiver

import (
	"context"
	"errors"
	"time"
)

// ErrNotDead is returned for an id that is not a dead letter's.
var ErrNotDead = errors.New("receiver: no dead letter has that id")

// DeadLetter is a message whose attempts have all failed. It stays until it is retried or discarded.
type DeadLetter struct {
	Message
	// Error is the last attempt's.
	Error string `json:"error"`
}

// DeadLetters returns up to 100, in the order of their ids. To begin, pass ""; to read on, the last id.
func (in *Inbox) DeadLetters(ctx context.Context, after string) (dead []DeadLetter, err error) {
	rows, err := in.db.QueryContext(ctx, "SELECT envelope, data, error FROM doorbell_inbox WHERE state = 'dead' AND id > $1 ORDER BY id LIMIT 100", after)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var d DeadLetter
		if err := scanMessage(rows.Scan, &d.Message, &d.Error); err != nil {
			return nil, err
		}
		dead = append(dead, d)
	}
	return dead, rows.Err()
}

// Retry gives a dead letter all of its attempts again, starting now.
func (in *Inbox) Retry(ctx context.Context, id string) error {
	defer in.wake()
	return in.settle(ctx, id, "state = 'waiting', attempts = 0")
}

// Discard gives a dead letter up. Its duplicates are still dropped.
func (in *Inbox) Discard(ctx context.Context, id string) error { return in.settle(ctx, id, finished) }

func (in *Inbox) settle(ctx context.Context, id, assignments string) error {
	changed, err := in.commit(ctx, "UPDATE doorbell_inbox SET "+assignments+", due_at = $1 WHERE id = $2 AND state = 'dead'", time.Now().UnixMicro(), id)
	if err == nil && changed == 0 {
		return ErrNotDead
	}
	return err
}
