package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type endpointsCommand struct {
	session
	List         listEndpoints  `cmd:"" default:"withargs" help:"List endpoints, newest first."`
	Get          getEndpoint    `cmd:"" help:"Show an endpoint."`
	Create       createEndpoint `cmd:"" help:"Add an endpoint, and print its signing secret."`
	Update       updateEndpoint `cmd:"" help:"Change the settings given."`
	Delete       deleteEndpoint `cmd:"" help:"Delete an endpoint, and skip its waiting deliveries."`
	Test         testEndpoint   `cmd:"" help:"Send a sample event now."`
	RotateSecret rotateSecret   `cmd:"" help:"Replace the signing secret."`
	Health       endpointHealth `cmd:"" help:"Show how an endpoint is doing."`
}

func (*endpointsCommand) Help() string {
	return `Examples:

  doorbell endpoints --failing
  doorbell endpoints create https://example.com/hook --account acct_1 --events 'order.*'
  doorbell endpoints update ep_01JH… --status paused --reset rate_limit
  doorbell endpoints test ep_01JH…`
}

type endpointID struct {
	ID string `arg:"" help:"The endpoint's id."`
}

type listEndpoints struct {
	Account    string `help:"Only this account's."`
	Status     string `help:"Only those that are enabled, paused or disabled."`
	ExternalID string `help:"Only the one with this id of your own. Needs an account."`
	Failing    *bool  `help:"Only those whose last attempt failed."`
	ByBacklog  bool   `help:"Show their backlogs, the largest first."`
	limited
}

func (l *listEndpoints) Run(ctx context.Context, c *endpointsCommand) error {
	doorbell, err := c.client()
	if err != nil {
		return err
	}
	query := client.EndpointQuery{Account: l.Account, Status: l.Status, ExternalID: l.ExternalID, Failing: l.Failing, ByBacklog: l.ByBacklog, Paging: l.paging()}
	header := []string{"ID", "ACCOUNT", "STATUS", "EVENTS", "URL"}
	if l.ByBacklog {
		header = append(header, "BACKLOG")
	}
	return printList(c.JSON, l.limited, doorbell.Endpoints(ctx, query), header, func(e *client.Endpoint) []string {
		status := e.Status
		if !e.FailingSince.IsZero() {
			status += ", failing"
		}
		return []string{e.ID, e.Account, status, strings.Join(e.EnabledEvents, ","), e.URL, fmt.Sprint(e.Backlog)}[:len(header)]
	})
}

// showEndpoint names the fields as the API, --set and --reset do.
func showEndpoint(e *client.Endpoint) {
	text, _ := json.Marshal(e, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // it came from JSON
	var pairs []string
	decoder := jsontext.NewDecoder(strings.NewReader(string(text)))
	for _, _ = decoder.ReadToken(); decoder.PeekKind() == '"'; {
		token, _ := decoder.ReadToken()
		name := token.String()
		value, _ := decoder.ReadValue()
		if unquoted, err := jsontext.AppendUnquote(nil, value); err == nil {
			value = unquoted
		}
		pairs = append(pairs, name, strings.TrimPrefix(string(value), "{}"))
	}
	if printFields(pairs...); e.Secret != "" && e.PublicKey == "" {
		note("Keep the secret: it is not shown again.")
	}
}

type getEndpoint struct{ endpointID }

func (g *getEndpoint) Run(ctx context.Context, c *endpointsCommand) error {
	return ask(c.session, func(d *client.Client) (*client.Endpoint, error) { return d.Endpoint(ctx, g.ID) }, showEndpoint)
}

type deleteEndpoint struct {
	endpointID
	DryRun bool `help:"Only count the deliveries that would be skipped."`
}

func (e *deleteEndpoint) Run(ctx context.Context, c *endpointsCommand) error {
	remove, words := (*client.Client).DeleteEndpoint, "Deleted %s, which skips %s."
	if e.DryRun {
		remove, words = (*client.Client).PreviewDeleteEndpoint, "Would delete %s, and skip %s."
	}
	return ask(c.session, func(d *client.Client) (*client.Deletion, error) { return remove(d, ctx, e.ID) }, func(d *client.Deletion) {
		say(words, d.ID, counted(d.Job.Total, "waiting delivery"))
	})
}

type testEndpoint struct {
	endpointID
	Type string `help:"The sample's type. The default is one that the endpoint subscribes to."`
}

func (t *testEndpoint) Run(ctx context.Context, c *endpointsCommand) error {
	var attempt *client.Attempt
	err := ask(c.session, func(d *client.Client) (_ *client.Attempt, err error) {
		attempt, err = d.TestEndpoint(ctx, t.ID, client.Test{Type: t.Type})
		return attempt, err
	}, func(a *client.Attempt) {
		printFields("event", a.Event, "url", a.Request.URL, "status", statusText(a.Status), "error", a.Error,
			"took", fmt.Sprintf("%.0f ms", a.DurationMS), "location", a.Location, "reply", strings.TrimSpace(a.ResponseBody))
	})
	if err == nil && attempt.Status/100 != 2 {
		return errors.New("the endpoint did not take the test event")
	}
	return err
}

func statusText(status int) string {
	if status == 0 {
		return ""
	}
	return strconv.Itoa(status)
}

type rotateSecret struct {
	endpointID
	Grace  webhook.Duration `help:"How long earlier secrets sign on; 0s ends them now." default:"24h"`
	Secret string           `help:"A secret to import. The default is a new one."`
}

func (r *rotateSecret) Run(ctx context.Context, c *endpointsCommand) error {
	rotation := client.Rotation{Grace: new(client.Duration(r.Grace)), Secret: r.Secret}
	return ask(c.session, func(d *client.Client) (*client.Rotated, error) { return d.RotateSecret(ctx, r.ID, rotation) }, func(rotated *client.Rotated) {
		say("%s", rotated.Secret)
		note("Earlier secrets sign for at most %s more.", r.Grace)
	})
}

type endpointHealth struct{ endpointID }

func (e *endpointHealth) Run(ctx context.Context, c *endpointsCommand) error {
	return ask(c.session, func(d *client.Client) (*client.Health, error) { return d.EndpointHealth(ctx, e.ID) }, func(h *client.Health) {
		var success, latency string
		if h.Attempts > 0 {
			success = fmt.Sprintf("%.1f%% of the last %s", 100*h.SuccessRate, counted(int64(h.Attempts), "attempt"))
			latency = fmt.Sprintf("%.0f ms, p99 %.0f ms", h.LatencyP50MS, h.LatencyP99MS)
		}
		printFields("score", fmt.Sprint(h.Score, " of 100"), "success", cmp.Or(success, "no attempts yet"), "latency", latency,
			"backlog", fmt.Sprint(h.Backlog), "oldest wait", time.Duration(h.OldestWait).Round(time.Second).String(),
			"in flight", fmt.Sprint(h.InFlight, " of ", h.CurrentCap), "breaker", h.Breaker, "failing since", moment(h.FailingSince),
			"next probe", moment(h.NextProbeAt), "held until", moment(h.HeldUntil), "last error", h.LastError)
	})
}
