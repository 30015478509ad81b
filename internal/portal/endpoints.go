package portal

import (
	"fmt"
	"net/url"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// endpointRow is an endpoint in a list.
type endpointRow struct {
	store.ListedEndpoint
	Badge   badge
	Chart   chart
	Success string // over the chart's time; empty without attempts
	Mean    string
}

func (v *visit) endpointRows(endpoints []store.ListedEndpoint) ([]endpointRow, error) {
	ids := make([]webhook.ID, len(endpoints))
	for i, ep := range endpoints {
		ids[i] = ep.ID
	}
	series, err := v.session.Series(v, stats.Range{Step: time.Minute, Steps: 30}, ids...)
	if err != nil {
		return nil, err
	}
	rows := make([]endpointRow, len(endpoints))
	for i, ep := range endpoints {
		rows[i] = endpointRow{ListedEndpoint: ep, Badge: endpointBadge(ep), Chart: attemptsChart(series[ep.ID])}
		if sum := total(series[ep.ID]); sum.Succeeded+sum.Failed > 0 {
			rows[i].Success, rows[i].Mean = fmt.Sprint(100*sum.Succeeded/(sum.Succeeded+sum.Failed), "%"), roundDuration(meanDuration(sum))
		}
	}
	return rows, nil
}

func listEndpoints(v *visit) error {
	filter := store.EndpointFilter{}
	switch show := v.text("show"); show {
	case "failing":
		filter.Failing = new(true)
	case "paused", "disabled":
		filter.Status = webhook.Status(show)
	}
	endpoints, err := v.session.Endpoints(v, v.text("account"), "", filter, v.listPage())
	if err != nil {
		return err
	}
	rows, err := v.endpointRows(endpoints.Items)
	if err != nil {
		return err
	}
	return render(v, "endpoints", "Endpoints", struct {
		Rows          []endpointRow
		Show, Account string
		Pager         pager
	}{rows, v.text("show"), v.text("account"), v.pagerTo(endpoints.Next)})
}

type endpointPage struct {
	store.ListedEndpoint
	Badge      badge
	Health     *manage.Health
	Percent    int
	Diagnosis  *diagnosis
	Periods    []period
	Charts     []chart
	Deliveries []deliveryRow
	Types      []string
	// Test is the attempt of a test that was just sent, and Fault why there is none.
	Test  *manage.Attempt
	Fault string
}

func showEndpoint(v *visit, page endpointPage) (err error) {
	if page.ListedEndpoint, err = v.session.Endpoint(v, v.id()); err != nil {
		return err
	}
	if page.Health, err = v.session.Health(v, v.id()); err != nil {
		return err
	}
	var over stats.Range
	page.Periods, over = v.pickPeriod(oneHour, oneDay, oneWeek)
	series, err := v.session.Series(v, over, page.ID)
	if err != nil {
		return err
	}
	deliveries, err := v.session.Deliveries(v, manage.HistoryQuery{Endpoint: v.id()}, store.Page{Limit: 8})
	if err != nil {
		return err
	}
	for _, d := range deliveries.Items {
		page.Deliveries = append(page.Deliveries, deliveryRow{Delivery: d})
	}
	page.Badge, page.Diagnosis, page.Percent = endpointBadge(page.ListedEndpoint), diagnose(page.ListedEndpoint, page.Health), int(100*page.Health.SuccessRate)
	page.Charts, page.Types = []chart{attemptsChart(series[page.ID]), latencyChart(series[page.ID])}, v.typeNames()
	return render(v, "endpoint", page.Target.Host, page)
}

// showSecret is the reply to a form, so that no URL ever leads to the secret.
func showSecret(v *visit, heading string, ep *webhook.Endpoint) error {
	return render(v, "secret", heading, struct {
		*webhook.Endpoint
		Secret   string
		Snippets []snippet
	}{ep, ep.ReceiverSecret(), snippetsFor(ep)})
}

func (p *pages) endpointRoutes() {
	p.page(portalSite, "GET /endpoints", listEndpoints)
	p.page(portalSite, "GET /endpoints/{id}", func(v *visit) error { return showEndpoint(v, endpointPage{}) })
	p.page(portalSite, "GET /endpoints/new", newEndpointForm)
	p.page(portalSite, "POST /endpoints/new", createEndpoint)
	p.page(portalSite, "GET /endpoints/{id}/edit", editEndpointForm)
	p.page(portalSite, "POST /endpoints/{id}/edit", changeEndpoint)

	p.page(portalSite, "POST /endpoints/{id}/test", func(v *visit) error {
		attempt, err := v.session.SendTest(v, v.id(), v.text("type"))
		if fault := v.faultIn(err); fault != nil {
			return showEndpoint(v, endpointPage{Fault: sentence(fault.Error())})
		} else if err != nil {
			return err
		}
		return showEndpoint(v, endpointPage{Test: &attempt})
	})
	for action, status := range map[string]webhook.Status{"pause": webhook.Paused, "enable": webhook.Enabled} {
		p.page(portalSite, "POST /endpoints/{id}/"+action, func(v *visit) error {
			if _, _, err := v.session.ChangeEndpoint(v, v.id(), webhook.Patch{"status": jsontext.Value(`"` + status + `"`)}); err != nil {
				return err
			}
			return v.backToEndpoint(string(status))
		})
	}
	p.page(portalSite, "POST /endpoints/{id}/handshake", func(v *visit) error {
		if _, err := v.session.Handshake(v, v.id()); err != nil {
			return err
		}
		return v.backToEndpoint("asked")
	})
	p.page(portalSite, "POST /endpoints/{id}/rotate", func(v *visit) error {
		var grace webhook.Duration
		if err := grace.UnmarshalText([]byte(v.text("grace"))); err != nil {
			return webhook.Invalid("grace", "%v", err)
		}
		ep, err := v.session.RotateSecret(v, v.id(), "", grace.Std())
		if err != nil {
			return err
		}
		return showSecret(v, "The secret is rotated", ep)
	})
	p.page(portalSite, "POST /endpoints/{id}/delete", func(v *visit) error {
		if _, err := v.session.DeleteEndpoint(v, v.id(), false); err != nil {
			return err
		}
		return v.redirect("/endpoints", "deleted")
	})
}

func (v *visit) backToEndpoint(done string) error {
	return v.redirect("/endpoints/"+url.PathEscape(v.id()), done)
}
