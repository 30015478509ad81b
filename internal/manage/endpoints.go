package manage

import (
	"cmp"
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// readOnly fields are ignored, so that an endpoint can be read, edited and sent back.
var readOnly = []string{"id", "created_at", "updated_at", "disabled_reason", "failing_since", "backlog", "public_key", "consent"}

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
	ep := &webhook.Endpoint{Account: in.name, Settings: s.service.Defaults}
	if err := s.tryOut(ctx, ep, fields); err != nil {
		return nil, err
	}
	if ep.Status == webhook.Disabled {
		ep.DisabledReason = webhook.DisabledByHand
	}
	err = s.store.CreateEndpoint(s.audited(ctx, "endpoint.created", webhook.KindEndpoint, &ep.ID, ""), ep, func(account *webhook.Account) error {
		if err := checkExternalID(account, ep); err != nil {
			return err
		}
		if limit := cmp.Or(account.Profile.Limits.Endpoints, s.service.MaxEndpoints); len(account.Endpoints()) >= limit {
			return webhook.Refuse(webhook.CodeLimit, "account", "has reached its limit of %d endpoints, which the operator can raise", limit)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.askIfNew(ctx, ep), nil
}

func checkExternalID(account *webhook.Account, ep *webhook.Endpoint) error {
	if other := account.ByExternalID(ep.ExternalID); other != nil && other.ID != ep.ID {
		return webhook.Refuse(webhook.CodeConflict, "external_id", "already belongs to %s", webhook.KindEndpoint.Format(other.ID))
	}
	return nil
}

// ChangeEndpoint changes the fields given. A null one is reset. It reports a
// new secret, which is made when a new signature cannot use the old one.
func (s *Session) ChangeEndpoint(ctx context.Context, id string, fields webhook.Patch) (result store.ListedEndpoint, newSecret bool, _ error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return result, false, err
	}
	for _, name := range readOnly {
		delete(fields, name)
	}
	name, err := fields.Take("account")
	if err == nil {
		_, err = s.account(Manage, name)
	}
	if err != nil {
		return result, false, err
	}
	if name != "" && name != route.Account.Name {
		return result, false, webhook.Invalid("account", "cannot be changed")
	}
	trial := *route.Endpoint
	if err := s.tryOut(ctx, &trial, fields); err != nil {
		return result, false, err
	}
	audited := s.audited(ctx, "endpoint.changed", webhook.KindEndpoint, &trial.ID, namesOf(fields))
	changed, err := s.store.ChangeEndpoint(audited, trial.ID, func(account *webhook.Account, ep *webhook.Endpoint) (err error) {
		if newSecret, err = s.configure(ep, fields); err != nil {
			return err
		}
		return checkExternalID(account, ep)
	})
	if err != nil {
		return result, false, err
	}
	if result.Endpoint = s.askIfNew(ctx, changed); changed.Epoch == route.Endpoint.Epoch {
		result.FailingSince = route.Condition.FailingSince
	}
	return result, newSecret, nil
}

// RotateSecret gives an endpoint a new secret: the one given, or else a random one.
func (s *Session) RotateSecret(ctx context.Context, text, secret string, grace time.Duration) (*webhook.Endpoint, error) {
	id, err := s.id(Manage, webhook.KindEndpoint, text)
	if err != nil {
		return nil, err
	}
	ctx = s.audited(ctx, "endpoint.secret_rotated", webhook.KindEndpoint, &id, "grace "+webhook.Duration(grace).String())
	return s.store.ChangeEndpoint(ctx, id, func(_ *webhook.Account, ep *webhook.Endpoint) error { return ep.Rotate(time.Now(), secret, grace) })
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
func (s *Session) Endpoints(ctx context.Context, account, externalID string, filter store.EndpointFilter, page store.Page) (none store.List[store.ListedEndpoint], _ error) {
	in, err := s.account(Read, account)
	if err != nil {
		return none, err
	}
	if filter.Account = in.key; externalID != "" {
		if in.key == 0 {
			return none, webhook.Refuse(webhook.CodeMissing, "account", "is required with external_id")
		}
		settings, err := s.store.CurrentAccount(ctx, in.key)
		if err != nil || settings.ByExternalID(externalID) == nil {
			return none, err
		}
		filter.Only = &settings.ByExternalID(externalID).ID.Stamp
	}
	return s.store.ListEndpoints(ctx, filter, page)
}

// DeleteEndpoint stops an endpoint at once. The job skips its waiting deliveries.
func (s *Session) DeleteEndpoint(ctx context.Context, id string, dryRun bool) (*webhook.Job, error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return nil, err
	}
	selection := webhook.Selection{Account: route.Account.Name, Endpoint: route.Endpoint.ID.Stamp}
	job, err := s.planJob(ctx, webhook.JobDelete, route.Account.Key, selection, route.Endpoint, dryRun)
	if err != nil || dryRun {
		return job, err
	}
	return job, s.store.DeleteEndpoint(s.audited(ctx, "endpoint.deleted", webhook.KindEndpoint, &route.Endpoint.ID, ""), job)
}
