package portal

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type eventRow struct {
	store.EventSummary
	Badges []badge
}

func eventRowOf(e store.EventSummary) eventRow {
	row := eventRow{EventSummary: e}
	for _, state := range []webhook.State{webhook.Failed, webhook.Pending, webhook.Skipped, webhook.Succeeded} {
		if n, b := e.Deliveries[state], deliveryBadge(state); n > 0 {
			row.Badges = append(row.Badges, badge{b.Tone, fmt.Sprint(n, " ", strings.ToLower(b.Text))})
		}
	}
	return row
}

func listEvents(v *visit) error {
	f, err := v.filters()
	if err != nil {
		return err
	}
	if _, isID := webhook.KindEvent.Parse(f.Search); isID {
		return v.redirect("/events/"+url.PathEscape(f.Search), "")
	}
	query := manage.EventQuery{EventFilter: store.EventFilter{Type: f.Type, Reference: f.Search, Since: f.Since, Until: f.Until, Undelivered: f.State == "undelivered"}}
	events, err := v.session.EventSummaries(v, query, v.listPage())
	page := struct {
		Rows    []eventRow
		Filters filters
		Types   []string
		Pager   pager
		Fault   *webhook.Error
	}{Filters: f, Types: v.typeNames(), Pager: v.pagerTo(events.Next), Fault: v.faultIn(err)}
	if err != nil && page.Fault == nil {
		return err
	}
	for _, e := range events.Items {
		page.Rows = append(page.Rows, eventRowOf(e))
	}
	return render(v, "events", "Events", page)
}

// journey is an event's way to one endpoint.
type journey struct {
	manage.Routed
	Attempts []manage.Attempt // newest first
}

func showEvent(v *visit) error {
	event, err := v.session.Event(v, v.id())
	if err != nil {
		return err
	}
	routed, err := v.session.Routing(v, v.id())
	if err != nil {
		return err
	}
	attempts, err := v.session.Attempts(v, manage.HistoryQuery{Event: v.id(), MaxBody: webhook.MaxResponseBody + 1}, store.Page{Limit: 200})
	if err != nil {
		return err
	}
	page := struct {
		*webhook.Event
		Sent, Missed []journey
		Cut, Pending bool
	}{Event: event, Cut: attempts.Next != nil}
	for _, r := range routed {
		if r.Delivery == nil {
			page.Missed = append(page.Missed, journey{Routed: r})
			continue
		}
		own := slices.DeleteFunc(slices.Clone(attempts.Items), func(a manage.Attempt) bool { return a.Endpoint != r.Endpoint.Stamp })
		page.Sent, page.Pending = append(page.Sent, journey{r, own}), page.Pending || r.Delivery.State == webhook.Pending
	}
	return render(v, "event", event.Type, page)
}

func (p *pages) eventRoutes() {
	p.page(portalSite, "GET /events", listEvents)
	p.page(portalSite, "GET /events/{id}", showEvent)
	p.page(portalSite, "GET /events/{id}/data", func(v *visit) error {
		event, err := v.session.Event(v, v.id())
		if err == nil {
			v.writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = v.writer.Write(event.Data)
		}
		return err
	})
	p.page(portalSite, "POST /events/{id}/resend", func(v *visit) error {
		if _, err := v.session.Resend(v, v.id(), v.text("endpoint")); err != nil {
			return err
		}
		return v.redirect("/events/"+url.PathEscape(v.id()), "resent")
	})
}
