package portal

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// failingSample is how many failing endpoints the worst are picked from.
	failingSample = 200
	worstShown    = 6
)

type overviewPage struct {
	manage.Overview
	Periods     []period
	Charts      []chart
	Rate        string // events a second, lately
	Success     string
	Worst       []endpointRow
	Failing     int
	MoreFailing bool
}

func showOverview(v *visit) (err error) {
	var page overviewPage
	var over stats.Range
	page.Periods, over = v.pickPeriod(tenMinutes, oneHour, oneDay, oneWeek)
	if page.Overview, err = v.session.Overview(v, over); err != nil {
		return err
	}
	failing, err := v.session.Endpoints(v, "", "", store.EndpointFilter{Failing: new(true)}, store.Page{Limit: failingSample})
	if err != nil {
		return err
	}
	worst := slices.DeleteFunc(failing.Items, func(ep store.ListedEndpoint) bool { return ep.Status == webhook.Disabled })
	slices.SortFunc(worst, func(a, b store.ListedEndpoint) int { return a.FailingSince.Compare(b.FailingSince) })
	if page.Worst, err = v.endpointRows(worst[:min(len(worst), worstShown)]); err != nil {
		return err
	}
	page.MoreFailing = failing.Next != nil
	points, sum := page.Points, total(page.Points)
	page.Failing, page.Largest, page.Success = len(worst), page.Largest[:min(len(page.Largest), worstShown)], "–"
	// The last step is still filling.
	page.Rate = humanize.CommafWithDigits(float64(points[len(points)-2].Published)/over.Step.Seconds(), 1)
	if attempts := sum.Succeeded + sum.Failed; attempts > 0 {
		page.Success = fmt.Sprintf("%.1f%%", math.Floor(1000*float64(sum.Succeeded)/float64(attempts))/10)
	}
	page.Charts = []chart{
		attemptsChart(points), latencyChart(points),
		countChart("Events published", "%s in all", points, func(p stats.Point) int64 { return p.Published }),
		countChart("Backlog", "%s at most", points, func(p stats.Point) int64 { return p.Backlog }),
		countChart("Open requests", "%s at most", points, func(p stats.Point) int64 { return p.Open }),
	}
	return render(v, "overview", "Overview", page)
}

func showNodes(v *visit) error {
	status, err := v.session.Status(v)
	if err != nil {
		return err
	}
	return render(v, "nodes", "Nodes", struct {
		Nodes   []store.Node
		Unowned int
	}{status.Nodes, cluster.Unowned(status.Nodes)})
}

func listAccounts(v *visit) error {
	search := v.text("q")
	if err := cmp.Or(webhook.CheckText("search", search, webhook.MaxName), webhook.CheckText("cursor", v.request.FormValue("cursor"), webhook.MaxName)); err != nil {
		return err
	}
	accounts, err := v.session.Accounts(v, cmp.Or(v.request.FormValue("cursor"), search), pageSize+1)
	if err != nil {
		return err
	}
	// The list starts after a name, which leaves out the name itself.
	if search != "" && v.text("cursor") == "" {
		if exact, err := v.session.Account(v, search); err == nil {
			accounts = slices.Insert(accounts, 0, exact)
		}
	}
	var next string
	if accounts = slices.DeleteFunc(accounts, func(a *webhook.Account) bool { return !strings.HasPrefix(a.Name, search) }); len(accounts) > pageSize {
		accounts, next = accounts[:pageSize], accounts[pageSize-1].Name
	}
	return render(v, "accounts", "Accounts", struct {
		Accounts []*webhook.Account
		Search   string
		Pager    pager
	}{accounts, search, v.pagerAt(next)})
}

// openPortal signs the operator into an account's portal, at one of its endpoints if the form names one.
func openPortal(v *visit) error {
	link, err := v.session.PortalLink(v, v.request.PostFormValue("account"), webhook.RoleAccount)
	if err != nil {
		return err
	}
	cookie, err := v.Service.Redeem(v, link.Token)
	if err != nil {
		return err
	}
	v.site = portalSite
	v.setCookie(cookie)
	return v.redirect(strings.TrimSuffix("/endpoints/"+url.PathEscape(v.text("endpoint")), "/"), "")
}

func (p *pages) consoleRoutes() {
	p.page(consoleSite, "GET /overview", showOverview)
	p.page(consoleSite, "GET /endpoints", listEndpoints)
	p.page(consoleSite, "GET /accounts", listAccounts)
	p.page(consoleSite, "POST /accounts/open", openPortal)
	p.page(consoleSite, "GET /nodes", showNodes)
	p.page(consoleSite, "GET /reference", showReference)
	for action, done := range map[string]string{"pause": "paused", "resume": "enabled"} {
		p.page(consoleSite, "POST /sending/"+action, func(v *visit) error {
			account, back := v.request.PostFormValue("account"), "/overview"
			if account != "" {
				back = "/accounts"
			}
			if err := v.session.SetPaused(v, account, action == "pause"); err != nil {
				return err
			}
			return v.redirect(back, done)
		})
	}
	p.page(consoleSite, "GET /jobs", func(v *visit) error {
		jobs, err := v.session.Jobs(v, "", v.listPage())
		if err != nil {
			return err
		}
		return render(v, "jobs", "Jobs", listed[*webhook.Job]{jobs.Items, v.pagerTo(jobs.Next)})
	})
	p.page(consoleSite, "GET /audit", func(v *visit) error {
		entries, err := v.session.AuditLog(v, "", v.listPage())
		if err != nil {
			return err
		}
		return render(v, "audit", "Audit log", listed[webhook.AuditEntry]{entries.Items, v.pagerTo(entries.Next)})
	})
}

type listed[Row any] struct {
	Rows  []Row
	Pager pager
}
