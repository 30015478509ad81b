package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// settingFlags are an endpoint's common settings, under their names in the API.
type settingFlags struct {
	Events         []string           `json:"enabled_events,omitzero" help:"The types to send, such as order.paid or order.*."`
	Description    *string            `json:"description,omitzero" help:"For your own use."`
	Status         *string            `json:"status,omitzero" help:"enabled, paused or disabled."`
	Filter         *string            `json:"filter,omitzero" help:"A CEL expression that an event must satisfy."`
	Format         *string            `json:"format,omitzero" help:"snapshot, thin, raw or cloudevents."`
	Ordering       *string            `json:"ordering,omitzero" help:"none, key or endpoint."`
	Timeout        *webhook.Duration  `json:"timeout,omitzero" help:"How long an attempt may take."`
	RetrySchedule  []webhook.Duration `json:"retry_schedule,omitzero" help:"The gaps between attempts, as in 5s,5m,1d."`
	RateLimit      *float64           `json:"rate_limit,omitzero" help:"The most requests a second."`
	MaxConcurrency *int               `json:"max_concurrency,omitzero" help:"The most requests open at once."`
	Set            []string           `json:"-" help:"Any field of the API. VALUE is JSON, plain text or @FILE." placeholder:"FIELD=VALUE" sep:"none"`
}

func (f *settingFlags) fields() (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	if err := convert(f, &fields); err != nil {
		return nil, exitError{err, exitUsage}
	}
	for _, pair := range f.Set {
		name, text, found := strings.Cut(pair, "=")
		if !found {
			return nil, usageError(`--set takes FIELD=VALUE, as in signature=ed25519 or 'metadata={"team": "billing"}'`)
		}
		value, err := readArgument(text)
		if err != nil {
			return nil, err
		}
		// A number is text too, where the field holds text.
		name = fieldName(name)
		if !json.Valid(value) || value[0] >= '0' && value[0] <= '9' && convert(map[string]json.RawMessage{name: value}, &client.EndpointChange{}) != nil {
			value = quoted(string(value))
		}
		fields[name] = value
	}
	return fields, nil
}

// fieldName also takes a field by the name of its flag.
func fieldName(name string) string {
	if name = strings.ReplaceAll(strings.TrimSpace(name), "-", "_"); name == "events" {
		return "enabled_events"
	}
	return name
}

func quoted(text string) json.RawMessage {
	value, _ := json.Marshal(text) // a string cannot fail
	return value
}

// convert fills one type from another with the same JSON, and refuses a field that would be lost.
func convert[From, To any](from From, to *To) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(to)
}

type createEndpoint struct {
	Target  string `arg:"" name:"url" help:"Where its events are sent."`
	Account string `help:"Whose it is. An account's own key implies it."`
	Secret  string `help:"A signing secret to import. The default is a new one."`
	settingFlags
}

func (*createEndpoint) Help() string {
	return `Examples:

  doorbell endpoints create https://example.com/hook --account acct_1 --events 'order.*,refund.made'
  doorbell endpoints create https://example.com/hook --account acct_1 --set signature=ed25519 --set auth=@auth.json`
}

func (e *createEndpoint) Run(ctx context.Context, c *endpointsCommand) error {
	fields, err := e.fields()
	if err != nil {
		return err
	}
	endpoint := client.NewEndpoint{Account: e.Account, Secret: e.Secret, Settings: client.Settings{URL: e.Target}}
	if err := convert(fields, &endpoint); err != nil {
		return usageError("--set: %w", err)
	}
	return ask(c.session, func(d *client.Client) (*client.Endpoint, error) { return d.CreateEndpoint(ctx, endpoint) }, showEndpoint)
}

type updateEndpoint struct {
	endpointID
	To string `help:"A new URL to send to." placeholder:"URL"`
	settingFlags
	Reset []string `help:"Fields to return to their defaults." placeholder:"FIELD"`
}

func (*updateEndpoint) Help() string {
	return `Examples:

  doorbell endpoints update ep_01JH… --to https://example.com/v2/hook --status enabled
  doorbell endpoints update ep_01JH… --reset filter,rate_limit`
}

func (e *updateEndpoint) Run(ctx context.Context, c *endpointsCommand) error {
	fields, err := e.fields()
	if err != nil {
		return err
	}
	if e.To != "" {
		fields["url"] = quoted(e.To)
	}
	for _, name := range e.Reset {
		fields[fieldName(name)] = json.RawMessage("null")
	}
	if len(fields) == 0 {
		return usageError("give a setting to change; the endpoint's own URL is --to, and --url is the server's")
	}
	var change client.EndpointChange
	if err := convert(fields, &change); err != nil {
		return usageError("--set or --reset: %w", err)
	}
	return ask(c.session, func(d *client.Client) (*client.Endpoint, error) { return d.ChangeEndpoint(ctx, e.ID, change) }, showEndpoint)
}
