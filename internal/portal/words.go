package portal

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/doorbellhq/doorbell/internal/manage"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// The tones of badges and banners.
const (
	good    = "good"
	warn    = "warn"
	bad     = "bad"
	neutral = "neutral"
)

type badge struct{ Tone, Text string }

func deliveryBadge(state webhook.State) badge {
	return [...]badge{{warn, "Pending"}, {good, "Delivered"}, {bad, "Failed"}, {neutral, "Skipped"}}[state]
}

func endpointBadge(ep store.ListedEndpoint) badge {
	switch {
	case ep.Status == webhook.Disabled:
		return badge{bad, "Disabled"}
	case ep.Status == webhook.Paused:
		return badge{neutral, "Paused"}
	case ep.AwaitsConsent():
		return badge{warn, "Awaiting consent"}
	case !ep.FailingSince.IsZero():
		return badge{bad, "Failing"}
	default:
		return badge{good, "Enabled"}
	}
}

// outcomeOf sums up a reply, or its absence.
func outcomeOf(status int) badge {
	switch {
	case status == 0:
		return badge{bad, "No reply"}
	case status/100 == 2:
		return badge{good, fmt.Sprint(status, " ", http.StatusText(status))}
	default:
		return badge{bad, fmt.Sprint(status, " ", http.StatusText(status))}
	}
}

var reasons = map[webhook.Reason]string{
	webhook.ReasonExhausted: "Every retry failed",
	webhook.ReasonOutage:    "The endpoint was failing for as long as retries last",
	webhook.ReasonExpired:   "It waited for 7 days",
	webhook.ReasonDisabled:  "The endpoint was disabled",
	webhook.ReasonDeleted:   "The endpoint was deleted",
	webhook.ReasonCancelled: "It was cancelled",
	webhook.WaitSending:     "Being sent now",
	webhook.WaitRetry:       "Waits for its next retry",
	webhook.WaitBreaker:     "Waits for the endpoint to recover",
	webhook.WaitRetryAfter:  "Waits as the endpoint asked with Retry-After",
	webhook.WaitRateLimit:   "Waits for the rate limit",
	webhook.WaitPaused:      "Waits because sending is paused",
	webhook.WaitOwnFault:    "Waits for a fault on the sender's side to be mended",
	webhook.WaitConsent:     "Waits for the endpoint's consent",
	webhook.WaitOrdering:    "Waits for an earlier event of its ordering key",
	webhook.WaitBacklog:     "Waits for its turn",
}

var (
	triggers = map[webhook.Trigger]string{
		webhook.TriggerFirst: "First attempt", webhook.TriggerRetry: "Retry", webhook.TriggerProbe: "Check during an outage",
		webhook.TriggerRecovery: "Retry after recovery", webhook.TriggerReplay: "Replay", webhook.TriggerResend: "Resend", webhook.TriggerTest: "Test",
	}
	jobKinds = map[webhook.JobKind]string{
		webhook.JobReplay: "Replay", webhook.JobCancel: "Cancel", webhook.JobDelete: "Delete an endpoint", webhook.JobReorder: "Apply new settings to a backlog",
		webhook.JobErase: "Delete an account",
	}
	typeBadges = map[string]badge{webhook.TypeActive: {good, "Active"}, webhook.TypeAnnounced: {neutral, "Coming"}, webhook.TypeDeprecated: {warn, "Deprecated"}}
)

func describeEvents(patterns []string) string {
	if slices.Contains(patterns, "*") {
		return "All events"
	}
	return strings.Join(patterns, ", ")
}

func why(reason webhook.Reason) string { return cmp.Or(reasons[reason], string(reason)) }

// diagnosis says in plain words what is wrong with an endpoint, and what happens next.
type diagnosis struct {
	Tone, Heading, Cause, Next string
	Since, NextAt              time.Time
}

// diagnose returns nil when all is well.
func diagnose(ep store.ListedEndpoint, h *manage.Health) *diagnosis {
	var cause string
	if h.LastError != "" {
		cause = "Last error: " + h.LastError + "."
	}
	switch {
	case ep.Status == webhook.Disabled:
		cause = map[webhook.Reason]string{
			webhook.DisabledGone: "It answered 410 Gone.", webhook.DisabledFailing: "It was failing for too long. " + cause,
		}[ep.DisabledReason]
		return &diagnosis{Tone: bad, Heading: "This endpoint is disabled", Cause: cause,
			Next: "It gets no events. Enable it, then replay what it missed from the dead letters."}
	case h.OperatorPaused:
		return &diagnosis{Tone: warn, Heading: "Sending is paused on our side", Next: "Events are kept, and go out when sending resumes. There is nothing for you to do."}
	case ep.Status == webhook.Paused:
		return &diagnosis{Tone: neutral, Heading: "This endpoint is paused", Next: "Events are kept for up to 7 days, and go out when you resume it."}
	case ep.AwaitsConsent():
		return &diagnosis{Tone: warn, Heading: "This URL has not agreed to receive events", Cause: sentence(ep.Consent.Detail),
			Next: "Events wait until it answers the CloudEvents handshake.", NextAt: ep.Consent.NextAsk}
	case h.Trouble.HoldUntil.After(time.Now()):
		return &diagnosis{Tone: warn, Heading: "This endpoint asked us to wait", Cause: cause, Next: "Events are kept meanwhile.", NextAt: h.Trouble.HoldUntil}
	case h.Trouble.BreakerOpen || h.Trouble.Down:
		return &diagnosis{Tone: bad, Heading: "This endpoint is failing", Cause: cause, Since: ep.FailingSince, NextAt: h.Lane.NextProbe,
			Next: "Events are kept. We check it at least every five minutes, and send them as soon as it answers."}
	case !ep.FailingSince.IsZero():
		return &diagnosis{Tone: warn, Heading: "The last delivery failed", Cause: cause, Next: "It is retried for as long as the retry schedule lasts, and is then a dead letter."}
	case h.SuccessRate < 0.9:
		return &diagnosis{Tone: warn, Heading: fmt.Sprintf("%.0f%% of recent attempts failed", 100*(1-h.SuccessRate)), Cause: cause, Next: "The latest attempt succeeded. Failed ones are retried."}
	case h.OldestWait > time.Minute && h.Lane.Open >= h.Lane.Cap:
		return &diagnosis{Tone: warn, Heading: "Events arrive faster than this endpoint takes them", Next: "None is lost. Answer sooner, or raise its concurrency under Edit."}
	}
	return nil
}
