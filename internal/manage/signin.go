package manage

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// How long a link waits to be used, and the cookie that it becomes lasts.
const (
	LinkLife   = 15 * time.Minute
	CookieLife = 12 * time.Hour
)

// Links and cookies hash apart, so that neither passes for the other.
func linkHash(token string) store.KeyHash   { return store.HashKey("link\n" + token) }
func cookieHash(token string) store.KeyHash { return store.HashKey("cookie\n" + token) }

// Link is a token that signs in once.
type Link struct {
	Token     string
	ExpiresAt time.Time
}

// PortalLink lets one person into an account's portal.
func (s *Session) PortalLink(ctx context.Context, account string, role webhook.Role) (Link, error) {
	in, err := s.oneAccount(Admin, account)
	switch role = cmp.Or(role, webhook.RoleAccount); {
	case err != nil:
		return Link{}, err
	case role != webhook.RoleAccount && role != webhook.RoleAccountRead:
		return Link{}, webhook.Invalid("role", "must be account or account_read")
	case account == webhook.OperatorAccount && !s.key.SignIn:
		// A platform that makes links for any customer id must not give this one away.
		return Link{}, webhook.Invalid("account", "%s is the operator's; open it from the console", account)
	}
	return s.link(ctx, &webhook.Key{Role: role, Account: in.name})
}

// ConsoleLink lets one person into the operator's console.
func (s *Session) ConsoleLink(ctx context.Context) (Link, error) {
	if err := s.Require(Admin); err != nil {
		return Link{}, err
	}
	return s.link(ctx, &webhook.Key{Role: webhook.RoleAdmin})
}

func (s *Session) link(ctx context.Context, key *webhook.Key) (Link, error) {
	if key.Parent = s.key.ID.Stamp; s.key.SignIn {
		key.Parent = s.key.Parent
	}
	link := Link{rand.Text(), time.Now().Add(LinkLife)}
	return link, s.store.CreateSignIn(s.audited(ctx, "sign_in.created", webhook.KindSignIn, &key.ID, string(key.Role)), key, linkHash(link.Token), link.ExpiresAt)
}

// Redeem spends a link, and returns its cookie.
func (s *Service) Redeem(ctx context.Context, token string) (cookie string, _ error) {
	cookie = rand.Text()
	return cookie, s.Store.RedeemSignIn(ctx, linkHash(token), cookieHash(cookie), time.Now().Add(CookieLife))
}

// Resume returns the session of a cookie's holder.
func (s *Service) Resume(ctx context.Context, cookie string) (*Session, error) {
	session, err := s.session(ctx, credential{cookieHash(cookie), true})
	if err != nil {
		return nil, err
	}
	return session, session.spendCall()
}

// SignOut ends the session's cookie.
func (s *Session) SignOut(ctx context.Context) error {
	defer s.service.forgetKeys(ctx)
	return s.store.EndSignIn(ctx, s.credential.hash)
}

// EndPortalSignIns ends all of an account's links and cookies.
func (s *Session) EndPortalSignIns(ctx context.Context, account string) (int64, error) {
	in, err := s.oneAccount(Admin, account)
	if err != nil {
		return 0, err
	}
	defer s.service.forgetKeys(ctx)
	return s.store.EndSignIns(s.audited(ctx, "sign_ins.revoked", "", &webhook.ID{Account: in.key}, ""), in.key)
}

// Holder returns who the session is: its account is empty for the operator.
func (s *Session) Holder() (account string, role webhook.Role) { return s.key.Account, s.key.Role }

// ownKeys is the permission for calls about keys: a customer has it only in the portal.
func (s *Session) ownKeys() Permission {
	if s.key.SignIn {
		return Manage
	}
	return Admin
}

// NoticeAddresses returns where the session's account is mailed.
func (s *Session) NoticeAddresses(ctx context.Context) ([]string, error) {
	in, err := s.oneAccount(Read, "")
	if err != nil {
		return nil, err
	}
	account, err := s.store.CurrentAccount(ctx, in.key)
	if err != nil {
		return nil, err
	}
	return account.Profile.Emails, nil
}

// SetNoticeAddresses changes them.
func (s *Session) SetNoticeAddresses(ctx context.Context, emails []string) error {
	in, err := s.oneAccount(Manage, "")
	if err != nil {
		return err
	}
	_, err = s.store.ChangeAccount(s.audited(ctx, "account.changed", "", &webhook.ID{Account: in.key}, "emails"), in.name, func(account *webhook.Account) error {
		account.Profile.Tier, account.Profile.Emails = cmp.Or(account.Profile.Tier, webhook.TierNormal), emails
		return account.Profile.Validate()
	})
	return err
}

// URL returns the link's address, given the server's and "portal" or "console".
func (l Link) URL(base, site string) string { return base + "/" + site + "/enter?token=" + l.Token }
