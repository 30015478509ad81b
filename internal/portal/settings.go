package portal

import (
	"cmp"
	"strings"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// settingsPage is the portal's settings, and the console's keys.
type settingsPage struct {
	Keys     []*webhook.Key
	Pager    pager
	NewKey   string // shown once
	KeyFault string

	Emails    field
	Mails     bool
	EgressIPs []string
}

func showSettings(v *visit, page settingsPage) error {
	if v.session.Require(manage.Manage) == nil {
		keys, err := v.session.Keys(v, "", v.listPage())
		if err != nil {
			return err
		}
		page.Keys, page.Pager = keys.Items, v.pagerTo(keys.Next)
	}
	if v.site == consoleSite {
		return render(v, "settings", "Keys", page)
	}
	emails, err := v.session.NoticeAddresses(v)
	if err != nil {
		return err
	}
	page.Emails = field{Name: "emails", Label: "Email addresses", Kind: listField, Example: "ops@example.com", Help: "Separate them with commas.",
		Value: cmp.Or(page.Emails.Value, strings.Join(emails, ", ")), Fault: page.Emails.Fault}
	page.Mails, page.EgressIPs = v.Mails, v.EgressIPs
	return render(v, "settings", "Settings", page)
}

// splitAddresses also takes the semicolons and spaces that mail programs put between addresses.
func splitAddresses(text string) []string {
	if text = strings.ReplaceAll(text, ";", ","); !strings.Contains(text, "<") {
		text = strings.ReplaceAll(text, " ", ",")
	}
	return splitList(text)
}

func (p *pages) settingsRoutes() {
	for s, path := range map[*site]string{portalSite: "/settings", consoleSite: "/keys"} {
		p.page(s, "GET "+path, func(v *visit) error { return showSettings(v, settingsPage{}) })
		p.page(s, "POST "+path, func(v *visit) error {
			_, text, err := v.session.CreateKey(v, webhook.Role(v.text("role")), v.text("account"), v.text("description"))
			if fault := v.faultIn(err); fault != nil {
				return showSettings(v, settingsPage{KeyFault: sentence(strings.Replace(fault.Error(), ":", "", 1))})
			} else if err != nil {
				return err
			}
			return showSettings(v, settingsPage{NewKey: text})
		})
		p.page(s, "POST /revoke/{id}", func(v *visit) error {
			if _, err := v.session.RevokeKey(v, v.id()); err != nil {
				return err
			}
			return v.redirect(path, "revoked")
		})
	}
	p.page(portalSite, "POST /settings/emails", func(v *visit) error {
		err := v.session.SetNoticeAddresses(v, splitAddresses(v.text("emails")))
		if fault := v.faultIn(err); fault != nil {
			return showSettings(v, settingsPage{Emails: field{Value: v.text("emails"), Fault: sentence(fault.Detail)}})
		} else if err != nil {
			return err
		}
		return v.redirect("/settings", "saved")
	})
}
