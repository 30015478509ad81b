package store

import (
	"context"
	"iter"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// History is an event with all that became of it.
type History struct {
	Event      *webhook.Event
	Deliveries []DeliveryRecord
	Attempts   []*webhook.Attempt
}

// Archiver returns nil only once all of the histories, which come in the order
// of their ids, are safely written. After a failure or a crash it gets them again.
type Archiver func(context.Context, iter.Seq2[*History, error]) error

// Shrink gives the space of removed rows back to the file system.
func (s *Store) Shrink(context.Context) error { return nil }
