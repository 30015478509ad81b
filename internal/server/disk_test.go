package server

import (
	"context"
	"errors"
	"testing"
)

func TestTheFloorStopsAFloodAndClearsWithRoomToSpare(t *testing.T) {
	const event = 1 << 20
	free := Bytes(200 * event)
	floor := &diskFloor{min: 100 * event, refusal: errors.New("full"), free: func(context.Context) (Bytes, error) { return free, nil }}
	for free > 0 && floor.admit(t.Context(), event) == nil {
		free -= event
	}
	if free >= floor.min || free < floor.min-2*lookEveryBytes {
		t.Errorf("it stopped at %s, for a floor of %s", free, floor.min)
	}
	for _, step := range []struct {
		free     Bytes
		admitted bool
	}{{101 * event, false}, {105 * event, true}, {101 * event, true}, {99 * event, false}} {
		free = step.free
		if err := floor.look(t.Context()); err != nil || (floor.admit(t.Context(), 1) == nil) != step.admitted {
			t.Errorf("with %s free: %v; want admitted: %t", free, err, step.admitted)
		}
	}
}
