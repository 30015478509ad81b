package store

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

type auditKey struct{}

// Audited returns a context whose writes each commit together with an entry in
// the audit log. entry is called after the write, so it can name what was made.
func Audited(ctx context.Context, entry func() webhook.AuditEntry) context.Context {
	return context.WithValue(ctx, auditKey{}, entry)
}

func (c *change) audit(ctx context.Context) error {
	describe, audited := ctx.Value(auditKey{}).(func() webhook.AuditEntry)
	if !audited {
		return nil
	}
	entry := describe()
	if err := c.checkActor(entry); err != nil {
		return err
	}
	_, err := c.tx.exec("INSERT INTO audit_log (id, account, actor, role, action, target, detail) VALUES (?, ?, ?, ?, ?, ?, ?)",
		c.store.stamps.Next(c.now, 0), entry.ID.Account, entry.Actor, string(entry.Role), entry.Action, entry.Target, entry.Detail)
	return err
}

// checkActor refuses a customer's call that was still under way when the
// account was deleted, which would bring it into being again.
func (c *change) checkActor(entry webhook.AuditEntry) error {
	if entry.Role != webhook.RoleAccount {
		return nil
	}
	actor, isKey := webhook.KindKey.Parse(entry.Actor)
	if !isKey {
		actor, _ = webhook.KindSignIn.Parse(entry.Actor)
	}
	gone, err := one(c.tx, stmt(`SELECT count(*) FROM accounts WHERE id = ? AND erased > 0
		AND NOT EXISTS (SELECT 1 FROM api_keys WHERE id = ?) AND NOT EXISTS (SELECT 1 FROM sign_ins WHERE account = ? AND id = ?)`,
		actor.Account, actor.Stamp, actor.Account, actor.Stamp), scalar[int])
	if err == nil && gone > 0 {
		err = webhook.Refuse(webhook.CodeUnauthorized, "", "the account has been deleted")
	}
	return err
}

// accountName selects the name of the account in a table's rows, or "" for none.
func accountName(table string) string {
	return "coalesce((SELECT name FROM accounts WHERE accounts.id = " + table + ".account), '') AS name"
}

// ListAudit returns a page of the audit log: an account's, or all.
func (s *Store) ListAudit(ctx context.Context, account webhook.AccountKey, page Page) (List[webhook.AuditEntry], error) {
	src := ofAccount("id, account, "+accountName("audit_log")+", actor, role, action, target, detail", "audit_log", account, page)
	return list(s.db.reader(ctx), s.db.top(src), page, func(r row) (e webhook.AuditEntry, at Cursor, err error) {
		err = r.Scan(&e.ID.Stamp, &e.ID.Account, &e.Account, &e.Actor, &e.Role, &e.Action, &e.Target, &e.Detail)
		return e, Cursor{int64(e.ID.Stamp)}, err
	})
}
