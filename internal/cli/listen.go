package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/client"
	"github.com/doorbellhq/doorbell/internal/egress"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/send"
	"github.com/doorbellhq/doorbell/internal/webhook"
	"github.com/doorbellhq/doorbell/signature"
)

type listenCommand struct {
	ForwardTo string `help:"Where to send the events, such as localhost:4242/hook." required:"" placeholder:"URL"`
	feedFlags
	FromNow bool             `help:"Leave out what was published since the last run."`
	Secret  string           `help:"The secret to sign with. The default is made once, and kept." env:"DOORBELL_WEBHOOK_SECRET"`
	Format  webhook.Format   `help:"snapshot, thin, raw or cloudevents." enum:"snapshot,thin,raw,cloudevents" default:"snapshot"`
	Timeout webhook.Duration `help:"How long to wait for a reply." default:"15s"`
	State   string           `help:"Where the secret and the position are kept. The default is doorbell in your configuration directory." env:"DOORBELL_STATE" placeholder:"DIR"`
	session
}

func (*listenCommand) Help() string {
	return `It only calls out, so it works behind NAT. Events go one at a time, in order. While the receiver does not answer they wait, and the next run goes on where this one stopped.

Examples:

  doorbell listen --account acct_1 --forward-to localhost:4242/hook
  doorbell listen --url https://hooks.example.com --api-key "$ACCOUNT_KEY" --type 'order.*' --forward-to localhost:4242/hook`
}

// ownNetwork lets people send to any machine of their own. The server's guard is against customers' URLs.
var ownNetwork = egress.Guard{Dev: true, AllowHTTP: true, AllowCIDRs: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}

func (c *listenCommand) Run(ctx context.Context) error {
	sender := send.New(send.Config{Guard: ownNetwork, Timeout: c.Timeout.Std(), UserAgent: "Doorbell/" + version()})
	defer sender.Close()
	endpoint, err := c.endpoint(ctx, sender)
	if err != nil {
		return err
	}
	doorbell, err := c.client()
	if err != nil {
		return err
	}
	// Without an account, the key says whose feed it is.
	name := fmt.Sprintf("listen-%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{c.base(), cmp.Or(c.Account, c.APIKey), c.Type, endpoint.Target.String()})))
	if c.After == "" && !c.FromNow {
		if c.After, err = c.recall(name); err != nil {
			return err
		} else if c.After != "" {
			note("Going on from the last run; --from-now leaves out what came since.")
		}
	}
	if err := c.start(ctx, doorbell); err != nil {
		return err
	}
	if _, valid := webhook.KindEvent.Parse(c.After); !valid {
		return usageError("--after %.40q is not an event's id", c.After)
	}
	if err := c.keep(name, c.After); err != nil {
		return err
	}
	note("Forwarding to %s. Verify with the secret %s", webhook.MaskedURL(endpoint.Target), endpoint.Secrets[0].Text)
	err = c.follow(ctx, doorbell, func(e *client.Event) error {
		if err := c.forward(ctx, sender, send.Message{Endpoint: endpoint, Event: eventOf(e)}); err != nil {
			return err
		}
		return c.keep(name, e.ID)
	})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusGone {
		return fmt.Errorf("%w; --from-now starts afresh", err)
	}
	return err
}

func (c *listenCommand) endpoint(ctx context.Context, sender *send.Sender) (*webhook.Endpoint, error) {
	text := strings.TrimSpace(c.ForwardTo)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	target, err := webhook.ParseURL("--forward-to", text)
	if err == nil {
		err = sender.CheckURL(ctx, "--forward-to", target)
	}
	if err != nil {
		return nil, exitError{err, exitUsage}
	}
	secret, err := c.secret()
	endpoint := &webhook.Endpoint{Target: target, Settings: webhook.DefaultSettings(), Secrets: []webhook.Secret{{Text: secret}}}
	endpoint.Format = c.Format
	return endpoint, err
}

func (c *listenCommand) secret() (text string, err error) {
	const name = "listen-secret"
	if text = c.Secret; text == "" {
		if text, err = c.recall(name); err != nil {
			return "", err
		} else if text == "" {
			text = signature.NewSecret()
			return text, c.keep(name, text)
		}
	}
	secret, err := signature.ParseSecret(text)
	if err != nil {
		return "", usageError("--secret: %w", err)
	}
	return secret.Text(), nil
}

func eventOf(e *client.Event) *webhook.Event {
	id, _ := webhook.KindEvent.Parse(e.ID) // the server made it
	return &webhook.Event{
		ID: id, Account: e.Account, Type: e.Type, Reference: e.Reference, APIVersion: e.APIVersion, OccurredAt: e.OccurredAt, Data: e.Data, Test: e.Test,
	}
}

// forwarded is the result of one request.
type forwarded struct {
	Event      string `json:"event"`
	Type       string `json:"type"`
	Status     int    `json:"status,omitzero"`
	Error      string `json:"error,omitzero"`
	DurationMS int64  `json:"duration_ms"`
}

// forward returns once the receiver has answered, with any status.
func (c *listenCommand) forward(ctx context.Context, sender *send.Sender, m send.Message) error {
	for failure := ""; ; {
		m.At = time.Now()
		result := sender.Send(ctx, m)
		if result.Status == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if result.Status != 0 || result.Error != failure {
			if err := c.show(m.Event, result); err != nil || result.Status != 0 {
				return err
			}
		}
		failure = result.Error
		if err := routine.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (c *listenCommand) show(e *webhook.Event, result webhook.Result) error {
	f := forwarded{webhook.KindEvent.Format(e.ID), e.Type, result.Status, result.Error, result.Duration.Milliseconds()}
	if c.JSON {
		return printLine(f)
	}
	outcome := fmt.Sprintf("%d %s  %d ms", f.Status, http.StatusText(f.Status), f.DurationMS)
	if f.Status == 0 {
		outcome = f.Error + "; trying again until it answers"
	} else if f.Status/100 != 2 {
		outcome += "  " + excerpt(result.Body)
	}
	say("%s  %s  %s  %s", time.Now().Format(time.TimeOnly), f.Event, f.Type, outcome)
	return nil
}

func (c *listenCommand) statePath(name string) (string, error) {
	if c.State != "" {
		return filepath.Join(c.State, name), nil
	}
	directory, err := os.UserConfigDir()
	if err != nil {
		return "", usageError("give --state: %w", err)
	}
	return filepath.Join(directory, "doorbell", name), nil
}

// recall returns what an earlier run kept, or nothing.
func (c *listenCommand) recall(name string) (string, error) {
	path, err := c.statePath(name)
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// keep replaces a file whole, so that a kill leaves the old text or the new.
func (c *listenCommand) keep(name, text string) error {
	path, err := c.statePath(name)
	if err != nil {
		return err
	}
	draft := fmt.Sprint(path, ".", os.Getpid())
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(draft, []byte(text+"\n"), 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
