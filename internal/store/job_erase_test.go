package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func TestErasureTakesTheAccountsRejectedRecords(t *testing.T) {
	onRigs(t, webhook.Unordered, func(t *testing.T, r *rig) {
		types, err := catalog.Load(t.Context(), r.Store)
		r.must(err)
		reject := func(count int, data string) (events []webhook.Stamp) {
			requests := make([]*publish.Request, count)
			for i := range requests {
				requests[i] = &publish.Request{Event: webhook.Event{Account: webhook.OperatorAccount, Type: source.RejectedType, Priority: webhook.Normal, Data: []byte(data)}}
			}
			publish.New(r.Store, types).Publish(t.Context(), requests...)
			for _, request := range requests {
				r.must(request.Err)
				events = append(events, request.Receipt.ID.Stamp)
			}
			return events
		}
		others := reject(120, `{"account":"other","value":"acme"}`)
		reject(120, `{"account":"acme","value":"private"}`)
		nobodys := reject(1, `{"value":"{"}`)
		r.must(r.DeleteAccount(t.Context(), &webhook.Job{ID: r.id(0), Kind: webhook.JobErase}, time.Second))
		later := reject(1, `{"account":"acme","value":"of its next life"}`)
		r.finishJobs()
		r.wantEvents(slices.Concat(others, nobodys, later)...)
	})
}
