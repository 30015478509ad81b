package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

// History says how long history is kept, and where it goes then.
type History struct {
	Retention webhook.Duration `help:"How long events, deliveries and attempts are kept; 0 keeps them for ever." default:"30d" env:"DOORBELL_RETENTION"`
	Archive   string           `help:"A directory or s3://bucket/prefix that gets them before they are removed. S3 is set up by the AWS_* variables." env:"DOORBELL_ARCHIVE" placeholder:"PLACE"`
}

// Policy is the [History] of the sender that started last. It is recorded in
// the database, so that a purge removes nothing that the server would have kept.
type Policy struct {
	Retention webhook.Duration  `json:"retention"`
	Archive   *archive.Location `json:"archive,omitzero"`
}

// RecordedPolicy returns nil if no server has recorded one.
func RecordedPolicy(ctx context.Context, st *store.Store) (policy *Policy, _ error) {
	text, err := st.HistoryPolicy(ctx)
	if err == nil && text != "" {
		err = json.Unmarshal([]byte(text), &policy)
	}
	return policy, err
}

func recordPolicy(ctx context.Context, st *store.Store, policy Policy) error {
	earlier, err := RecordedPolicy(ctx, st)
	if err != nil {
		return err
	}
	if earlier != nil && earlier.Archive != nil && policy.Archive == nil && policy.Retention > 0 {
		slog.Warn("the last server to start had an --archive and this one has none, so old history is now removed without a copy", "archive", earlier.Archive.String())
	}
	text, err := json.Marshal(policy)
	if err != nil {
		return err
	}
	return st.SetHistoryPolicy(ctx, string(text))
}

// OpenArchive opens what an --archive flag names.
func OpenArchive(flag string) (*archive.Archive, error) {
	location, err := archive.Locate(flag)
	if err != nil {
		return nil, fmt.Errorf("--archive %w", err)
	}
	return archive.Open(location)
}

// historyKeeper returns the work that one node at a time does to keep storage level.
func (s *Server) historyKeeper(ctx context.Context) (func(context.Context), error) {
	if !s.member.Sends() {
		return func(context.Context) {}, nil // it never leads, so its settings must not pass for the installation's
	}
	policy := Policy{Retention: s.config.Retention}
	var write store.Archiver
	if s.config.Archive != "" {
		to, err := OpenArchive(s.config.Archive)
		if err != nil {
			return nil, err
		}
		if err := to.Check(ctx); errors.Is(err, archive.ErrUnreachable) {
			slog.Warn("no history is removed until the archive can be written to", "error", err)
		} else if err != nil {
			return nil, fmt.Errorf("--archive %w", err)
		}
		policy.Archive, write = &to.Location, to.Write
	}
	return func(ctx context.Context) { jobs.Tidy(ctx, s.store, policy.Retention.Std(), write) }, recordPolicy(ctx, s.store, policy)
}
