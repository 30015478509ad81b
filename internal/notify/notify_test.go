package notify_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/catalog"
	"github.com/doorbellhq/doorbell/internal/notify"
	"github.com/doorbellhq/doorbell/internal/pgtest"
	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// description would end the mail and start another, were it not kept as text.
const description = "<b>Bücher</b> & co\n.\nRCPT TO:<eve@example.com>\nBcc: eve@example.com"

// office is a notifier that is told the time, with one endpoint of a customer and one of the operator.
type office struct {
	notify.Notifier
	t                  *testing.T
	config             store.Config
	smtp               *smtpServer
	customer, operator webhook.ID
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onBoth(t *testing.T, test func(t *testing.T, o *office)) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			o := &office{t: t, smtp: newSMTPServer(t)}
			o.config = store.Config{Path: filepath.Join(t.TempDir(), "doorbell.db"), EncryptionKey: make([]byte, store.KeySize)}
			if database == "postgres" {
				o.config.URL = pgtest.URL(t)
			}
			o.restart()
			t.Cleanup(func() { check(t, o.Store.Close(context.Background())) })
			o.customer, o.operator = o.addEndpoint("acme"), o.addEndpoint(webhook.OperatorAccount)
			test(t, o)
		})
	}
}

func (o *office) restart() {
	if o.Store != nil {
		check(o.t, o.Store.Close(o.t.Context()))
	}
	st, err := store.Open(o.t.Context(), o.config)
	check(o.t, err)
	mailer, err := notify.NewMailer(st, o.smtp.url, "doorbell@example.com")
	check(o.t, err)
	types, err := catalog.Load(o.t.Context(), st)
	check(o.t, err)
	o.Notifier = notify.Notifier{Store: st, Publisher: publish.New(st, types), Mailer: mailer}
}

func (o *office) addEndpoint(account string) webhook.ID {
	settings := webhook.DefaultSettings()
	settings.URL, settings.Description = "http://ann:hidden@127.0.0.1:9/hidden?hidden", description
	ep := &webhook.Endpoint{Account: account}
	check(o.t, ep.Configure(time.Now(), settings))
	check(o.t, o.Store.CreateEndpoint(o.t.Context(), ep, func(*webhook.Account) error { return nil }))
	return ep.ID
}

func (o *office) setEmails(account string, emails ...string) {
	_, err := o.Store.ChangeAccount(o.t.Context(), account, func(a *webhook.Account) error {
		a.Profile.Emails = emails
		return nil
	})
	check(o.t, err)
}

// raise returns once the notice is stored.
func (o *office) raise(kind webhook.NoticeKind, endpoint webhook.ID, count int64) {
	o.Store.SaveCondition(o.customer, webhook.Condition{}, &webhook.Notice{Kind: kind, Endpoint: endpoint, Count: count, Detail: "status 500"})
	check(o.t, o.Store.SetPaused(o.t.Context(), false)) // commits behind it
}

// tell sends the notices that are due so long from now.
func (o *office) tell(after time.Duration) {
	o.t.Helper()
	_, err := o.TellDue(o.t.Context(), time.Now().Add(after))
	check(o.t, err)
}

func (o *office) sendMail(after time.Duration) error {
	_, err := o.Mailer.SendDue(o.t.Context(), time.Now().Add(after))
	return err
}

func (o *office) wantQueuedMail(want int) {
	o.t.Helper()
	queued, err := o.Store.DueMail(o.t.Context(), time.Now().Add(30*webhook.Day))
	if check(o.t, err); len(queued) != want {
		o.t.Fatalf("%d mails are queued, want %d", len(queued), want)
	}
}

// wantTold compares the operator's events so far, and returns them.
func (o *office) wantTold(want ...webhook.NoticeKind) []*webhook.Event {
	o.t.Helper()
	events, err := o.Store.ListEvents(o.t.Context(), store.EventFilter{Account: o.operator.Account}, store.Page{Limit: 100, Ascending: true})
	check(o.t, err)
	var got []webhook.NoticeKind
	for _, e := range events.Items {
		got = append(got, webhook.NoticeKind(e.Type))
	}
	if !slices.Equal(got, want) {
		o.t.Fatalf("the operator was told %v, want %v", got, want)
	}
	return events.Items
}

func TestFailuresAreCountedIntoFewNotices(t *testing.T) {
	onBoth(t, func(t *testing.T, o *office) {
		o.raise(webhook.NoticeFailed, o.customer, 3)
		o.raise(webhook.NoticeFailed, o.customer, 4)
		o.tell(time.Minute)
		o.raise(webhook.NoticeFailed, o.customer, 5)
		o.restart()
		o.raise(webhook.NoticeFailed, o.customer, 6)
		o.tell(10 * time.Minute)
		o.wantTold(webhook.NoticeFailed)
		o.tell(20 * time.Minute)
		o.tell(2 * webhook.Day)

		for i, e := range o.wantTold(webhook.NoticeFailed, webhook.NoticeFailed) {
			var data struct {
				Account, Endpoint string
				Count             int
			}
			check(t, json.Unmarshal(e.Data, &data))
			if data.Count != []int{7, 11}[i] || data.Account != "acme" || data.Endpoint != webhook.KindEndpoint.Format(o.customer) || strings.Contains(string(e.Data), "hidden") {
				t.Errorf("notice %d: %s", i+1, e.Data)
			}
		}
	})
}

func TestFlappingIsToldOnceAndALastingFailureAgain(t *testing.T) {
	onBoth(t, func(_ *testing.T, o *office) {
		for range 4 {
			o.raise(webhook.NoticeFailing, o.customer, 0)
			o.tell(0)
			o.raise(webhook.NoticeRecovered, o.customer, 0)
			o.tell(0)
		}
		o.tell(20 * time.Minute)
		o.wantTold(webhook.NoticeFailing, webhook.NoticeRecovered)
		o.raise(webhook.NoticeFailing, o.customer, 0)
		o.tell(20 * time.Minute)
		o.wantTold(webhook.NoticeFailing, webhook.NoticeRecovered, webhook.NoticeFailing)
	})
}

func TestTroubleWithTheOperatorsEndpointGoesByMailOnly(t *testing.T) {
	onBoth(t, func(_ *testing.T, o *office) {
		o.setEmails(webhook.OperatorAccount, "ops@example.com")
		o.raise(webhook.NoticeFailing, o.operator, 0)
		o.tell(0)
		o.wantTold()
		o.wantQueuedMail(1)
	})
}

func TestOurOwnFaultsAreToldWithoutFeedingThemselves(t *testing.T) {
	onBoth(t, func(_ *testing.T, o *office) {
		for range 3 {
			o.raise(webhook.NoticeOwnFailure, webhook.ID{}, 0)
			o.tell(0)
		}
		o.wantTold(webhook.NoticeOwnFailure)
	})
}

func TestANoticeThatWasPublishedIsNotRepeatedAfterAStop(t *testing.T) {
	onBoth(t, func(t *testing.T, o *office) {
		o.raise(webhook.NoticeFailing, o.customer, 0)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		o.Store.Listen(func(changes *store.Changes) {
			if len(changes.Queued) > 0 {
				stop()
			}
		})
		_, _ = o.TellDue(ctx, time.Now()) // it may report the stop
		o.restart()
		o.tell(0)
		o.wantTold(webhook.NoticeFailing)
	})
}

func TestMailWaitsForItsServerAndKeepsTextAsText(t *testing.T) {
	onBoth(t, func(t *testing.T, o *office) {
		o.setEmails("acme", "ann@example.com", "bob@example.com")
		o.raise(webhook.NoticeFailing, o.customer, 0)
		o.tell(0)
		o.smtp.setDown(true)
		if o.sendMail(0) == nil {
			t.Error("no error from a server that is down")
		}
		o.restart()
		o.smtp.setDown(false)
		check(t, o.sendMail(time.Minute))
		o.wantQueuedMail(0)

		var recipients []string
		for _, l := range o.smtp.got() {
			recipients = append(recipients, l.recipient)
			if !strings.HasPrefix(l.header.Get("Content-Type"), "text/plain") || l.header.Get("Bcc") != "" ||
				l.header.Get("Subject") != "The webhook endpoint at 127.0.0.1:9 is failing" {
				t.Errorf("header: %v", l.header)
			}
			if !strings.Contains(l.text, description) || !strings.Contains(l.text, "status 500") || strings.Contains(l.text, "hidden") {
				t.Errorf("text: %q", l.text)
			}
		}
		if slices.Sort(recipients); !slices.Equal(recipients, []string{"ann@example.com", "bob@example.com"}) {
			t.Errorf("recipients: %v", recipients)
		}
	})
}

func TestARefusedAddressHoldsUpNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, o *office) {
		o.setEmails("acme", "gone@example.com", "busy@example.com", "ann@example.com", "busy2@example.com")
		o.raise(webhook.NoticeFailing, o.customer, 0)
		o.tell(0)
		check(t, o.sendMail(0))
		if got := o.smtp.got(); len(got) != 1 || got[0].recipient != "ann@example.com" {
			t.Errorf("sent: %+v", got)
		}
		o.wantQueuedMail(2)
		check(t, o.sendMail(4*webhook.Day))
		o.wantQueuedMail(0)
	})
}

func TestAMailThatWasSentIsNotRepeatedAfterAStop(t *testing.T) {
	onBoth(t, func(t *testing.T, o *office) {
		o.setEmails("acme", "ann@example.com")
		o.raise(webhook.NoticeFailing, o.customer, 0)
		o.tell(0)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		o.smtp.mu.Lock()
		o.smtp.onMail = stop
		o.smtp.mu.Unlock()
		_, _ = o.Mailer.SendDue(ctx, time.Now()) // it may report the stop
		o.wantQueuedMail(0)
	})
}
