package manage

import (
	"context"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	askEvery       = 2 * time.Second
	askPatience    = 10 * time.Second
	asksPerAccount = 2
	accountsAtOnce = 256
)

var errAskPaused = webhook.Refuse(webhook.CodeConflict, "", "sending is paused, and handshakes with it")

// ask runs the CloudEvents handshake, and returns the endpoint as it then is.
func (s *Service) ask(ctx context.Context, ep *webhook.Endpoint) (*webhook.Endpoint, error) {
	if paused, err := s.Store.PausedFor(ctx, ep.ID.Account); err != nil {
		return nil, err
	} else if paused {
		return nil, errAskPaused
	}
	if !s.Cluster.Sends() {
		return s.haveAsked(ctx, ep)
	}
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
		default:
			current.Consent.NextAsk = time.Time{}
		}
		return nil
	})
}

// haveAsked leaves the request to a sender, since this node may have no way out, and waits for the answer.
func (s *Service) haveAsked(ctx context.Context, ep *webhook.Endpoint) (*webhook.Endpoint, error) {
	now := time.Now()
	ep, err := s.Store.ChangeEndpoint(ctx, ep.ID, func(_ *webhook.Account, current *webhook.Endpoint) error {
		current.Consent.NextAsk = now
		return nil
	})
	for err == nil && ep.Consent.NextAsk.Equal(now) && time.Since(now) < askPatience {
		time.Sleep(askEvery / 20)
		var route webhook.Route
		route, err = s.Store.Route(ctx, ep.ID)
		ep = route.Endpoint
	}
	return ep, err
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

// KeepAsking repeats the handshakes that are due, until ctx ends. Each account
// takes its turns beside the others, so slow URLs hold up only their own.
func (s *Service) KeepAsking(ctx context.Context) {
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot run handshakes, and will try again", "error", err)
		}
	}
	var turns sync.WaitGroup
	defer turns.Wait()
	var busy sync.Map // of account keys
	room := make(chan struct{}, accountsAtOnce)
	for ctx.Err() == nil {
		accounts, err := s.Store.AccountsToAsk(ctx, time.Now())
		warn(err)
		for _, account := range accounts {
			if _, asking := busy.LoadOrStore(account, true); asking || ctx.Err() != nil {
				continue
			}
			room <- struct{}{}
			turns.Go(func() {
				warn(s.askDue(ctx, account))
				busy.Delete(account)
				<-room
			})
		}
		routine.Pause(ctx, askEvery)
	}
}

// askDue is one account's turn. It soon stops starting asks, to make room for other accounts.
func (s *Service) askDue(ctx context.Context, account webhook.AccountKey) error {
	ids, err := s.Store.DueHandshakes(ctx, account, time.Now())
	if err != nil {
		return err
	}
	began := time.Now()
	var asking errgroup.Group
	asking.SetLimit(asksPerAccount)
	for _, id := range ids {
		asking.Go(func() error {
			if time.Since(began) > askEvery {
				return nil
			}
			route, err := s.Store.Route(ctx, id)
			if err == nil && route.Endpoint.Handshake && !route.Endpoint.Consent.NextAsk.IsZero() { // it may have changed while others were asked
				_, err = s.ask(ctx, route.Endpoint)
			}
			if webhook.HasCode(err, webhook.CodeNotFound) || errors.Is(err, errAskPaused) {
				return nil
			}
			return err
		})
	}
	return asking.Wait()
}
