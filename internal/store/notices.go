package store

import (
	"context"
	"time"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// gatherFor lets the deliveries that fail together share one notice.
const gatherFor = 2 * time.Second

type noticeKey struct {
	endpoint webhook.Stamp
	topic    webhook.NoticeKind
}

// topicOf puts failing and recovered in one row, so that only the latest is told.
func topicOf(n *webhook.Notice) noticeKey {
	if n.Kind == webhook.NoticeRecovered {
		return noticeKey{n.Endpoint.Stamp, webhook.NoticeFailing}
	}
	return noticeKey{n.Endpoint.Stamp, n.Kind}
}

// raise stores a notice with the change that it tells of.
func (c *change) raise(notice webhook.Notice) {
	if c.notices == nil {
		c.notices = map[noticeKey]*webhook.Notice{}
	}
	if earlier := c.notices[topicOf(&notice)]; earlier != nil {
		notice.Count += earlier.Count
	}
	c.notices[topicOf(&notice)] = &notice
}

var upsertNotice = &bulk{statement: `INSERT INTO notices (endpoint, topic, account, kind, detail, count, due) VALUES (?, ?, ?, ?, ?, ?, ?)
	ON CONFLICT (endpoint, topic) DO UPDATE SET kind = excluded.kind, detail = excluded.detail,
		count = notices.count + excluded.count, raised = notices.raised + 1,
		due = CASE WHEN notices.due > 0 THEN notices.due WHEN notices.quiet_until > excluded.due THEN notices.quiet_until ELSE excluded.due END`}

func (c *change) writeNotices() {
	var args []values
	for key, n := range c.notices {
		due := c.now
		if n.Count > 0 {
			due = due.Add(gatherFor)
		}
		args = append(args, values{int64(key.endpoint), string(key.topic), int64(n.Endpoint.Account), string(n.Kind), n.Detail, n.Count, millis(due)})
	}
	c.tx.apply(upsertNotice, args, nil)
}

// DueNotice is a notice to tell, with what was last told of its topic.
type DueNotice struct {
	webhook.Notice
	LastKind   webhook.NoticeKind
	QuietFor   time.Duration
	QuietUntil time.Time
	raised     int64
}

// DueNotices returns some of the notices that are due.
func (s *Store) DueNotices(ctx context.Context, now time.Time) ([]*DueNotice, error) {
	return collect(s.db.reader(ctx), stmt(`SELECT endpoint, account, kind, detail, count, raised, sent_kind, quiet_for, quiet_until
		FROM notices WHERE due > 0 AND due <= ? ORDER BY due LIMIT 100`, millis(now)), func(r row) (*DueNotice, error) {
		var n DueNotice
		var quietFor, quietUntil int64
		err := r.Scan(&n.Endpoint.Stamp, &n.Endpoint.Account, &n.Kind, &n.Detail, &n.Count, &n.raised, &n.LastKind, &quietFor, &quietUntil)
		n.QuietFor, n.QuietUntil = time.Duration(quietFor)*time.Millisecond, moment(quietUntil)
		return &n, err
	})
}

// Mail is a message that waits to be sent.
type Mail struct {
	ID                       webhook.ID
	Recipient, Subject, Body string
}

// NoticeTold marks a notice as told, with its new quiet time, and queues its mail.
func (s *Store) NoticeTold(ctx context.Context, n *DueNotice, mail []Mail) error {
	return s.write(ctx, func(c *change) error {
		for _, m := range mail {
			if _, err := c.tx.exec("INSERT INTO mail (id, account, recipient, subject, body, due) VALUES (?, ?, ?, ?, ?, ?)",
				s.stamps.Next(c.now, 0), n.Endpoint.Account, m.Recipient, m.Subject, m.Body, millis(c.now)); err != nil {
				return err
			}
		}
		key := topicOf(&n.Notice)
		_, err := c.tx.exec(`UPDATE notices SET count = count - ?, sent_kind = ?, quiet_for = ?, quiet_until = ?,
			due = CASE WHEN raised = ? THEN 0 ELSE CAST(? AS BIGINT) END WHERE endpoint = ? AND topic = ?`,
			n.Count, string(n.Kind), n.QuietFor.Milliseconds(), millis(n.QuietUntil),
			n.raised, max(millis(n.QuietUntil), millis(c.now)), key.endpoint, string(key.topic))
		return err
	})
}

// DueMail returns some of the mail that is due.
func (s *Store) DueMail(ctx context.Context, now time.Time) ([]Mail, error) {
	return collect(s.db.reader(ctx), stmt("SELECT id, account, recipient, subject, body FROM mail WHERE due <= ? ORDER BY due LIMIT 100", millis(now)),
		func(r row) (m Mail, err error) {
			err = r.Scan(&m.ID.Stamp, &m.ID.Account, &m.Recipient, &m.Subject, &m.Body)
			return m, err
		})
}

// PutOffMail sets when a message is tried again. The zero time removes it.
func (s *Store) PutOffMail(ctx context.Context, id webhook.ID, until time.Time) error {
	return s.write(ctx, func(c *change) (err error) {
		if until.IsZero() {
			_, err = c.tx.exec("DELETE FROM mail WHERE id = ?", id.Stamp)
		} else {
			_, err = c.tx.exec("UPDATE mail SET due = ? WHERE id = ?", millis(until), id.Stamp)
		}
		return err
	})
}
