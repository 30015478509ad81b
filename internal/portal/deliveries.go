package portal

import (
	"cmp"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// maxChoices is how many endpoints a menu offers.
const maxChoices = 200

type deliveryRow struct {
	manage.Delivery
	Address string // of its endpoint; empty where the page is that endpoint's
}

// EventID returns the id of the row's event.
func (d deliveryRow) EventID() string {
	return webhook.KindEvent.Format(webhook.ID{Stamp: d.Event, Account: d.Endpoint.Account})
}

type deliveriesPage struct {
	Rows      []deliveryRow
	Filters   filters
	Endpoints []store.ListedEndpoint
	Types     []string
	Pager     pager
	Fault     *webhook.Error
	// Counted is the dry run of a replay, if one was asked for.
	Counted *webhook.Job
}

func (v *visit) deliveries(f filters) (page deliveriesPage, _ error) {
	endpoints, err := v.session.Endpoints(v, "", "", store.EndpointFilter{}, store.Page{Limit: maxChoices})
	if err != nil {
		return page, err
	}
	query := manage.HistoryQuery{Endpoint: f.Endpoint, State: f.State, Type: f.Type, Since: f.Since, Until: f.Until}
	deliveries, err := v.session.Deliveries(v, query, v.listPage())
	page = deliveriesPage{Filters: f, Endpoints: endpoints.Items, Types: v.typeNames(), Pager: v.pagerTo(deliveries.Next), Fault: v.faultIn(err)}
	if err != nil && page.Fault == nil {
		return page, err
	}
	addresses := map[webhook.ID]string{}
	for _, ep := range endpoints.Items {
		addresses[ep.ID] = webhook.MaskedURL(ep.Target)
	}
	for _, d := range deliveries.Items {
		page.Rows = append(page.Rows, deliveryRow{d, cmp.Or(addresses[d.Endpoint], webhook.KindEndpoint.Format(d.Endpoint))})
	}
	return page, nil
}

func listDeliveries(v *visit) error {
	f, err := v.filters()
	if err != nil {
		return err
	}
	page, err := v.deliveries(f)
	if err != nil {
		return err
	}
	return render(v, "deliveries", "Deliveries", page)
}

func listDeadLetters(v *visit) error {
	f, err := v.filters()
	if err != nil {
		return err
	}
	if f.State != "skipped" {
		f.State = "failed"
	}
	page, err := v.deliveries(f)
	if err != nil {
		return err
	}
	if v.text("count") != "" {
		if page.Counted, err = v.session.Replay(v, manage.Bulk{Endpoint: f.Endpoint, Since: f.Since, DryRun: true}); err != nil {
			return err
		}
	} else if f.Since.IsZero() {
		page.Filters.Since = time.Now().Add(-webhook.MaxWait)
	}
	return render(v, "dead-letters", "Dead letters", page)
}

func (p *pages) deliveryRoutes() {
	p.page(portalSite, "GET /deliveries", listDeliveries)
	p.page(portalSite, "GET /dead-letters", listDeadLetters)
	p.page(portalSite, "POST /dead-letters/replay", func(v *visit) error {
		f, err := v.filters()
		if err != nil {
			return err
		}
		job, err := v.session.Replay(v, manage.Bulk{Endpoint: f.Endpoint, Since: f.Since})
		if err != nil {
			return err
		}
		return v.redirect("/dead-letters/replays/"+webhook.KindJob.Format(job.ID), "")
	})
	p.page(portalSite, "GET /dead-letters/replays/{id}", func(v *visit) error {
		job, err := v.session.Job(v, v.id())
		if err != nil {
			return err
		}
		return render(v, "replay", "Replay", job)
	})
}
