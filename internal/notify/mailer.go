package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/wneessen/go-mail"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	mailTimeout  = 15 * time.Second
	mailLife     = 3 * webhook.Day
	maxMailPause = 15 * time.Minute
)

// Mailer sends the queued mail through an SMTP server, and retries for three days.
type Mailer struct {
	store  *store.Store
	client *mail.Client
	from   string
}

// NewMailer takes smtp://[user:password@]host[:port], or smtps:// for TLS from the start.
func NewMailer(st *store.Store, serverURL, from string) (*Mailer, error) {
	u, err := url.Parse(serverURL)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" {
		return nil, errors.New("--smtp-url must look like smtp://user:password@host:587 or smtps://host")
	}
	options := []mail.Option{mail.WithTimeout(mailTimeout), mail.WithPort(587)}
	address, _ := netip.ParseAddr(u.Hostname())
	switch local := address.IsLoopback() || u.Hostname() == "localhost"; {
	case u.Scheme == "smtps":
		options = append(options, mail.WithSSL(), mail.WithPort(465))
	case local:
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	case u.User == nil:
		options = append(options, mail.WithTLSPolicy(mail.TLSOpportunistic))
	}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		options = append(options, mail.WithPort(port))
	}
	if password, ok := u.User.Password(); ok {
		method := mail.SMTPAuthAutoDiscover
		if u.Scheme == "smtp" && (address.IsLoopback() || u.Hostname() == "localhost") {
			method = mail.SMTPAuthPlain // discovery refuses it without TLS
		}
		options = append(options, mail.WithSMTPAuth(method), mail.WithUsername(u.User.Username()), mail.WithPassword(password))
	}
	m := &Mailer{store: st, from: cmp.Or(from, u.Query().Get("from"), "doorbell@localhost")}
	if err := mail.NewMsg().From(m.from); err != nil {
		return nil, fmt.Errorf("--smtp-from: %w", err)
	}
	if m.client, err = mail.NewClient(u.Hostname(), options...); err != nil {
		return nil, fmt.Errorf("--smtp-url: %w", err)
	}
	return m, nil
}

// Run works until ctx ends.
func (m *Mailer) Run(ctx context.Context) { poll(ctx, "mail", m.SendDue) }

// SendDue sends some of the mail that is due.
func (m *Mailer) SendDue(ctx context.Context, now time.Time) (more bool, err error) {
	due, err := m.store.DueMail(ctx, now)
	for i := 0; err == nil && i < len(due); i++ {
		var again time.Time
		failure := m.send(ctx, due[i])
		rejected, _ := errors.AsType[*mail.SendError](failure)
		ofRecipient := rejected != nil && rejected.Reason == mail.ErrSMTPRcptTo
		switch age := now.Sub(due[i].ID.Stamp.Time()); {
		case failure == nil:
		case age > mailLife, ofRecipient && rejected.ErrorCode() >= 500:
			slog.Error("giving up on a mail", "subject", due[i].Subject, "error", failure)
			failure = nil
		default:
			again = now.Add(min(max(age/2, pollEvery), maxMailPause))
			if ofRecipient {
				failure = nil // the server works, so others' mail need not wait
			}
		}
		// A stop must not leave a mail that was sent in the queue.
		err = errors.Join(failure, m.store.PutOffMail(context.WithoutCancel(ctx), due[i].ID, again), ctx.Err())
	}
	return len(due) > 0, err
}

func (m *Mailer) send(ctx context.Context, queued store.Mail) error {
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	if err := errors.Join(message.From(m.from), message.To(queued.Recipient)); err != nil {
		return err
	}
	message.Subject(queued.Subject)
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, queued.Body)
	return m.client.DialAndSendWithContext(ctx, message)
}
