package manage

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	// keyTrust is how long a key is believed before its row is read again.
	keyTrust      = 500 * time.Millisecond
	maxCachedKeys = 50_000
)

var errUnauthorized = webhook.Refuse(webhook.CodeUnauthorized, "", "the API key is unknown or revoked")

// NewKeyText returns the text of a new API key.
func NewKeyText() string { return "dbk_" + strings.ToLower(rand.Text()+rand.Text()[:14]) }

type cachedKey struct {
	session *Session
	readAt  time.Time
}

type keyCache struct {
	mu          sync.Mutex
	keys        map[store.KeyHash]cachedKey
	trustedFrom time.Time
}

// Authenticate returns the session of an API key's holder.
func (s *Service) Authenticate(ctx context.Context, text string) (*Session, error) {
	session, err := s.session(ctx, store.HashKey(text))
	if err != nil {
		return nil, err
	}
	return session, session.spendCall()
}

func (s *Service) session(ctx context.Context, hash store.KeyHash) (*Session, error) {
	now := time.Now()
	if session := s.keys.get(hash, now); session != nil {
		return session, nil
	}
	key, err := s.Store.Key(ctx, hash)
	if webhook.HasCode(err, webhook.CodeNotFound) || err == nil && !key.RevokedAt.IsZero() {
		return nil, errUnauthorized
	}
	if err == nil {
		err = s.readLimits(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	session := &Session{s, s.Store, key, hash, webhook.KindKey.Format(key.ID)}
	s.keys.put(hash, cachedKey{session, now})
	return session, nil
}

// CreateKey makes a key, and returns its text.
func (s *Session) CreateKey(ctx context.Context, role webhook.Role, account, description string) (*webhook.Key, string, error) {
	in, err := s.account(Admin, account)
	switch forAccount := role == webhook.RoleAccount || role == webhook.RoleAccountRead; {
	case err != nil:
	case role == "":
		err = webhook.Missing("role")
	case !forAccount && role != webhook.RoleAdmin && role != webhook.RolePublish:
		err = webhook.Invalid("role", "must be admin, publish, account or account_read")
	case forAccount && in.key == 0:
		err = webhook.Missing("account")
	case !forAccount && in.key != 0:
		err = webhook.Invalid("account", "cannot limit a key with the role %s", role)
	case account == webhook.OperatorAccount:
		err = webhook.Invalid("account", "%s is the operator's, whose notices tell of every account", account)
	default:
		err = webhook.CheckText("description", description, webhook.MaxName)
	}
	if err != nil {
		return nil, "", err
	}
	key, text := &webhook.Key{Role: role, Account: in.name, Description: description}, NewKeyText()
	return key, text, s.store.CreateKey(s.audited(ctx, "key.created", webhook.KindKey, &key.ID, string(role)), key, text)
}

// Keys lists the keys that work.
func (s *Session) Keys(ctx context.Context, account string, page store.Page) (store.List[*webhook.Key], error) {
	in, err := s.account(Admin, account)
	if err != nil {
		return store.List[*webhook.Key]{}, err
	}
	return s.store.ListKeys(ctx, in.key, page)
}

// RevokeKey ends a key: at once on this node.
func (s *Session) RevokeKey(ctx context.Context, text string) (*webhook.Key, error) {
	id, err := s.id(Admin, webhook.KindKey, text)
	if err != nil {
		return nil, err
	}
	defer s.service.keys.distrust()
	return s.store.RevokeKey(s.audited(ctx, "key.revoked", webhook.KindKey, &id, ""), id)
}

// distrust discards every read that has begun, those still under way included.
func (c *keyCache) distrust() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trustedFrom = time.Now()
}

func (c *keyCache) get(hash store.KeyHash, now time.Time) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.keys[hash]; ok && cached.readAt.After(c.trustedFrom) && now.Sub(cached.readAt) < keyTrust {
		return cached.session
	}
	return nil
}

func (c *keyCache) put(hash store.KeyHash, key cachedKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil || len(c.keys) >= maxCachedKeys {
		c.keys = map[store.KeyHash]cachedKey{}
	}
	c.keys[hash] = key
}
