package manage

import (
	"cmp"
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Account returns an account that has been used.
func (s *Session) Account(ctx context.Context, name string) (*webhook.Account, error) {
	in, err := s.oneAccount(Admin, name)
	if err != nil {
		return nil, err
	}
	account, err := s.store.CurrentAccount(ctx, in.key)
	if err == nil && !account.Exists {
		err = webhook.NotFound("account")
	}
	return account, err
}

// Accounts lists accounts by id.
func (s *Session) Accounts(ctx context.Context, after string, limit int) ([]*webhook.Account, error) {
	if err := s.Require(Admin); err != nil {
		return nil, err
	}
	return s.store.ListAccounts(ctx, after, limit)
}

// ChangeAccount changes the fields given, and creates the account if need be.
func (s *Session) ChangeAccount(ctx context.Context, name string, fields webhook.Patch) (*webhook.Account, error) {
	in, err := s.oneAccount(Admin, name)
	if err != nil {
		return nil, err
	}
	delete(fields, "id")
	delete(fields, "paused")
	defer s.service.keys.distrust() // keys carry their account's limits
	ctx = s.audited(ctx, "account.changed", "", &webhook.ID{Account: in.key}, namesOf(fields))
	return s.store.ChangeAccount(ctx, in.name, func(account *webhook.Account) (err error) {
		account.Profile.Tier = cmp.Or(account.Profile.Tier, webhook.TierNormal)
		if account.Profile, err = webhook.Apply(fields, account.Profile, webhook.Profile{Tier: webhook.TierNormal}); err != nil {
			return err
		}
		return account.Profile.Validate()
	})
}

// DeleteAccount ends an account at once, and returns the job that erases its
// data. timeout is the server's for an attempt.
func (s *Session) DeleteAccount(ctx context.Context, name string, timeout time.Duration) (*webhook.Job, error) {
	in, err := s.oneAccount(Admin, name)
	if err != nil {
		return nil, err
	}
	job, err := s.planJob(ctx, webhook.JobErase, in.key, webhook.Selection{}, nil, false)
	if err != nil {
		return nil, err
	}
	defer s.service.forgetKeys(ctx)
	return job, s.store.DeleteAccount(s.audited(ctx, webhook.ActionErased, webhook.KindJob, &job.ID, ""), job, max(timeout, webhook.MaxTimeout))
}

// SetPaused pauses or resumes sending for one account, or with no name for all.
func (s *Session) SetPaused(ctx context.Context, name string, paused bool) error {
	in, err := s.account(Admin, name)
	if err != nil {
		return err
	}
	action := "sending.resumed"
	if paused {
		action = "sending.paused"
	}
	if ctx = s.audited(ctx, action, "", &webhook.ID{Account: in.key}, ""); in.key == 0 {
		defer s.service.spread(ctx, store.NewsDelay)
		return s.store.SetPaused(ctx, paused)
	}
	_, err = s.store.ChangeAccount(ctx, in.name, func(account *webhook.Account) error {
		account.Paused = paused
		return nil
	})
	return err
}

// Paused reports whether all sending is paused.
func (s *Session) Paused(ctx context.Context) (bool, error) {
	if err := s.Require(Admin); err != nil {
		return false, err
	}
	return s.store.Paused(ctx)
}
