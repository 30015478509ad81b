package webhook

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits on an event.
const (
	MaxData      = 1 << 20
	MaxDataDepth = 128
	MaxVersions  = 4 << 20 // all older shapes together
	maxShapes    = 32
	MaxName      = 255 // bytes in an account, a type or a key
)

// IdempotencyWindow is how long an idempotency key is remembered.
const IdempotencyWindow = 72 * time.Hour

// Priority orders the deliveries that wait for one endpoint.
type Priority uint8

// The priorities, most urgent first.
const (
	High Priority = iota
	Normal
	Low
)

var priorityNames = [...]string{"high", "normal", "low"}

func (p Priority) String() string { return priorityNames[p] }

// ParsePriority reads a priority's name.
func ParsePriority(name string) (Priority, error) {
	for p, known := range priorityNames {
		if name == known {
			return Priority(p), nil
		}
	}
	return Normal, Invalid("priority", "must be high, normal or low")
}

// Event is something that happened to an account. It never changes once stored.
type Event struct {
	ID          ID
	Account     string
	Type        string
	Priority    Priority
	OrderingKey string
	Reference   string    // the platform's own id of the object
	APIVersion  string    // the version of Data's shape
	OccurredAt  time.Time // zero unless the publisher gave it
	Data        []byte    // JSON, exactly as published
	// Versions is a JSON object of the data in older shapes, by version, or nil.
	Versions []byte
	Channels []string
	Test     bool
	Trace    string // the W3C traceparent of its publishing, if that was traced
	// NoPriority says that the publisher left the priority to the catalog. It is not stored.
	NoPriority bool
}

// Size returns the bytes of all the event's shapes.
func (e *Event) Size() int { return len(e.Data) + len(e.Versions) }

// Validate takes an event whose JSON the parser has found well-formed.
func (e *Event) Validate() error {
	if err := CheckAccount(e.Account); err != nil {
		return err
	}
	if err := CheckType("type", e.Type); err != nil {
		return err
	}
	if err := CheckText("ordering_key", e.OrderingKey, MaxName); err != nil {
		return err
	}
	if err := CheckText("reference", e.Reference, MaxName); err != nil {
		return err
	}
	if err := checkNames("channels", e.Channels, MaxEventChannels); err != nil {
		return err
	}
	return cmp.Or(CheckText("api_version", e.APIVersion, MaxName), CheckData("data", e.Data), e.checkVersions())
}

// Fingerprint tells a repeat of an event from another use of its idempotency key.
func (e *Event) Fingerprint() []byte {
	h, priority := sha256.New(), e.Priority
	if e.NoPriority {
		priority = Normal // the catalog may change between two tries
	}
	_, _ = fmt.Fprintf(h, "%s\n%d\n%s\n%s\n%s\n%d\n%q\n%d\n", e.Type, priority, e.OrderingKey, e.Reference, e.APIVersion, e.OccurredAt.UnixMilli(), e.Channels, len(e.Data))
	h.Write(e.Data)
	h.Write(e.Versions)
	return h.Sum(nil)[:16]
}

// CheckAccount checks an account's name.
func CheckAccount(name string) error {
	if name == "" {
		return Missing("account")
	}
	return CheckText("account", name, MaxName)
}

// CheckText checks one line of a user's text.
func CheckText(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return Invalid(field, "is %d bytes long; the limit is %d", len(text), limit)
	case !utf8.ValidString(text):
		return Invalid(field, "is not valid UTF-8")
	case strings.ContainsFunc(text, unicode.IsControl):
		return Invalid(field, "must not hold control characters, such as a newline or NUL")
	}
	return nil
}

// CheckType checks the name of an event type.
func CheckType(field, name string) error {
	if name == "" {
		return Missing(field)
	}
	if err := CheckText(field, name, MaxName); err != nil {
		return err
	}
	for part := range strings.SplitSeq(name, ".") {
		if part == "" || strings.ContainsFunc(part, foreignToType) {
			return Invalid(field, `%q is not an event type: use dot-separated names of letters, digits, "_", "-", "/" and ":"`, name)
		}
	}
	return nil
}

// Family returns what the types of a pattern such as "order.*" begin with.
func Family(pattern string) (prefix string, isFamily bool) { return strings.CutSuffix(pattern, "*") }

// CheckPattern checks an event type, a family such as "order.*", or "*".
func CheckPattern(field, pattern string) error {
	if pattern != "*" && CheckType(field, strings.TrimSuffix(pattern, ".*")) != nil {
		return Invalid(field, `%.80q is not an event type ("order.paid"), a family ("order.*") or "*"`, pattern)
	}
	return nil
}

// TypeMatches reports whether a type fits a pattern. The empty one fits all.
func TypeMatches(pattern, eventType string) bool {
	prefix, isFamily := Family(pattern)
	return pattern == "" || pattern == eventType || isFamily && strings.HasPrefix(eventType, prefix)
}

func foreignToType(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_-/:", r)
}
