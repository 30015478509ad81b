package store

// A few hundred events then reach the plans that are meant for millions.
func init() { fewEvents, fewProbes, maxFamily = 30, 12, 3 }

// And a few hundred changes bloat a table.
func init() { minDeadRows = 100 }
