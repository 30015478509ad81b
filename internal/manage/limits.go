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

// roomPatience is how long a call waits for others to make room.
const roomPatience = 10 * time.Second

func awaitRoom(ctx context.Context, room *semaphore.Weighted, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	if room.Acquire(ctx, size) != nil {
		return webhook.Refuse(webhook.CodeOverloaded, "", "too many calls like this one are under way; try again shortly")
	}
	return nil
}

// allowance is what an account has left.
type allowance struct {
	calls, sends  *rate.Limiter
	bodies, pages *semaphore.Weighted
}

func (s *Service) allowance(account webhook.AccountKey) allowance {
	found, _ := s.allowances.Get(account, func() (allowance, error) {
		return allowance{
			calls: rate.NewLimiter(defaultCallRate, 2*defaultCallRate), sends: rate.NewLimiter(sendRate, sendBurst),
			bodies: semaphore.NewWeighted(maxBodyBytes), pages: semaphore.NewWeighted(customerPageRoom),
		}, nil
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
