package manage

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	testType = "doorbell.test"
	// testPatience covers the longest timeout, and a short wait for a turn.
	testPatience = webhook.MaxTimeout + 10*time.Second
)

// SendTest sends a sample of a type to an endpoint, whatever it subscribes to, and returns the attempt.
func (s *Session) SendTest(ctx context.Context, id, eventType string) (Attempt, error) {
	route, err := s.route(ctx, Manage, id)
	if err != nil {
		return Attempt{}, err
	}
	event := s.sample(route.Endpoint, eventType)
	if err := webhook.CheckType("type", event.Type); err != nil {
		return Attempt{}, err
	}
	paused, err := s.store.Paused(ctx)
	switch hold := route.Condition.HoldUntil; {
	case err != nil:
	case paused || route.Account.Paused:
		err = webhook.Refuse(webhook.CodeConflict, "", "the operator has paused sending")
	case route.Endpoint.AwaitsConsent():
		err = webhook.Refuse(webhook.CodeConflict, "", "the endpoint has not consented by the handshake: %s", route.Endpoint.Consent.Detail)
	case time.Until(hold) > 5*time.Second:
		err = webhook.Refuse(webhook.CodeConflict, "", "the endpoint has asked for no requests until %s", hold.UTC().Format(time.RFC3339))
	default:
		err = s.spendSend()
	}
	if err == nil {
		err = s.store.SendTest(ctx, route.Endpoint.ID, event)
	}
	if err != nil {
		return Attempt{}, err
	}
	return s.awaitAttempt(ctx, webhook.KindEvent.Format(event.ID))
}

// sample picks, if no type is given, the first that the endpoint would get.
func (s *Session) sample(ep *webhook.Endpoint, eventType string) *webhook.Event {
	for _, t := range s.service.Catalog.Types() {
		if t.Name == eventType || eventType == "" && ep.Subscribes(t.Name) {
			return t.Sample()
		}
	}
	if first := ep.EnabledEvents[0]; eventType == "" && first != "*" {
		eventType = strings.Replace(first, "*", "test", 1)
	}
	return new(webhook.NewEventType(cmp.Or(eventType, testType))).Sample()
}

// awaitAttempt asks the store, so it does not matter who sends.
func (s *Session) awaitAttempt(ctx context.Context, event string) (Attempt, error) {
	for start := time.Now(); time.Since(start) < testPatience; {
		if err := routine.Sleep(ctx, min(time.Millisecond+time.Since(start)/4, 200*time.Millisecond)); err != nil {
			return Attempt{}, err
		}
		attempts, err := s.Attempts(ctx, HistoryQuery{Event: event}, store.Page{Limit: 1})
		if err != nil {
			return Attempt{}, err
		}
		if len(attempts.Items) > 0 {
			return attempts.Items[0], nil
		}
	}
	return Attempt{}, webhook.Refuse(webhook.CodeConflict, "", "the test is still waiting behind the endpoint's limits; its attempt will be listed under %s", event)
}
