package store

import (
	"slices"
	"testing"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

func waitingFor(account int) *Publication {
	return &Publication{Event: &webhook.Event{}, Account: &webhook.Account{Key: webhook.AccountKey(account)}}
}

func TestWhatWaitsIsBoundedInNumber(t *testing.T) {
	var in intake
	for account, want := range []int{maxWaitingEvents / 2, maxWaitingEvents / 2, 0} {
		p, added := waitingFor(account), 0
		for added <= maxWaitingEvents && in.add(p) {
			added++
		}
		if added != want {
			t.Errorf("account %d added %d, want %d", account, added, want)
		}
	}
}

func TestAnAccountIsInOneBatchAtATime(t *testing.T) {
	var in intake
	first, second, other := waitingFor(1), waitingFor(1), waitingFor(2)
	in.add(first)
	_, lines := in.take()
	in.add(second)
	in.add(other)
	if beside, _ := in.take(); !slices.Equal(beside, []*Publication{other}) {
		t.Errorf("a second batch has %d events, want only the other account's", len(beside))
	}
	in.putBack(first)
	in.release(lines)
	if next, _ := in.take(); !slices.Equal(next, []*Publication{first, second}) || in.events != 0 {
		t.Errorf("the next batch has %d events, and %d wait; want both, in order", len(next), in.events)
	}
}

func TestCallersInStepAreSplitEvenly(t *testing.T) {
	var in intake
	for account := range 100 {
		in.add(waitingFor(account))
	}
	first, _ := in.take()
	if second, _ := in.take(); len(first) != 50 || len(second) != 50 {
		t.Errorf("the batches have %d and %d events", len(first), len(second))
	}
}
