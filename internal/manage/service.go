// Package manage is what callers can do with endpoints, history and jobs. It is
// the one place that decides whose data a caller may touch.
package manage

import (
	"github.com/doorbellhq/doorbell/internal/dispatch"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Service is safe for concurrent use.
type Service struct {
	Store      *store.Store
	Sender     *send.Sender
	Dispatcher *dispatch.Dispatcher
	// Defaults are what new endpoints start from.
	Defaults webhook.Settings
	// MaxEndpoints holds for accounts without a limit of their own.
	MaxEndpoints int

	keys keyCache
}

// Session is the service as one caller sees it.
type Session struct {
	service *Service
	store   *store.Store
	key     *webhook.Key
}
