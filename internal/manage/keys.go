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
	mu   sync.Mutex
	keys map[store.KeyHash]cachedKey
}

// Authenticate returns the session of an API key's holder.
func (s *Service) Authenticate(ctx context.Context, text string) (*Session, error) {
	hash, now := store.HashKey(text), time.Now()
	if session := s.keys.get(hash, now); session != nil {
		return session, nil
	}
	key, err := s.Store.Key(ctx, hash)
	if webhook.HasCode(err, webhook.CodeNotFound) || err == nil && !key.RevokedAt.IsZero() {
		return nil, errUnauthorized
	}
	if err != nil {
		return nil, err
	}
	session := &Session{s, s.Store, key}
	s.keys.put(hash, cachedKey{session, now})
	return session, nil
}

func (c *keyCache) get(hash store.KeyHash, now time.Time) *Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.keys[hash]; ok && now.Sub(cached.readAt) < keyTrust {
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
