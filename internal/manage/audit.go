package manage

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// audited makes the write under the context record who made it. id is read
// once the write has run; without a kind, only its account counts.
func (s *Session) audited(ctx context.Context, action string, kind webhook.Kind, id *webhook.ID, detail string) context.Context {
	return store.Audited(ctx, func() webhook.AuditEntry {
		entry := webhook.AuditEntry{ID: webhook.ID{Account: id.Account}, Actor: s.actor, Role: s.key.Role, Action: action, Detail: detail}
		if kind != "" {
			entry.Target = kind.Format(*id)
		}
		return entry
	})
}

// namesOf lists the fields that a call gave. Their values may be secrets.
func namesOf(fields webhook.Patch) string {
	return strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
}

// AuditLog lists who changed what.
func (s *Session) AuditLog(ctx context.Context, account string, page store.Page) (store.List[webhook.AuditEntry], error) {
	in, err := s.account(Admin, account)
	if err != nil {
		return store.List[webhook.AuditEntry]{}, err
	}
	return s.store.ListAudit(ctx, in.key, page)
}
