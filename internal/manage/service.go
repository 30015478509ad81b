// Package manage is what callers can do with endpoints, history and jobs. It is
// the one place that decides whose data a caller may touch.
package manage

import (
	"golang.org/x/sync/semaphore"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/cluster"
	"github.com/doorbellhq/doorbell/internal/feed"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/source"
	"github.com/doorbellhq/doorbell/internal/stats"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Config is what a service stands on.
type Config struct {
	Store   *store.Store
	Sender  *send.Sender
	Cluster *cluster.Member
	Sources []source.Source
	Catalog *catalog.Catalog
	Hub     *feed.Hub
	Stats   *stats.Recorder
	// Defaults are what new endpoints start from.
	Defaults webhook.Settings
	// MaxEndpoints holds for accounts without a limit of their own.
	MaxEndpoints int
	// PageBytes is the room that all customers share for full pages.
	PageBytes int
	// RequireHandshake keeps endpoints from turning the handshake off.
	RequireHandshake bool
	// PublicURL is where receivers can call back, if that is known.
	PublicURL string
}

// Service is safe for concurrent use.
type Service struct {
	Config
	keys          keyCache
	strangers     *semaphore.Weighted
	operatorPages *semaphore.Weighted
	customerPages sharedPages
	allowances    webhook.Cache[webhook.AccountKey, allowance]
}

// New returns a service.
func New(config Config) *Service {
	config.Defaults.Handshake = config.Defaults.Handshake || config.RequireHandshake
	return &Service{
		Config: config, strangers: semaphore.NewWeighted(maxStrangers), operatorPages: semaphore.NewWeighted(operatorPageRoom),
		customerPages: newSharedPages(int64(config.PageBytes)), allowances: webhook.NewCache[webhook.AccountKey, allowance](maxLimiters),
	}
}

// Session is the service as one caller sees it.
type Session struct {
	service    *Service
	store      *store.Store
	key        *webhook.Key
	credential credential
	actor      string // in the audit log
}

// CommandLine returns the session of someone who holds the database itself.
func (s *Service) CommandLine() *Session {
	return &Session{service: s, store: s.Store, key: &webhook.Key{Role: webhook.RoleAdmin}, actor: "command line"}
}

// CatalogReader returns a session for a catalog that is public. Its account is one that no name has.
func (s *Service) CatalogReader() *Session {
	return &Session{service: s, store: s.Store, key: &webhook.Key{ID: webhook.ID{Account: -1}, Role: webhook.RoleAccountRead}}
}
