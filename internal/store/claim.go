package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// holdClaim claims the database until release is called, and again whenever its connection breaks.
func holdClaim(ctx context.Context, config *pgx.ConnConfig) (release func(), _ error) {
	conn, err := claimDatabase(ctx, config)
	if err != nil {
		return nil, err
	}
	var holder sync.WaitGroup
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	holder.Go(func() {
		for ctx.Err() == nil {
			if conn != nil {
				_, _ = conn.WaitForNotification(ctx) // none is sent: it returns when the connection ends
				_ = conn.Close(ctx)
			}
			select {
			case <-ctx.Done():
			case <-time.After(failurePause):
				if conn, err = claimDatabase(ctx, config); errors.Is(err, errClaimed) {
					slog.Error("another doorbell has claimed the database; stop one of the two, or deliveries will be repeated")
				}
			}
		}
		if conn != nil {
			_ = conn.Close(ctx)
		}
	})
	return func() {
		cancel()
		holder.Wait()
	}, nil
}

var errClaimed = errors.New("another doorbell is using it")

// claimDatabase keeps a second process off the schema, since both would send every retry.
func claimDatabase(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	// The keepalives free the claim of a machine that has vanished.
	_, err = conn.Exec(ctx, `SET lock_timeout = '3s'; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
		SELECT pg_advisory_lock(hashtext('doorbell'), hashtext(current_schema()))`)
	if err == nil {
		return conn, nil
	}
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "55P03" {
		err = errClaimed
	}
	return nil, errors.Join(err, conn.Close(ctx))
}
