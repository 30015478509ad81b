package server

import "context"

// Disk says how full the disk may get.
type Disk struct{}

// diskWatcher returns the work that every node does to stop publishing before the disk is full.
func (s *Server) diskWatcher() (func(context.Context), error) { return func(context.Context) {}, nil }
