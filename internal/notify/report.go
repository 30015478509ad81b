package notify

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// report is a notice in words, and the data of its event. It names the
// endpoint's host only, since the rest of a URL may be a secret.
type report struct {
	Message      string       `json:"message"`
	Account      string       `json:"account,omitzero"`
	Endpoint     string       `json:"endpoint,omitzero"`
	Host         string       `json:"host,omitzero"`
	Reason       string       `json:"reason,omitzero"`
	Count        int64        `json:"count,omitzero"`
	FailingSince webhook.Time `json:"failing_since,omitzero"`

	kind        webhook.NoticeKind
	subject     string
	description string
}

var explanations = map[webhook.Reason]string{
	webhook.DisabledByHand:  "it was disabled by request",
	webhook.DisabledGone:    "it answered 410 Gone",
	webhook.DisabledFailing: "it has been failing for too long",
	webhook.ReasonExhausted: "every retry failed",
	webhook.ReasonOutage:    "the endpoint was failing for as long as its retries last",
	webhook.ReasonDisabled:  "the endpoint was disabled",
}

func newReport(n *webhook.Notice, route webhook.Route) *report {
	r := &report{kind: n.Kind, Reason: n.Detail, Count: n.Count, FailingSince: webhook.Time(route.Condition.FailingSince)}
	if ep := route.Endpoint; ep != nil {
		r.Account, r.Endpoint, r.Host, r.description = ep.Account, webhook.KindEndpoint.Format(ep.ID), ep.Target.Host, ep.Description
	}
	deliveries := fmt.Sprintf("%d webhook deliveries", n.Count)
	if n.Count == 1 {
		deliveries = "1 webhook delivery"
	}
	endpoint, why := "The webhook endpoint at "+r.Host, explanations[webhook.Reason(n.Detail)]
	var next string
	switch n.Kind {
	case webhook.NoticeFailing:
		r.subject, next = endpoint+" is failing", "Last error: "+n.Detail+". Its events are kept, and will be sent when it answers again."
	case webhook.NoticeRecovered:
		r.subject, next, r.Reason = endpoint+" has recovered", "The events that waited are being sent.", ""
	case webhook.NoticeDegraded:
		r.subject, next = endpoint+" fails often", "Over a quarter of its recent events failed at first. Last error: "+n.Detail+". They are being retried."
	case webhook.NoticeDisabled:
		r.subject, next = endpoint+" was disabled", "Reason: "+why+". It gets no events until it is enabled; those it misses can then be replayed."
	case webhook.NoticeFailed:
		r.subject, next = deliveries+" to "+r.Host+" failed", "Reason: "+why+". Failed deliveries are not retried again, but can be replayed."
	case webhook.NoticeExpired:
		r.subject, next = deliveries+" to "+r.Host+" expired", "A delivery expires after waiting for 7 days. Expired deliveries can be replayed."
	case webhook.NoticeOwnFailure:
		r.subject, next = "Doorbell cannot send", "Error: "+n.Detail+". Deliveries wait, and no endpoint is blamed."
	}
	r.Message = r.subject + ". " + next
	return r
}

func (r *report) log(ctx context.Context) {
	level := slog.LevelWarn
	switch r.kind {
	case webhook.NoticeRecovered:
		level = slog.LevelInfo
	case webhook.NoticeOwnFailure:
		level = slog.LevelError
	}
	slog.Log(ctx, level, r.subject, "notice", r.kind, "account", r.Account, "endpoint", r.Endpoint, "reason", r.Reason)
}

func (r *report) mailBody() string {
	if r.Endpoint == "" {
		return r.Message + "\n"
	}
	lines := []string{r.Message, "", "Endpoint: " + r.Endpoint, "Account: " + r.Account}
	if r.description != "" {
		lines = append(lines, "Description: "+r.description)
	}
	if since := time.Time(r.FailingSince); !since.IsZero() {
		lines = append(lines, "Failing since: "+since.UTC().Format("2006-01-02 15:04:05 UTC"))
	}
	return strings.Join(lines, "\n") + "\n"
}
