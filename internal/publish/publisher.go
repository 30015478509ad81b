// Package publish is the one way in for events: it parses, checks, matches and commits them.
package publish

import (
	"context"
	"errors"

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

	Receipt store.Receipt
	Err     error
}

// Publisher is safe for concurrent use.
type Publisher struct{ store *store.Store }

// New returns a publisher.
func New(st *store.Store) *Publisher { return &Publisher{st} }

// Publish returns when every request's event is on disk or refused.
func (p *Publisher) Publish(ctx context.Context, requests ...*Request) {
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
			Event: &r.Event, IdempotencyKey: r.IdempotencyKey, Account: account, Endpoints: account.Match(&r.Event),
		})
	}
	p.store.Publish(publications)
	for i, publication := range publications {
		if errors.Is(publication.Err, store.ErrStale) {
			stale = append(stale, tried[i])
		} else {
			tried[i].Receipt, tried[i].Err = publication.Receipt, publication.Err
		}
	}
	return stale
}
