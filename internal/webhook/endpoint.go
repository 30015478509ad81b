package webhook

import (
	"cmp"
	"net/url"
	"time"
)

// Status says whether an endpoint is sent to.
type Status string

// The statuses.
const (
	Enabled  Status = "enabled"
	Paused   Status = "paused"   // deliveries wait
	Disabled Status = "disabled" // deliveries are skipped
	Deleted  Status = "deleted"  // kept only for its history
)

// Ordering says which of an endpoint's deliveries must not overtake each other.
type Ordering string

// The orderings.
const (
	Unordered         Ordering = "none"
	OrderedByKey      Ordering = "key"
	OrderedByEndpoint Ordering = "endpoint"
)

// Endpoint is a receiver's URL with its settings. A stored one is shared
// between goroutines, so a change makes a copy.
type Endpoint struct {
	ID      ID     `json:"-"`
	Account string `json:"-"`
	// Version is the account's settings version when this endpoint last changed.
	Version int64 `json:"-"`
	// Target is URL, parsed, with the password if it has one.
	Target *url.URL `json:"-"`

	Settings
	Secrets        []Secret  `json:"secrets"` // newest first
	Consent        Consent   `json:"consent,omitzero"`
	DisabledReason Reason    `json:"disabled_reason,omitzero"`
	UpdatedAt      time.Time `json:"updated_at"`
	// URLVersion rises when the URL changes: proof holds for one URL only.
	URLVersion int64 `json:"url_version"`
	// Epoch rises when past failures stop counting: a new URL, or enabling.
	Epoch int64 `json:"epoch"`
	// Reordering holds sending while a job applies a new Ordering or RetrySchedule to the backlog.
	Reordering bool `json:"reordering,omitzero"`
}

// WithoutCredentials returns a copy that is safe to show and to keep in history.
func (ep *Endpoint) WithoutCredentials() *Endpoint {
	bare := *ep
	bare.Settings = ep.Masked()
	bare.URL, bare.Secrets, bare.Consent.Token = MaskedURL(ep.Target), nil, ""
	return &bare
}

// OrderKey returns what e's delivery must wait its turn on, or "" for nothing.
func (ep *Endpoint) OrderKey(eventKey string) string {
	switch ep.Ordering {
	case OrderedByKey:
		return eventKey
	case OrderedByEndpoint:
		return "\n" // no event's own key holds a control character
	default:
		return ""
	}
}

// Configure checks settings and makes them the endpoint's. A credential that
// comes back masked stays what it was, unless the host has changed.
func (ep *Endpoint) Configure(now time.Time, next Settings) error {
	target, err := ParseURL("url", next.URL)
	if err != nil {
		return err
	}
	if password, _ := target.User.Password(); password == Mask || target.User.Username() == Mask {
		if ep.Target == nil || ep.Target.User == nil || !sameOrigin(ep.Target, target) || maskedUser(ep.Target.User) != maskedUser(target.User) {
			return Invalid("url", "holds a masked password; give the real one, or leave it out")
		}
		target.User = ep.Target.User
	}
	kept := ep.Settings
	if ep.Target != nil && !sameOrigin(ep.Target, target) {
		kept = Settings{}
	}
	if err := cmp.Or(next.unmask(kept), next.Validate()); err != nil {
		return err
	}
	if target.User != nil && (next.Auth != nil || hasHeader(next.Headers, "Authorization")) {
		return Invalid("url", "holds a user, and auth or an Authorization header is set too; keep one")
	}
	if next.URL = target.String(); !next.Handshake {
		ep.Consent = Consent{}
	} else if next.URL != ep.URL || ep.Consent.Token == "" {
		ep.Consent = NewConsent(now)
	}
	ep.Settings, ep.Target = next, target
	return nil
}
