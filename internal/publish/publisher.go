// Package publish is the one way in for events: it parses, checks, matches and commits them.
package publish

import (
	"cmp"
	"context"
	"errors"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxRematches bounds how often an event chases an account whose settings keep changing.
const maxRematches = 50

// Request is one event to publish. Afterwards it has a Receipt or an Err; one
// that has an Err already is passed over.
type Request struct {
	Event          webhook.Event
	IdempotencyKey string
	SourceKey      string // names its row or record among all accounts', and serves if it has no IdempotencyKey
	Traceparent    string // the producer's, as in the W3C header

	Receipt store.Receipt
	Warning string // its data does not fit its schema
	Err     error

	subject webhook.Subject
}

// Observer sees requests before they are published, and done is called once they have their results.
type Observer func([]*Request) (done func())

// Publisher is safe for concurrent use.
type Publisher struct {
	// These are set before the first event is published. Admit may refuse one of a size.
	Admit     func(ctx context.Context, bytes int) error
	Observers []Observer

	store   *store.Store
	catalog *catalog.Catalog
}

// New returns a publisher.
func New(st *store.Store, types *catalog.Catalog) *Publisher {
	return &Publisher{Admit: func(context.Context, int) error { return nil }, store: st, catalog: types}
}

// Publish returns when every request's event is on disk or refused.
func (p *Publisher) Publish(ctx context.Context, requests ...*Request) {
	for _, observe := range p.Observers {
		defer observe(requests)()
	}
	var noRoom error
	for _, r := range requests {
		if r.subject.Event = &r.Event; r.Err == nil {
			r.Warning, r.Err = p.catalog.Apply(&r.subject)
		}
		if r.Err == nil && noRoom == nil {
			noRoom = p.Admit(ctx, r.Event.Size())
		}
		r.Err = cmp.Or(r.Err, noRoom) // a later event must not overtake one that was refused
	}
	defer func(all []*Request) {
		for _, r := range all {
			r.subject = webhook.Subject{} // the event may wait in a lane; its decoded data need not
		}
	}(requests)
	for range maxRematches {
		if requests = p.try(ctx, requests); len(requests) == 0 {
			return
		}
	}
	for _, r := range requests {
		r.Err = webhook.Refuse(webhook.CodeOverloaded, "", "the account's endpoints keep changing; try again shortly")
	}
}

// try returns the requests that were matched under settings that have since changed.
func (p *Publisher) try(ctx context.Context, requests []*Request) (stale []*Request) {
	publications := make([]*store.Publication, 0, len(requests))
	tried := make([]*Request, 0, len(requests))
	// One version of each account serves the whole call, which keeps its events in order.
	accounts := map[string]*webhook.Account{}
	var unreachable error
	for _, r := range requests {
		if r.Err != nil {
			continue
		}
		account := accounts[r.Event.Account]
		if account == nil {
			if r.Err = unreachable; r.Err == nil {
				account, r.Err = p.store.Account(ctx, r.Event.Account)
			}
			if r.Err != nil {
				if !webhook.HasCode(r.Err, webhook.CodeConflict) {
					unreachable = r.Err
				}
				continue
			}
			accounts[r.Event.Account] = account
		}
		tried = append(tried, r)
		publications = append(publications, &store.Publication{
			Event: &r.Event, IdempotencyKey: account.StoredKey(r.IdempotencyKey), SourceKey: r.SourceKey,
			Account: account, Endpoints: account.Match(&r.subject), Warning: r.Warning,
		})
	}
	p.store.Publish(publications)
	for i, publication := range publications {
		if errors.Is(publication.Err, store.ErrStale) {
			stale = append(stale, tried[i])
		} else {
			tried[i].Receipt, tried[i].Err = publication.Receipt, store.RefuseIfFull(publication.Err)
		}
	}
	return stale
}
