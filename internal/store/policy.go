package store

import "context"

// HistoryPolicy returns what [Store.SetHistoryPolicy] was last given, or "".
func (s *Store) HistoryPolicy(ctx context.Context) (policy string, _ error) {
	err := s.db.reader(ctx).query("SELECT value FROM installation WHERE name = 'history_policy'", func(r row) error {
		value, err := scalar[[]byte](r)
		policy = string(value)
		return err
	})
	return policy, err
}

// SetHistoryPolicy records how a server keeps history, for commands that work beside it.
func (s *Store) SetHistoryPolicy(ctx context.Context, policy string) error {
	return s.write(ctx, func(c *change) error { return c.putSetting("history_policy", policy) })
}
