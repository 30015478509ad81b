package manage

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

// readOnly fields are ignored, so that an endpoint can be read, edited and sent back.
var readOnly = []string{"id", "created_at", "updated_at", "disabled_reason", "failing_since", "backlog"}

// CreateEndpoint adds an endpoint. The result holds its secret.
func (s *Session) CreateEndpoint(ctx context.Context, fields webhook.Patch) (*webhook.Endpoint, error) {
	name, err := fields.Take("account")
	if err != nil {
		return nil, err
	}
	in, err := s.oneAccount(Manage, name)
	if err != nil {
		return nil, err
	}
	secret, err := takeSecret(fields)
	if err != nil {
		return nil, err
	}
	ep := &webhook.Endpoint{Account: in.name, Settings: s.service.Defaults, Secrets: []webhook.Secret{{Text: secret}}}
	if err := s.configure(ep, fields); err != nil {
		return nil, err
	}
	if err := s.service.Sender.CheckURL(ctx, "url", ep.Target); err != nil {
		return nil, err
	}
	if ep.Status == webhook.Disabled {
		ep.DisabledReason = webhook.DisabledByHand
	}
	return ep, s.store.CreateEndpoint(ctx, ep, func(account *webhook.Account) error {
		if limit := cmp.Or(account.Profile.Limits.Endpoints, s.service.MaxEndpoints); len(account.Endpoints()) >= limit {
			return webhook.Refuse(webhook.CodeLimit, "account", "has reached its limit of %d endpoints, which the operator can raise", limit)
		}
		return nil
	})
}

func takeSecret(fields webhook.Patch) (string, error) {
	text, err := fields.Take("secret")
	if err != nil || text == "" {
		return signature.NewSecret(), err
	}
	secret, err := signature.ParseSecret(text)
	if err != nil {
		return "", webhook.Invalid("secret", "%v", err)
	}
	return secret.Text(), nil
}

// configure lays fields over an endpoint's settings, and checks the result.
func (s *Session) configure(ep *webhook.Endpoint, fields webhook.Patch) error {
	settings, err := webhook.Apply(fields, ep.Settings, s.service.Defaults)
	if err != nil {
		return err
	}
	return ep.Configure(settings)
}

// ChangeEndpoint changes the fields given. A null one is reset.
func (s *Session) ChangeEndpoint(ctx context.Context, id string, fields webhook.Patch) (store.ListedEndpoint, error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return store.ListedEndpoint{}, err
	}
	for _, name := range readOnly {
		delete(fields, name)
	}
	if name, err := fields.Take("account"); err != nil || name != "" && name != route.Account.Name {
		return store.ListedEndpoint{}, webhook.Invalid("account", "cannot be changed")
	}
	// A trial run, so that the writer waits for no DNS look-up.
	trial := *route.Endpoint
	if err := s.configure(&trial, fields); err != nil {
		return store.ListedEndpoint{}, err
	}
	if trial.URL != route.Endpoint.URL {
		if err := s.service.Sender.CheckURL(ctx, "url", trial.Target); err != nil {
			return store.ListedEndpoint{}, err
		}
	}
	changed, err := s.store.ChangeEndpoint(ctx, trial.ID, func(_ *webhook.Account, ep *webhook.Endpoint) error {
		return s.configure(ep, fields)
	})
	if err != nil {
		return store.ListedEndpoint{}, err
	}
	if changed.Epoch != route.Endpoint.Epoch {
		route.Condition.FailingSince = time.Time{}
	}
	return store.ListedEndpoint{Endpoint: changed, FailingSince: route.Condition.FailingSince}, nil
}

func (s *Session) route(ctx context.Context, p Permission, text string) (webhook.Route, error) {
	id, err := s.id(p, webhook.KindEndpoint, text)
	if err != nil {
		return webhook.Route{}, err
	}
	return s.store.Route(ctx, id)
}

// Endpoint returns an endpoint.
func (s *Session) Endpoint(ctx context.Context, id string) (store.ListedEndpoint, error) {
	route, err := s.route(ctx, Read, id)
	return store.ListedEndpoint{Endpoint: route.Endpoint, FailingSince: route.Condition.FailingSince}, err
}

// Endpoints lists endpoints.
func (s *Session) Endpoints(ctx context.Context, account string, filter store.EndpointFilter, page store.Page) (none store.List[store.ListedEndpoint], _ error) {
	in, err := s.account(Read, account)
	if err != nil {
		return none, err
	}
	filter.Account = in.key
	return s.store.ListEndpoints(ctx, filter, page)
}

// DeleteEndpoint stops an endpoint at once. The job skips its waiting deliveries.
func (s *Session) DeleteEndpoint(ctx context.Context, id string, dryRun bool) (*webhook.Job, error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return nil, err
	}
	selection := webhook.Selection{Account: route.Account.Name, Endpoint: route.Endpoint.ID.Stamp}
	job, err := s.planJob(ctx, webhook.JobDelete, route.Account.Key, selection, route.Endpoint)
	if err != nil || dryRun {
		return unstarted(job), err
	}
	return job, s.store.DeleteEndpoint(ctx, job)
}

// ParseDefaults reads the JSON fields that new endpoints start from.
func ParseDefaults(text string) (webhook.Settings, error) {
	standard := webhook.DefaultSettings()
	if strings.TrimSpace(text) == "" {
		return standard, nil
	}
	var fields webhook.Patch
	if err := webhook.Decode([]byte(text), &fields); err != nil {
		return standard, err
	}
	settings, err := webhook.Apply(fields, standard, standard)
	if err != nil {
		return standard, err
	}
	if settings.URL != "" {
		return standard, webhook.Invalid("url", "cannot have a default")
	}
	return settings, settings.Validate()
}
