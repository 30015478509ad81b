package portal

import (
	"slices"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

func (v *visit) typeNames() (names []string) {
	for _, t := range v.Service.Catalog.Types() {
		names = append(names, t.Name)
	}
	return names
}

// catalogReader is the visitor's session, or where the catalog is public, anyone's.
func (v *visit) catalogReader() *manage.Session {
	if v.site == publicSite {
		return v.Service.CatalogReader()
	}
	return v.session
}

func showCatalog(v *visit, fault string) error {
	types, err := v.catalogReader().EventTypes(v)
	if err != nil {
		return err
	}
	document := field{Name: "document", Label: "OpenAPI 3.1 document, in JSON or YAML", Kind: longField, Value: v.request.PostFormValue("document"), Fault: fault,
		Help: "Its webhooks section is read. Types that it does not name stay as they are."}
	return render(v, "catalog", "Event catalog", struct {
		Types  []manage.EventType
		Import field
	}{types, document})
}

type shape struct {
	Version string
	webhook.Contract
}

func showType(v *visit) error {
	t, err := v.catalogReader().EventType(v, v.request.PathValue("name"))
	if err != nil {
		return err
	}
	var shapes []shape
	for _, version := range slices.Backward(t.VersionNames()) {
		shapes = append(shapes, shape{version, t.Versions[version]})
	}
	if t.Schema != nil || t.Examples != nil {
		shapes = append(shapes, shape{"", t.Contract})
	}
	return render(v, "event-type", t.Name, struct {
		manage.EventType
		Shapes []shape
	}{t, shapes})
}

func exportCatalog(v *visit) error {
	document, err := v.catalogReader().ExportCatalog()
	if err == nil {
		v.writer.Header().Set("Content-Type", "application/json")
		v.writer.Header().Set("Content-Disposition", `attachment; filename="events.openapi.json"`)
		_, _ = v.writer.Write(document)
	}
	return err
}

func (p *pages) catalogRoutes() {
	for pattern, handle := range map[string]func(*visit) error{
		"GET /catalog":           func(v *visit) error { return showCatalog(v, "") },
		"GET /catalog/{name...}": showType,
		"GET /catalog.json":      exportCatalog,
	} {
		p.page(portalSite, pattern, handle)
		p.page(consoleSite, pattern, handle)
		if p.PublicCatalog {
			p.open(publicSite, pattern, handle)
		}
	}
	p.page(consoleSite, "POST /catalog", func(v *visit) error {
		_, err := v.session.ImportCatalog(v, []byte(v.request.PostFormValue("document")))
		if fault := v.faultIn(err); fault != nil {
			return showCatalog(v, fault.Error())
		} else if err != nil {
			return err
		}
		return v.redirect("/catalog", "imported")
	})
}
