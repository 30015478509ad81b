package webhook

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/doorbellhq/doorbell/internal/filter"
)

// Limits on channels.
const (
	MaxEventChannels    = 32
	maxEndpointChannels = 100
	maxSubscriptions    = 2000 // of one endpoint: its patterns times its channels
)

// Miss says why an event did not go to an endpoint.
type Miss string

// The misses.
const (
	MissLater       Miss = "created_later"
	MissType        Miss = "type"
	MissChannel     Miss = "channel"
	MissFilter      Miss = "filter"
	MissFilterError Miss = "filter_error"
)

// subscription is an endpoint's to a channel ("" for all) and a pattern less its "*".
type subscription struct {
	channel, pattern string
	endpoint         *Endpoint
}

func byTopic(a, b subscription) int {
	return cmp.Or(strings.Compare(a.channel, b.channel), strings.Compare(a.pattern, b.pattern))
}

// indexSubscriptions returns a sorted list: for the usual one or two, a map would be ten times its size.
func indexSubscriptions(endpoints []*Endpoint) (index []subscription) {
	for _, ep := range endpoints {
		channels := ep.Channels
		if len(channels) == 0 {
			channels = []string{""}
		}
		for _, channel := range channels {
			for _, pattern := range ep.EnabledEvents {
				prefix, _ := Family(pattern)
				index = append(index, subscription{channel, prefix, ep})
			}
		}
	}
	slices.SortFunc(index, byTopic)
	return index
}

func (a *Account) appendSubscribers(to []*Endpoint, channel, pattern string) []*Endpoint {
	topic := subscription{channel: channel, pattern: pattern}
	i, _ := slices.BinarySearchFunc(a.subscriptions, topic, byTopic)
	for ; i < len(a.subscriptions) && byTopic(a.subscriptions[i], topic) == 0; i++ {
		to = append(to, a.subscriptions[i].endpoint)
	}
	return to
}

// Subject is an event that is being matched. Its data is decoded at most once, and only when needed.
type Subject struct {
	*Event
	input *filter.Input
}

// Decoded returns the event's data as [DecodeData] does.
func (s *Subject) Decoded() any { return s.filterInput().Data() }

func (s *Subject) filterInput() *filter.Input {
	if s.input == nil {
		data := s.Data
		s.input = &filter.Input{Type: s.Type, Channels: s.Channels, Data: sync.OnceValue(func() any { return DecodeData(data) })}
	}
	return s.input
}

// Match returns the endpoints that an event goes to, oldest first. It costs by
// those that subscribe to its type and channels, not by all.
func (a *Account) Match(e *Subject) (matches []*Endpoint) {
	collect := func(channel string) {
		matches = a.appendSubscribers(a.appendSubscribers(matches, channel, ""), channel, e.Type)
		for i := range len(e.Type) {
			if e.Type[i] == '.' {
				matches = a.appendSubscribers(matches, channel, e.Type[:i+1])
			}
		}
	}
	collect("")
	for _, channel := range e.Channels {
		collect(channel)
	}
	slices.SortFunc(matches, byID)
	return slices.DeleteFunc(slices.Compact(matches), func(ep *Endpoint) bool {
		passes, _ := ep.passesFilter(e)
		return !passes
	})
}

// Subscribes reports whether the endpoint's enabled events include a type.
func (ep *Endpoint) Subscribes(eventType string) bool {
	return slices.ContainsFunc(ep.EnabledEvents, func(pattern string) bool { return TypeMatches(pattern, eventType) })
}

// Misses says why an event does not go to the endpoint, and is empty if it does.
func (ep *Endpoint) Misses(e *Subject) (why Miss, detail string) {
	if !ep.Subscribes(e.Type) {
		return MissType, "it was not subscribed to " + e.Type
	}
	if len(ep.Channels) > 0 && !slices.ContainsFunc(e.Channels, func(channel string) bool { return slices.Contains(ep.Channels, channel) }) {
		return MissChannel, "the event has none of its channels: " + strings.Join(ep.Channels, ", ")
	}
	switch passes, err := ep.passesFilter(e); {
	case err != nil:
		return MissFilterError, "its filter failed: " + err.Error()
	case !passes:
		return MissFilter, "its filter was false: " + ep.Filter
	}
	return "", ""
}

var filters = NewCache[string, *filter.Filter](20_000)

func compileFilter(text string) (*filter.Filter, error) {
	return filters.Get(text, func() (*filter.Filter, error) { return filter.Compile(text) })
}

func (ep *Endpoint) passesFilter(e *Subject) (bool, error) {
	if ep.Filter == "" {
		return true, nil
	}
	compiled, err := compileFilter(ep.Filter)
	if err != nil {
		return false, err
	}
	return compiled.Match(e.filterInput())
}

// checkNames checks a list of channels or fields.
func checkNames(field string, names []string, limit int) error {
	if len(names) > limit {
		return Invalid(field, "has %d entries; the limit is %d", len(names), limit)
	}
	for _, name := range names {
		if name == "" {
			return Invalid(field, "has an empty entry")
		}
		if err := CheckText(field, name, MaxName); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) validateContract() error {
	for i := range s.ThinFields {
		s.ThinFields[i] = strings.TrimSpace(s.ThinFields[i])
	}
	s.APIVersion = strings.TrimSpace(s.APIVersion)
	err := cmp.Or(checkNames("channels", s.Channels, maxEndpointChannels), checkNames("thin_fields", s.ThinFields, 50), CheckText("api_version", s.APIVersion, MaxName))
	switch {
	case err != nil:
		return err
	case len(s.Channels)*len(s.EnabledEvents) > maxSubscriptions:
		return Invalid("channels", "times enabled_events must be at most %d; use families such as \"order.*\"", maxSubscriptions)
	case !slices.Contains([]Format{FormatSnapshot, FormatThin, FormatRaw, FormatCloudEvents}, s.Format):
		return Invalid("format", "must be snapshot, thin, raw or cloudevents")
	case strings.TrimSpace(s.Filter) == "":
		s.Filter = ""
	default:
		if _, err := compileFilter(s.Filter); err != nil {
			return Invalid("filter", "%v", err)
		}
	}
	return nil
}
