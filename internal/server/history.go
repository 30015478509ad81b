package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doorbellhq/doorbell/internal/archive"
	"github.com/doorbellhq/doorbell/internal/jobs"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

const (
	defaultRetention    = webhook.Duration(30 * webhook.Day)
	checkRetentionEvery = 5 * time.Second
)

// History says how long history is kept, and where it goes then.
type History struct {
	Retention *webhook.Duration `help:"How long events, deliveries and attempts are kept; 0 keeps them for ever. Unset, it is 30d, or the last that a server was given if that is longer." env:"DOORBELL_RETENTION" placeholder:"DURATION"`
	Archive   string            `help:"A directory or s3://bucket/prefix that gets them before they are removed. S3 is set up by the AWS_* variables." env:"DOORBELL_ARCHIVE" placeholder:"PLACE"`
	NoArchive bool              `help:"Stop archiving. Without this, a server that has no --archive uses the last one that any was given." env:"DOORBELL_NO_ARCHIVE"`
}

// Policy is the retention of the sender that started last, and the archive of the last that had one.
// It is recorded in the database, so that no sender or purge removes what another would have archived.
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

// retention never shortens the recorded one unasked: a forgotten flag must not remove history.
func (h History) retention(recorded *Policy) webhook.Duration {
	switch {
	case h.Retention != nil:
		return *h.Retention
	case recorded != nil && (recorded.Retention == 0 || recorded.Retention > defaultRetention):
		return recorded.Retention
	}
	return defaultRetention
}

// retention returns how long history is kept while this node leads.
func (s *Server) retention(ctx context.Context) (time.Duration, error) {
	recorded, err := RecordedPolicy(ctx, s.store)
	return s.config.retention(recorded).Std(), err
}

// recordPolicy keeps the recorded archive, unless given another or told to stop.
func (s *Server) recordPolicy(ctx context.Context) error {
	return s.store.ChangeHistoryPolicy(ctx, func(recorded string) (string, error) {
		var earlier *Policy
		if err := json.Unmarshal([]byte(recorded), &earlier); err != nil {
			return "", err
		}
		policy := Policy{Retention: s.config.retention(earlier)}
		if s.archive != nil {
			policy.Archive = &s.archive.Location
		} else if earlier != nil && !s.config.NoArchive {
			policy.Archive = earlier.Archive
		}
		text, err := json.Marshal(policy)
		return string(text), err
	})
}

// OpenArchive opens the recorded archive. It returns nil if there is none.
func (p *Policy) OpenArchive() (*archive.Archive, error) {
	if p == nil || p.Archive == nil {
		return nil, nil
	}
	// On another machine, a new directory of that name would be an archive that nobody knows of.
	if _, err := os.Stat(p.Archive.Path); err != nil && p.Archive.IsDirectory() {
		return nil, fmt.Errorf("nothing was removed: the server's archive is not here (%w); give --archive, or --no-archive to keep no copy", err)
	}
	return archive.Open(*p.Archive)
}

// OpenArchive opens what an --archive flag names.
func OpenArchive(flag string) (*archive.Archive, error) {
	location, err := archive.Locate(flag)
	if err != nil {
		return nil, fmt.Errorf("--archive %w", err)
	}
	return archive.Open(location)
}

// checkedArchive opens this node's --archive. It returns nil if there is none to use.
func (s *Server) checkedArchive(ctx context.Context) (*archive.Archive, error) {
	if s.config.Archive == "" || !s.member.Sends() {
		return nil, nil
	}
	own, err := OpenArchive(s.config.Archive)
	if err != nil {
		return nil, err
	}
	if err := own.Check(ctx); errors.Is(err, archive.ErrUnreachable) {
		slog.Warn("no history is removed until the archive can be written to", "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("--archive %w", err)
	}
	return own, nil
}

// keepHistory is the leader's work of keeping storage level.
func (s *Server) keepHistory(ctx context.Context) {
	select {
	case <-s.started: // and so has recorded its policy
	case <-ctx.Done():
	}
	routine.Repeat(ctx, time.Second, "cannot read the retention, and will try again", func(ctx context.Context, _ time.Time) error { return s.tidy(ctx) })
}

// tidy keeps to the present retention until a longer one is recorded.
func (s *Server) tidy(ctx context.Context) error {
	retention, err := s.retention(ctx)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var tidying sync.WaitGroup
	tidying.Go(func() { jobs.Tidy(ctx, s.store, retention, s.archiver) })
	for routine.Sleep(ctx, checkRetentionEvery) == nil {
		if now, err := s.retention(ctx); err == nil && retention != 0 && (now == 0 || now > retention) {
			break
		}
	}
	stop()
	tidying.Wait()
	return nil
}

// archiver writes to this node's archive, or else to the recorded one. It is nil if there is neither.
func (s *Server) archiver(ctx context.Context) (store.Archiver, error) {
	if s.archive != nil {
		return s.archive.Write, nil
	}
	policy, err := RecordedPolicy(ctx, s.store)
	if err != nil {
		return nil, err
	}
	recorded, err := policy.OpenArchive()
	if recorded == nil || err != nil {
		return nil, err
	}
	return recorded.Write, nil
}
