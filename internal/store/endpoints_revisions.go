package store

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// Revision returns the settings that an attempt was made with, less their credentials.
func (s *Store) Revision(ctx context.Context, id webhook.ID, version int64) (*webhook.Endpoint, error) {
	return one(s.db.reader(ctx), stmt(`SELECT a.name, r.settings FROM endpoint_revisions r JOIN accounts a ON a.id = r.account
		WHERE r.endpoint = ? AND r.version = ? AND r.account = ?`, id.Stamp, version, id.Account), func(r row) (*webhook.Endpoint, error) {
		var account string
		var sealed []byte
		if err := r.Scan(&account, &sealed); err != nil {
			return nil, err
		}
		return s.openEndpoint(id, account, version, sealed)
	})
}

var selectRevisionAt = &bulk{statement: "SELECT endpoint, version, settings FROM endpoint_revisions WHERE endpoint = ? AND since < ? ORDER BY version DESC LIMIT 1"}

// SettingsAt returns those of an account's endpoints that existed when an event was published, as they were then.
func (s *Store) SettingsAt(ctx context.Context, account *webhook.Account, event webhook.Stamp) (map[webhook.Stamp]*webhook.Endpoint, error) {
	var args []values
	for _, ep := range account.Endpoints() {
		args = append(args, values{int64(ep.ID.Stamp), int64(event)})
	}
	then := map[webhook.Stamp]*webhook.Endpoint{}
	return then, s.db.reader(ctx).queryEach(selectRevisionAt, args, func(r row) error {
		id := webhook.ID{Account: account.Key}
		var version int64
		var sealed []byte
		err := r.Scan(&id.Stamp, &version, &sealed)
		if err == nil {
			then[id.Stamp], err = s.openEndpoint(id, account.Name, version, sealed)
		}
		return err
	})
}
