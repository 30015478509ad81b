package portal

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// endpointForm adds or edits an endpoint.
type endpointForm struct {
	ID           string // empty for a new one
	Basic        []field
	Advanced     []fieldGroup
	OpenAdvanced bool
	AllEvents    bool
	Families     []typeFamily
	Other        field // patterns that the tree has no box for
	Fault        string
}

// typeFamily is a branch of the tree of event types.
type typeFamily struct {
	typeChoice
	Types []typeChoice
}

type typeChoice struct {
	Pattern, Description, Status string
	Checked                      bool
}

func (f *endpointForm) each(do func(*field)) {
	for i := range f.Basic {
		do(&f.Basic[i])
	}
	for _, group := range f.Advanced {
		for i := range group.Fields {
			do(&group.Fields[i])
		}
	}
}

func (v *visit) formFor(settings webhook.Settings) (*endpointForm, error) {
	if err := v.session.Require(manage.Manage); err != nil {
		return nil, err
	}
	form := &endpointForm{ID: v.id(), Basic: basicFields(), Advanced: advancedFields()}
	text, err := json.Marshal(settings)
	form.each(func(f *field) { f.show(text) })
	form.choose(v.Service.Catalog.Types(), settings.EnabledEvents)
	return form, err
}

// choose builds the tree, with these patterns ticked.
func (f *endpointForm) choose(types []*webhook.EventType, patterns []string) {
	f.AllEvents, f.Families = slices.Contains(patterns, "*"), nil
	other := slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return pattern == "*" })
	choice := func(pattern, description, status string) typeChoice {
		other = slices.DeleteFunc(other, func(p string) bool { return p == pattern })
		return typeChoice{pattern, description, status, slices.Contains(patterns, pattern)}
	}
	for _, t := range types {
		var family string
		if first, _, nested := strings.Cut(t.Name, "."); nested {
			family = first + ".*"
		}
		if n := len(f.Families); n == 0 || f.Families[n-1].Pattern != family {
			f.Families = append(f.Families, typeFamily{typeChoice: choice(family, "", "")})
		}
		last := &f.Families[len(f.Families)-1]
		last.Types = append(last.Types, choice(t.Name, t.Description, t.Status))
	}
	f.Other = field{Name: "other_events", Label: "Other types", Kind: listField, Example: "order.paid, invoice.*", Value: strings.Join(other, ", ")}
}

// read takes in what was submitted, and returns it as the API's fields.
func (f *endpointForm) read(v *visit) (_ webhook.Patch, failure error) {
	patterns := slices.Concat(v.request.PostForm["types"], splitList(v.text("other_events")))
	if v.text("events") == "all" {
		patterns = []string{"*"}
	} else if len(patterns) == 0 {
		failure = webhook.Invalid("enabled_events", "choose at least one type")
	}
	f.choose(v.Service.Catalog.Types(), patterns)
	events, err := encodeText("enabled_events", patterns)
	patch, nested := webhook.Patch{"enabled_events": events}, map[string]webhook.Patch{"auth": {}, "tls": {}}
	failure = cmp.Or(failure, err)
	f.each(func(f *field) {
		// A list that is left alone is not read back, since an item may hold a comma.
		untouched := f.Kind == listField && f.Value == v.text(f.Name)
		if f.Value = v.text(f.Name); f.Kind == secretField {
			f.Value = v.request.PostFormValue(f.Name)
		}
		value, err := f.encode()
		failure = cmp.Or(failure, err)
		controller, shownFor, _ := strings.Cut(f.When, "=")
		switch outer, inner, isNested := strings.Cut(f.Name, "."); {
		case f.When != "" && v.text(controller) != shownFor, f.Name == "signature" && f.Value == ownScheme, untouched && !isNested:
		case !isNested:
			patch[f.Name] = value
		case f.Value != "":
			nested[outer][inner] = value
		}
	})
	for name, members := range nested {
		if patch[name] = jsontext.Value("null"); len(members) > 0 && failure == nil {
			patch[name], failure = json.Marshal(members)
		}
	}
	return patch, failure
}

// blame shows a refusal beside its field.
func (f *endpointForm) blame(fault *webhook.Error) {
	f.Fault = sentence(fault.Error())
	if strings.HasPrefix(fault.Field, "enabled_events") {
		f.Other.Fault, f.Fault = sentence(fault.Detail), "Check the events to send."
	}
	f.each(func(at *field) {
		if fault.Field == at.Name || strings.HasPrefix(fault.Field, at.Name+".") {
			at.Fault, f.Fault = sentence(fault.Detail), "Check the field “"+at.Label+"”."
			if at.Kind == headersField && fault.Field != at.Name {
				at.Fault = strings.TrimPrefix(fault.Field, at.Name+".") + " " + fault.Detail + "."
			}
			f.OpenAdvanced = at.Name != "url" && at.Name != "description"
		}
	})
}

func (f *endpointForm) render(v *visit) error {
	if f.ID == "" {
		return render(v, "endpoint-form", "Add an endpoint", f)
	}
	return render(v, "endpoint-form", "Edit the endpoint", f)
}

// submit saves the form, or shows it again with what is wrong.
func (f *endpointForm) submit(v *visit, save func(webhook.Patch) error) error {
	patch, err := f.read(v)
	if err == nil {
		err = save(patch)
	}
	if fault := v.faultIn(err); fault != nil {
		f.blame(fault)
		return f.render(v)
	}
	return err
}

func (v *visit) blankForm() (*endpointForm, error) { return v.formFor(v.Service.Defaults.Masked()) }

func (v *visit) filledForm() (*endpointForm, error) {
	ep, err := v.session.Endpoint(v, v.id())
	if err != nil {
		return nil, err
	}
	return v.formFor(ep.WithoutCredentials().Settings)
}

func newEndpointForm(v *visit) error {
	form, err := v.blankForm()
	if err != nil {
		return err
	}
	return form.render(v)
}

func editEndpointForm(v *visit) error {
	form, err := v.filledForm()
	if err != nil {
		return err
	}
	return form.render(v)
}

func createEndpoint(v *visit) error {
	form, err := v.blankForm()
	if err != nil {
		return err
	}
	return form.submit(v, func(patch webhook.Patch) error {
		ep, err := v.session.CreateEndpoint(v, patch)
		if err != nil {
			return err
		}
		return showSecret(v, "The endpoint is added", ep)
	})
}

func changeEndpoint(v *visit) error {
	form, err := v.filledForm()
	if err != nil {
		return err
	}
	return form.submit(v, func(patch webhook.Patch) error {
		ep, newSecret, err := v.session.ChangeEndpoint(v, v.id(), patch)
		if err != nil {
			return err
		}
		if newSecret {
			return showSecret(v, "The new signature has a new secret", ep.Endpoint)
		}
		return v.backToEndpoint("saved")
	})
}
