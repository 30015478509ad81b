package webhook

import (
	"crypto/rand"
	"time"
)

const (
	firstAskGap = 10 * time.Second
	maxAskGap   = Day
	maxAsks     = 20
)

// Consent is how far the CloudEvents handshake with an endpoint's URL has come.
type Consent struct {
	Token     string    `json:"token"` // proves a callback
	Granted   bool      `json:"granted,omitzero"`
	PerMinute int       `json:"per_minute,omitzero"` // zero for no limit
	Asked     int       `json:"asked,omitzero"`
	NextAsk   time.Time `json:"next_ask,omitzero"` // zero once granted or given up
	Detail    string    `json:"detail,omitzero"`   // why it is not granted
}

// NewConsent returns the state of a URL that has not been asked. Whoever makes
// it asks at once; NextAsk is for when that does not happen.
func NewConsent(now time.Time) Consent {
	return Consent{Token: rand.Text(), NextAsk: now.Add(firstAskGap), Detail: "not asked yet"}
}

// Grant records consent.
func (c *Consent) Grant(perMinute int) {
	*c = Consent{Token: c.Token, Granted: true, PerMinute: perMinute}
}

// Withhold records an answer without consent, and when to ask again.
func (c *Consent) Withhold(now time.Time, why string) {
	c.Detail, c.NextAsk = why, now.Add(min(firstAskGap<<min(c.Asked, maxAsks), maxAskGap))
	if c.Asked++; c.Asked >= maxAsks {
		c.NextAsk = time.Time{}
	}
}

// AwaitsConsent reports whether nothing may be sent to the endpoint yet.
func (ep *Endpoint) AwaitsConsent() bool { return ep.Handshake && !ep.Consent.Granted }

// RequestedRate returns the endpoint's rate limit as the handshake states it, or zero.
func (ep *Endpoint) RequestedRate() (perMinute int) {
	if ep.RateLimit == 0 {
		return 0
	}
	return max(int(ep.RateLimit*60), 1)
}

// Rate returns the most requests a second that its owner and its receiver allow, or zero.
func (ep *Endpoint) Rate() float64 {
	granted := float64(ep.Consent.PerMinute) / 60
	if granted == 0 || ep.RateLimit != 0 && ep.RateLimit < granted {
		return ep.RateLimit
	}
	return granted
}
