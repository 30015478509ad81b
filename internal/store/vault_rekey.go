package store

import (
	"context"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// finishRotation encrypts all settings again under the newest data key, and
// then forgets the older ones. If it is cut short, the next start resumes it.
func (s *Store) finishRotation(ctx context.Context) error {
	if len(s.vault.data) == 1 {
		return nil
	}
	for table, idColumn := range map[string]string{"endpoints": "id", "endpoint_revisions": "endpoint"} {
		if err := s.reseal(ctx, table, idColumn); err != nil {
			return err
		}
	}
	return s.write(ctx, func(c *change) error { return s.vault.keepNewest(c.tx) })
}

func (s *Store) reseal(ctx context.Context, table, idColumn string) error {
	update := &bulk{statement: "UPDATE " + table + " SET settings = ? WHERE " + idColumn + " = ? AND version = ?"}
	var id webhook.ID
	var version int64
	for more := true; more; {
		// A write may run again, and must then start where it first did.
		afterID, afterVersion := id.Stamp, version
		err := s.write(ctx, func(c *change) error {
			rows, err := collect(c.tx, stmt("SELECT "+idColumn+", version, account, settings FROM "+table+
				" WHERE ("+idColumn+", version) > (?, ?) ORDER BY "+idColumn+", version LIMIT ?", afterID, afterVersion, stepRows),
				func(r row) (values, error) {
					var sealed []byte
					if err := r.Scan(&id.Stamp, &version, &id.Account, &sealed); err != nil {
						return nil, err
					}
					text, err := s.vault.open(id, sealed)
					return values{s.vault.seal(id, text), int64(id.Stamp), version}, err
				})
			if more = len(rows) > 0; err == nil {
				c.tx.apply(update, rows, nil)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
