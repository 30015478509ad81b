// Package notify tells people of trouble: the operator by log and by ordinary
// webhooks, an account by email.
package notify

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	pollEvery = time.Second
	// After a notice, its topic stays quiet for a time that grows while the trouble lasts.
	firstQuiet = 15 * time.Minute
	maxQuiet   = webhook.Day
)

// Notifier sends the notices that the store has gathered. One that a crash
// interrupts is sent again.
type Notifier struct {
	Store     *store.Store
	Publisher *publish.Publisher
	Mailer    *Mailer // nil without a mail server
}

// Run works until ctx ends.
func (n *Notifier) Run(ctx context.Context) { poll(ctx, "notices", n.TellDue) }

func poll(ctx context.Context, what string, work func(context.Context, time.Time) (more bool, err error)) {
	routine.Repeat(ctx, pollEvery, "cannot send "+what+", and will try again", func(ctx context.Context, _ time.Time) (err error) {
		for more := true; more && err == nil; {
			more, err = work(ctx, time.Now())
		}
		return err
	})
}

// TellDue sends some of the notices that are due.
func (n *Notifier) TellDue(ctx context.Context, now time.Time) (more bool, err error) {
	due, err := n.Store.DueNotices(ctx, now)
	for i := 0; err == nil && i < len(due); i++ {
		err = n.tell(ctx, now, due[i])
	}
	return len(due) > 0, err
}

func (n *Notifier) tell(ctx context.Context, now time.Time, notice *store.DueNotice) error {
	var route webhook.Route
	if !notice.Endpoint.IsZero() {
		var err error
		if route, err = n.Store.Route(ctx, notice.Endpoint); webhook.HasCode(err, webhook.CodeNotFound) {
			return n.Store.NoticeTold(ctx, notice, nil)
		} else if err != nil {
			return err
		}
	} else {
		var err error
		if route.Account, err = n.operator(ctx); err != nil {
			return err
		}
	}
	// It failed and recovered again while the topic was quiet.
	if notice.Kind == webhook.NoticeRecovered && notice.LastKind == webhook.NoticeRecovered {
		return n.Store.NoticeTold(ctx, notice, nil)
	}

	report := newReport(&notice.Notice, route)
	if err := n.publish(ctx, report); err != nil {
		return err
	}
	var mail []store.Mail
	if n.Mailer != nil && route.Account != nil {
		for _, address := range route.Account.Profile.Emails {
			mail = append(mail, store.Mail{Recipient: address, Subject: report.subject, Body: report.mailBody()})
		}
	}
	quiet(now, notice)
	// It has been published, so a stop must not leave it due.
	if err := n.Store.NoticeTold(context.WithoutCancel(ctx), notice, mail); err != nil {
		return err
	}
	report.log(ctx)
	return nil
}

// operator is not read from memory, since another node may have changed it.
func (n *Notifier) operator(ctx context.Context) (*webhook.Account, error) {
	return n.Store.CurrentAccount(ctx, n.Store.AccountKey(webhook.OperatorAccount))
}

// quiet sets how long the notice's topic now stays quiet.
func quiet(now time.Time, notice *store.DueNotice) {
	if now.Sub(notice.QuietUntil) > notice.QuietFor && notice.Kind != webhook.NoticeRecovered {
		notice.QuietFor = 0 // the last trouble is long over
	}
	// Recovery must be able to follow at once, and every disabling is told.
	if notice.Kind != webhook.NoticeFailing && notice.Kind != webhook.NoticeDisabled {
		notice.QuietFor = min(max(4*notice.QuietFor, firstQuiet), maxQuiet)
		notice.QuietUntil = now.Add(notice.QuietFor)
	}
}

func (n *Notifier) publish(ctx context.Context, r *report) error {
	// Trouble with the operator's own endpoints would only feed itself.
	if r.Account == webhook.OperatorAccount {
		return nil
	}
	operator, err := n.operator(ctx)
	if err != nil || len(operator.Endpoints()) == 0 {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	request := &publish.Request{Event: webhook.Event{
		Account: webhook.OperatorAccount, Type: string(r.kind), Priority: webhook.Normal, OrderingKey: r.Endpoint, Reference: r.Endpoint, Data: data,
	}}
	n.Publisher.Publish(ctx, request)
	return request.Err
}
