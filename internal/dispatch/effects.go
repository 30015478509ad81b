package dispatch

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/lane"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxIdleWorkers stay between requests, to keep the stacks that they have grown.
const maxIdleWorkers = 256

// effects does what the lanes ask for. Its methods run under the dispatcher's lock.
type effects struct{ *Dispatcher }

func (e effects) Send(f *lane.Flight) {
	e.flights.Add(1)
	select {
	case e.handOver <- f:
	default:
		e.background.Go(func() { e.work(f) })
	}
}

func (d *Dispatcher) work(f *lane.Flight) {
	for {
		attempt := d.attempt(f)
		// A request that the shutdown cut off says nothing of its endpoint.
		if d.ctx.Err() == nil || attempt == nil || attempt.Verdict != webhook.OurFault {
			d.with(func(now time.Time) { d.scheduler.Finish(now, f, attempt) })
		}
		d.flights.Done()
		if d.idleWorkers.Add(1) > maxIdleWorkers {
			d.idleWorkers.Add(-1)
			return
		}
		select {
		case f = <-d.handOver:
			d.idleWorkers.Add(-1)
		case <-d.ctx.Done():
			return
		}
	}
}

// attempt is the one send path. It returns nil if the request may no longer be made.
func (d *Dispatcher) attempt(f *lane.Flight) *webhook.Attempt {
	delivery, now := f.Delivery, time.Now()
	attempt := &webhook.Attempt{
		ID:       d.store.NewID(now, f.Endpoint.ID.Account),
		Event:    delivery.Event,
		Endpoint: f.Endpoint.ID.Stamp,
		Revision: f.Endpoint.Version,
		Sequence: delivery.Sequence,
		Trigger:  f.Trigger,
		Fence:    d.store.Fence(f.Endpoint.ID.Account),
	}
	attempt.Lag = now.Truncate(time.Millisecond).Sub(attempt.ID.Stamp.Time())
	event := delivery.Payload
	if event == nil {
		var err error
		if event, err = d.store.Event(d.ctx, delivery.EventID()); err != nil {
			attempt.Result = webhook.Result{Verdict: webhook.OurFault, Error: "the event could not be read from the database"}
			return attempt
		}
		// The read can outlast the lease.
		var stopped bool
		d.with(func(time.Time) { stopped = d.scheduler.Stopped(f) })
		if stopped || d.store.Fence(f.Endpoint.ID.Account) != attempt.Fence {
			return nil
		}
	}
	attempt.Result = d.sender.Send(d.ctx, send.Message{Endpoint: f.Endpoint, Event: event, Sequence: delivery.Sequence, At: now})
	for _, observe := range d.Observers {
		observe(event, delivery, attempt)
	}
	return attempt
}

func (e effects) Read(scan webhook.Scan) {
	e.reads.add(func(ctx context.Context) error {
		rows, err := e.store.Scan(ctx, scan)
		if err != nil {
			return err
		}
		// The lane may have been opened with settings that have since changed.
		account, err := e.store.CurrentAccount(ctx, scan.Endpoint.Account)
		if err != nil {
			return err
		}
		e.with(func(now time.Time) {
			e.scheduler.Configure(now, account)
			e.scheduler.Page(now, scan, rows)
		})
		return nil
	})
}

func (e effects) Record(outcome *webhook.Outcome) { e.store.Record(outcome) }

func (e effects) Save(endpoint webhook.ID, condition webhook.Condition, notice *webhook.Notice) {
	e.store.SaveCondition(endpoint, condition, notice)
}

func (e effects) Expire(endpoint webhook.ID, queuedBefore time.Time, why webhook.Reason) {
	fence := e.store.Fence(endpoint.Account)
	e.writes.add(func(ctx context.Context) error {
		err := e.store.Expire(ctx, endpoint, fence, queuedBefore, why)
		if err == nil {
			e.with(func(now time.Time) { e.scheduler.Expired(now, endpoint, why) })
		}
		return err
	})
}

func (e effects) Disable(endpoint *webhook.Endpoint, why webhook.Reason) {
	fence := e.store.Fence(endpoint.ID.Account)
	e.writes.add(func(ctx context.Context) error {
		if err := e.store.Disable(ctx, endpoint, fence, why); err != nil {
			return err
		}
		// An earlier try may have landed unheard of.
		account, err := e.store.CurrentAccount(ctx, endpoint.ID.Account)
		if err == nil {
			e.with(func(now time.Time) {
				e.scheduler.Configure(now, account)
				e.scheduler.Disabled(now, endpoint.ID)
			})
		}
		return err
	})
}
