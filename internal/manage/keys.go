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
	maxOwnKeys    = 20 // that a customer can make
	maxCachedKeys = 50_000
	// maxStrangers is how many of the database's readers may be looking for keys that are new to this node.
	maxStrangers = 4
)

var errUnauthorized = webhook.Refuse(webhook.CodeUnauthorized, "", "the API key is unknown or revoked")

// NewKeyText returns the text of a new API key.
func NewKeyText() string { return "dbk_" + strings.ToLower(rand.Text()+rand.Text()[:14]) }

// credential is the hash of an API key, or of a cookie.
type credential struct {
	hash   store.KeyHash
	signIn bool
}

type cachedKey struct {
	session  *Session
	readAt   time.Time
	renewing bool
}

type keyCache struct {
	mu          sync.Mutex
	keys        map[credential]cachedKey
	trustedFrom time.Time
}

// Authenticate returns the session of an API key's holder.
func (s *Service) Authenticate(ctx context.Context, text string) (*Session, error) {
	session, err := s.session(ctx, credential{hash: store.HashKey(text)})
	if err != nil {
		return nil, err
	}
	return session, session.spendCall()
}

func (s *Service) session(ctx context.Context, given credential) (*Session, error) {
	now := time.Now()
	cached, trusted := s.keys.get(given, now)
	if trusted {
		return cached, nil
	}
	if cached == nil {
		// It waits rather than being refused, since it may be a good one.
		if err := awaitRoom(ctx, s.strangers, 1); err != nil {
			return nil, err
		}
		defer s.strangers.Release(1)
	}
	read, kind := s.Store.Key, webhook.KindKey
	if given.signIn {
		read, kind = s.Store.SignInKey, webhook.KindSignIn
	}
	key, err := read(ctx, given.hash)
	if webhook.HasCode(err, webhook.CodeNotFound) || err == nil && !key.RevokedAt.IsZero() {
		s.keys.forget(given)
		return nil, errUnauthorized
	}
	if err == nil {
		err = s.readLimits(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	session := &Session{s, s.Store, key, given, kind.Format(key.ID)}
	s.keys.put(given, cachedKey{session: session, readAt: now})
	return session, nil
}

// CreateKey makes a key, and returns its text.
func (s *Session) CreateKey(ctx context.Context, role webhook.Role, account, description string) (*webhook.Key, string, error) {
	in, err := s.account(s.ownKeys(), account)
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
	case in.name == webhook.OperatorAccount:
		err = webhook.Invalid("account", "%s is the operator's, whose notices tell of every account", in.name)
	default:
		err = webhook.CheckText("description", description, webhook.MaxName)
	}
	if err != nil {
		return nil, "", err
	}
	key, text := &webhook.Key{Role: role, Account: in.name, Description: description}, NewKeyText()
	var limit int
	if s.isCustomer() {
		limit = maxOwnKeys
	}
	return key, text, s.store.CreateKey(s.audited(ctx, "key.created", webhook.KindKey, &key.ID, string(role)), key, text, limit)
}

// Keys lists the keys that work.
func (s *Session) Keys(ctx context.Context, account string, page store.Page) (store.List[*webhook.Key], error) {
	in, err := s.account(s.ownKeys(), account)
	if err != nil {
		return store.List[*webhook.Key]{}, err
	}
	return s.store.ListKeys(ctx, in.key, page)
}

// RevokeKey ends a key, on every node.
func (s *Session) RevokeKey(ctx context.Context, text string) (*webhook.Key, error) {
	id, err := s.id(s.ownKeys(), webhook.KindKey, text)
	if err != nil {
		return nil, err
	}
	defer s.service.forgetKeys(ctx)
	return s.store.RevokeKey(s.audited(ctx, "key.revoked", webhook.KindKey, &id, ""), id, s.isCustomer())
}

// distrust discards every read that has begun, those still under way included.
func (c *keyCache) distrust() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trustedFrom = time.Now()
}

// get has one caller read a busy key again early, or all of them would at once.
func (c *keyCache) get(given credential, now time.Time) (_ *Session, trusted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached := c.keys[given]
	age := now.Sub(cached.readAt)
	if cached.session != nil && age > keyTrust*4/5 && !cached.renewing {
		cached.renewing = true
		c.keys[given] = cached
		return cached.session, false
	}
	return cached.session, cached.readAt.After(c.trustedFrom) && age < keyTrust
}

func (c *keyCache) forget(given credential) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.keys, given)
}

func (c *keyCache) put(given credential, key cachedKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil || len(c.keys) >= maxCachedKeys {
		c.keys = map[credential]cachedKey{}
	}
	c.keys[given] = key
}
