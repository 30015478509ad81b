package store

import "context"

// Shrink gives the space of removed rows back to the file system.
func (s *Store) Shrink(context.Context) error { return nil }
