package webhook

import (
	"net/mail"
	"slices"
	"strings"
)

const (
	maxEmails = 10
	// MaxEndpoints is as far as an account's limit on endpoints can be raised.
	MaxEndpoints = 10_000
)

// Tier sets an account's share of a node that has no room for everyone.
type Tier string

// The tiers.
const (
	TierLow    Tier = "low"
	TierNormal Tier = "normal"
	TierHigh   Tier = "high"
)

// Weight returns how many requests the tier starts in each round.
func (t Tier) Weight() int {
	switch t {
	case TierLow:
		return 1
	case TierHigh:
		return 4
	default:
		return 2
	}
}

// Profile is what the operator has said of an account.
type Profile struct {
	Name   string   `json:"name" doc:"A name to show."`
	Emails []string `json:"emails" doc:"Where notices about its endpoints go."`
	Tier   Tier     `json:"tier" enum:"low,normal,high" doc:"Its share of a busy node: 1, 2 or 4."`
	Limits Limits   `json:"limits"`
}

// Limits bound one account. Zero means the server's default.
type Limits struct {
	Endpoints   int `json:"endpoints,omitzero" doc:"The most endpoints."`
	Calls       int `json:"calls,omitzero" doc:"The most API calls a second by its own keys (default 50)."`
	Concurrency int `json:"concurrency,omitzero" doc:"The most requests open at once, over all its endpoints."`
}

// Validate checks a profile, and reduces "Ann <ann@example.com>" to its address.
func (p *Profile) Validate() error {
	if len(p.Emails) > maxEmails {
		return Invalid("emails", "has %d addresses; the limit is %d", len(p.Emails), maxEmails)
	}
	for i, text := range p.Emails {
		address, err := mail.ParseAddress(strings.TrimSpace(text))
		if err != nil || CheckText("emails", strings.TrimSpace(text), MaxName) != nil {
			return Invalid("emails", "%.80q is not an email address", text)
		}
		p.Emails[i] = strings.Trim((&mail.Address{Address: address.Address}).String(), "<>")
	}
	switch {
	case !slices.Contains([]Tier{TierLow, TierNormal, TierHigh}, p.Tier):
		return Invalid("tier", "must be low, normal or high")
	case p.Limits.Endpoints < 0 || p.Limits.Endpoints > MaxEndpoints:
		return Invalid("limits.endpoints", "must be between 1 and %d", MaxEndpoints)
	case p.Limits.Calls < 0 || p.Limits.Calls > 1_000_000:
		return Invalid("limits.calls", "must be between 1 and 1000000")
	case p.Limits.Concurrency < 0:
		return Invalid("limits.concurrency", "must be 1 or more")
	}
	return CheckText("name", p.Name, MaxName)
}
