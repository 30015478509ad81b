package manage

import (
	"context"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	askEvery  = 2 * time.Second
	askAtOnce = 16
)

// ask runs the CloudEvents handshake, and returns the endpoint as it then is.
func (s *Service) ask(ctx context.Context, ep *webhook.Endpoint) (*webhook.Endpoint, error) {
	var callback string
	if s.PublicURL != "" {
		callback = s.PublicURL + "/v1/handshakes/" + webhook.KindEndpoint.Format(ep.ID) + "?token=" + ep.Consent.Token
	}
	answer := s.Sender.Ask(ctx, ep, callback)
	return s.Store.ChangeEndpoint(ctx, ep.ID, func(_ *webhook.Account, current *webhook.Endpoint) error {
		switch {
		case current.Consent.Token != ep.Consent.Token: // the URL has changed meanwhile
		case answer.Granted:
			current.Consent.Grant(answer.PerMinute)
		case !current.Consent.Granted: // a callback may have come first
			current.Consent.Withhold(time.Now(), answer.Detail)
		}
		return nil
	})
}

// askIfNew asks a URL that has just been saved. If that cannot be done now, it is done soon.
func (s *Session) askIfNew(ctx context.Context, ep *webhook.Endpoint) *webhook.Endpoint {
	if !ep.AwaitsConsent() || ep.Consent.Asked > 0 || s.spendSend() != nil {
		return ep
	}
	if asked, err := s.service.ask(ctx, ep); err == nil {
		return asked
	}
	return ep
}

// Handshake asks an endpoint's URL for its consent again.
func (s *Session) Handshake(ctx context.Context, id string) (store.ListedEndpoint, error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return store.ListedEndpoint{}, err
	}
	if !route.Endpoint.Handshake {
		return store.ListedEndpoint{}, webhook.Refuse(webhook.CodeConflict, "handshake", "is off for this endpoint")
	}
	if err := s.spendSend(); err != nil {
		return store.ListedEndpoint{}, err
	}
	ep, err := s.service.ask(ctx, route.Endpoint)
	return store.ListedEndpoint{Endpoint: ep, FailingSince: route.Condition.FailingSince}, err
}

// Callback takes the consent of a receiver that calls the URL that it was sent.
func (s *Service) Callback(ctx context.Context, idText, token string, header http.Header) error {
	proves := func(ep *webhook.Endpoint) bool {
		return ep.Handshake && subtle.ConstantTimeCompare([]byte(ep.Consent.Token), []byte(token)) == 1
	}
	id, _ := webhook.KindEndpoint.Parse(idText)
	route, err := s.Store.Route(ctx, id)
	if err != nil {
		return err
	}
	if !proves(route.Endpoint) {
		return webhook.NotFound("endpoint")
	}
	perMinute, err := send.AllowedRate(header, route.Endpoint)
	if consent := route.Endpoint.Consent; err != nil || consent.Granted && consent.PerMinute == perMinute {
		return err
	}
	if !s.allowance(id.Account).sends.Allow() {
		return webhook.Refuse(webhook.CodeRateLimited, "", "too many callbacks")
	}
	_, err = s.Store.ChangeEndpoint(ctx, id, func(_ *webhook.Account, ep *webhook.Endpoint) error {
		if !proves(ep) {
			return webhook.NotFound("endpoint")
		}
		ep.Consent.Grant(perMinute)
		return nil
	})
	return err
}

// RequireConsent holds every endpoint that has had no handshake until it has had one.
func (s *Service) RequireConsent(ctx context.Context) error {
	for {
		ids, err := s.Store.WithoutHandshake(ctx)
		if err != nil || len(ids) == 0 {
			return err
		}
		for _, id := range ids {
			if _, err := s.Store.ChangeEndpoint(ctx, id, func(_ *webhook.Account, ep *webhook.Endpoint) error {
				ep.Handshake, ep.Consent = true, webhook.NewConsent(time.Time{})
				ep.Consent.NextAsk = time.Now()
				return nil
			}); err != nil {
				return err
			}
		}
	}
}

// KeepAsking repeats the handshakes that are due, until ctx ends.
func (s *Service) KeepAsking(ctx context.Context) {
	for ctx.Err() == nil {
		more, err := s.AskDue(ctx, time.Now())
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot run handshakes, and will try again", "error", err)
		}
		if !more || err != nil {
			select {
			case <-time.After(askEvery):
			case <-ctx.Done():
			}
		}
	}
}

// AskDue runs some of the handshakes that are due.
func (s *Service) AskDue(ctx context.Context, now time.Time) (more bool, err error) {
	ids, err := s.Store.DueHandshakes(ctx, now)
	if err != nil {
		return false, err
	}
	var asking errgroup.Group
	asking.SetLimit(askAtOnce)
	for _, id := range ids {
		asking.Go(func() error {
			route, err := s.Store.Route(ctx, id)
			if err == nil && route.Endpoint.AwaitsConsent() { // it may have changed while others were asked
				_, err = s.ask(ctx, route.Endpoint)
			}
			if webhook.HasCode(err, webhook.CodeNotFound) {
				return nil
			}
			return err
		})
	}
	return len(ids) > 0, asking.Wait()
}
