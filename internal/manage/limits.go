package manage

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// What a customer's keys may do together, a second. The operator's keys have no limit.
const (
	defaultCallRate = 50
	sendRate        = 1 // calls that make a request go out at once
	sendBurst       = 20
	maxBodyBytes    = 4 << 20 // of the calls that are open
	maxLimiters     = 50_000
)

// allowance is what an account has left.
type allowance struct {
	calls, sends *rate.Limiter
	bodies       *semaphore.Weighted
}

func (s *Service) allowance(account webhook.AccountKey) allowance {
	found, _ := s.allowances.Get(account, func() (allowance, error) {
		return allowance{rate.NewLimiter(defaultCallRate, 2*defaultCallRate), rate.NewLimiter(sendRate, sendBurst), semaphore.NewWeighted(maxBodyBytes)}, nil
	})
	return found
}

// applyLimits gives an account's keys the rate that the operator has set for it.
func (s *Service) applyLimits(account *webhook.Account) {
	calls, perSecond := s.allowance(account.Key).calls, cmp.Or(account.Profile.Limits.Calls, defaultCallRate)
	if calls.Limit() != rate.Limit(perSecond) {
		calls.SetLimit(rate.Limit(perSecond))
		calls.SetBurst(2 * perSecond)
	}
}

func (s *Service) readLimits(ctx context.Context, key *webhook.Key) error {
	if key.ID.Account == 0 {
		return nil
	}
	account, err := s.Store.CurrentAccount(ctx, key.ID.Account)
	if err == nil {
		s.applyLimits(account)
	}
	return err
}

// spendCall refuses a customer who calls too often.
func (s *Session) spendCall() error {
	if !s.isCustomer() {
		return nil
	}
	calls := s.service.allowance(s.key.ID.Account).calls
	if !calls.AllowN(time.Now(), 1) {
		return webhook.Refuse(webhook.CodeRateLimited, "", "this account may make %v calls a second", calls.Limit())
	}
	return nil
}

// spendSend refuses a customer who asks for too many tests, resends and handshakes.
func (s *Session) spendSend() error {
	if s.isCustomer() && !s.service.allowance(s.key.ID.Account).sends.Allow() {
		return webhook.Refuse(webhook.CodeRateLimited, "", "this account may ask for %d test, resend or handshake a second, after a burst of %d; use a replay for many", sendRate, sendBurst)
	}
	return nil
}

// BodyBudget returns the budget for request bodies that a customer has to
// itself, so that its stalled uploads cost nobody else. It is nil for the operator.
func (s *Session) BodyBudget() *semaphore.Weighted {
	if !s.isCustomer() {
		return nil
	}
	return s.service.allowance(s.key.ID.Account).bodies
}
