package bench

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
)

var processStart = time.Now()

// clock is the monotonic time that producers and receivers share.
func clock() time.Duration { return time.Since(processStart) }

// awaitZero polls until nothing is left, or until what is left has not shrunk
// for as long as patience. It returns what is left.
func awaitZero(ctx context.Context, patience time.Duration, left func() int64) (int64, error) {
	least, shrankAt := left(), clock()
	for least > 0 && clock()-shrankAt < patience {
		if err := routine.Sleep(ctx, 50*time.Millisecond); err != nil {
			return least, err
		}
		if now := left(); now < least {
			least, shrankAt = now, clock()
		}
	}
	return least, nil
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
