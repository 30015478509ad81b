package manage

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// configure lays fields over an endpoint's settings, and checks the result. It
// reports whether the endpoint got a new secret.
func (s *Session) configure(ep *webhook.Endpoint, given webhook.Patch) (newSecret bool, _ error) {
	fields, before := maps.Clone(given), ep.Settings
	secret, err := fields.Take("secret")
	if err != nil {
		return false, err
	}
	// Credentials were given for one host, and do not follow the endpoint to another.
	if url, _ := maps.Clone(given).Take("url"); url != "" && before.URL != "" && !webhook.SameOrigin(url, before.URL) {
		before.Headers, before.Auth, before.TLS = s.service.Defaults.Headers, s.service.Defaults.Auth, s.service.Defaults.TLS
	}
	settings, err := webhook.Apply(fields, before, s.service.Defaults)
	if err != nil {
		return false, err
	}
	if s.service.RequireHandshake && !settings.Handshake {
		return false, webhook.Invalid("handshake", "is required on this server")
	}
	now := time.Now()
	if err := ep.Configure(now, settings); err != nil {
		return false, err
	}
	switch ep.DropUnfitSecrets(); {
	case len(ep.Secrets) == 0:
	case secret == "" || ep.HasSecret(secret):
		return false, nil
	case reflect.DeepEqual(before.Signature, ep.Signature):
		return false, webhook.Invalid("secret", "is changed by rotate_secret")
	}
	return true, ep.Rotate(now, secret, 0)
}

// tryOut is configure with the checks that need the network, which the writer must not wait for.
func (s *Session) tryOut(ctx context.Context, ep *webhook.Endpoint, fields webhook.Patch) error {
	before := ep.Settings
	if _, err := s.configure(ep, fields); err != nil {
		return err
	}
	if ep.URL != before.URL {
		if err := s.service.Sender.CheckURL(ctx, "url", ep.Target); err != nil {
			return err
		}
	}
	if ep.Auth == nil || ep.Auth.TokenURL == "" || before.Auth != nil && before.Auth.TokenURL == ep.Auth.TokenURL {
		return nil
	}
	tokenURL, err := webhook.ParseURL("auth.token_url", ep.Auth.TokenURL)
	if err != nil {
		return err
	}
	return s.service.Sender.CheckURL(ctx, "auth.token_url", tokenURL)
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
	if settings.URL != "" || settings.ExternalID != "" {
		return standard, errors.New("url and external_id cannot have a default")
	}
	err = settings.Validate()
	return settings, err
}
