package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"github.com/doorbellhq/doorbell/internal/publish"
	"github.com/doorbellhq/doorbell/internal/routine"
	"github.com/doorbellhq/doorbell/internal/store"
)

const (
	idlePoll = 50 * time.Millisecond
	// busyPoll follows a batch that was not full, so that a steady trickle is not read row by row.
	busyPoll = 10 * time.Millisecond
)

// Outbox relays the table doorbell_outbox in a producer's database.
type Outbox struct {
	progress
	config    *pgxpool.Config
	cdc       bool
	pool      *pgxpool.Pool
	publisher *publish.Publisher
	warnings  rate.Sometimes
}

// NewOutbox refuses what no waiting will mend. A database that is down, or has no table yet, is waited for.
func NewOutbox(ctx context.Context, url string, cdc bool) (*Outbox, error) {
	config, err := store.ParsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	conn := config.ConnConfig
	config.MaxConns, conn.ConnectTimeout = 2, cmp.Or(conn.ConnectTimeout, patience/3)
	conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // which a pooler passes on
	conn.RuntimeParams["client_encoding"], conn.RuntimeParams["application_name"] = "UTF8", cmp.Or(conn.RuntimeParams["application_name"], "doorbell outbox")
	if conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	o := &Outbox{config: config, cdc: cdc, warnings: rate.Sometimes{Interval: time.Minute}}
	o.status.Name = "outbox"
	return o, o.check(ctx)
}

func (o *Outbox) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience/3)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, o.config.ConnConfig)
	if err != nil {
		if state := sqlState(err); strings.HasPrefix(state, "28") || state == "3D000" { // the role, or the database
			return err
		}
		return nil
	}
	defer func() { _ = conn.Close(ctx) }()
	if o.cdc {
		return checkLogical(ctx, conn)
	}
	return nil
}

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// Run implements [Source].
func (o *Outbox) Run(ctx context.Context, publisher *publish.Publisher) {
	var err error
	if o.pool, err = pgxpool.NewWithConfig(ctx, o.config); err != nil {
		o.report(ctx, err)
		return
	}
	defer o.pool.Close()
	o.publisher = publisher
	work := o.poll
	if o.cdc {
		work = o.replicate
	}
	for ctx.Err() == nil {
		err := work(ctx)
		if sqlState(err) == "42P01" {
			err = fmt.Errorf(`%w: create it with "doorbell outbox schema | psql"`, err)
		}
		o.report(ctx, err)
		routine.Pause(ctx, retryPause)
	}
}

func (o *Outbox) poll(ctx context.Context) error {
	slots := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		read, full, err := o.relayBatch(ctx, math.MaxInt64)
		if err != nil {
			return err
		}
		o.report(ctx, nil)
		slots.Do(func() { o.dropIdleSlot(ctx) })
		if read == 0 {
			routine.Pause(ctx, idlePoll)
		} else if !full {
			routine.Pause(ctx, busyPoll)
		}
	}
	return nil
}

const (
	// A removal that a crash undoes is only read again, so it need not wait for the disk.
	// The table's size swings faster than statistics follow, so the plan must not depend on them.
	begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off; SET LOCAL enable_seqscan = off;
		SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; SET LOCAL idle_in_transaction_session_timeout = '12s'`
	// Columns are named, since a producer may have added some.
	plainColumns = "id, token, account, type, idempotency_key, priority, ordering_key, api_version, reference, traceparent, channels, occurred_at, created_at"
	// It reads from the first row each time, since a lower id can commit later. The lock only saves other nodes the same work.
	selectRows = `SELECT size, CASE WHEN size <= $4 THEN data END AS data, CASE WHEN size <= $4 THEN versions END AS versions, ` + plainColumns + `
		FROM (SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS before FROM (
			SELECT data, versions, ` + plainColumns + `, octet_length(data::text)::bigint + coalesce(octet_length(versions::text), 0) AS size FROM doorbell_outbox
			WHERE error IS NULL AND id <= $1 AND ($5 OR (SELECT pg_try_advisory_xact_lock('doorbell_outbox'::regclass::oid::int, hashtext('doorbell'))))
			ORDER BY id LIMIT $2) first) counted
		WHERE before < $3 ORDER BY id`
)

func (o *Outbox) transact(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	return pgx.BeginTxFunc(ctx, o.pool, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return work(ctx, tx) })
}

// relayBatch publishes the table's first rows, up to an id.
func (o *Outbox) relayBatch(ctx context.Context, through int64) (read int, full bool, _ error) {
	var retry error
	err := o.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		found, _ := tx.Query(ctx, selectRows, through, batchEvents, batchBytes, maxRow, o.cdc)
		var bytes int64
		rows, err := pgx.CollectRows(found, func(from pgx.CollectableRow) (*row, error) {
			r, fields := &row{}, make([]any, len(from.FieldDescriptions()))
			for i, column := range from.FieldDescriptions() {
				fields[i] = r.field(column.Name)
			}
			err := from.Scan(fields...)
			bytes += r.size
			return r, err
		})
		if read, full = len(rows), len(rows) == batchEvents || bytes >= batchBytes; err != nil || read == 0 {
			o.holding(time.Time{})
			return err
		}
		var requests []*publish.Request
		requests, retry = o.publishRows(ctx, rows)
		_, err = o.settle(ctx, tx, rows, requests)
		return err
	})
	return read, full, cmp.Or(err, retry)
}

func (o *Outbox) publishRows(ctx context.Context, rows []*row) (requests []*publish.Request, retry error) {
	o.holding(rows[0].createdAt.Time)
	for _, r := range rows {
		requests = append(requests, r.request())
	}
	if retry = o.publish(ctx, o.publisher, requests); retry == nil {
		o.holding(time.Time{})
	}
	return requests, retry
}

// settle removes the rows that are published, and marks those that never will be. It reports whether one that was new to us was not there.
func (o *Outbox) settle(ctx context.Context, tx pgx.Tx, rows []*row, requests []*publish.Request) (missed bool, _ error) {
	var done, bad []int64
	var doneTokens, badTokens [][16]byte // an id alone may by now be another row's, in a table that was emptied or made anew
	var reasons []string
	var fresh int64
	for i, r := range requests {
		switch {
		case r.Err == nil:
			if done, doneTokens = append(done, rows[i].id), append(doneTokens, rows[i].token); !r.Receipt.Repeated {
				fresh++
			}
		case rejected(r):
			bad, badTokens = append(bad, rows[i].id), append(badTokens, rows[i].token)
			reasons = append(reasons, strings.ToValidUTF8(strings.ReplaceAll(r.Err.Error(), "\x00", ""), ""))
		}
	}
	removed, err := tx.Exec(ctx, "DELETE FROM doorbell_outbox WHERE id = ANY ($1) AND token = ANY ($2)", done, doneTokens)
	if err != nil || bad == nil {
		return removed.RowsAffected() < fresh, err
	}
	o.warnings.Do(func() {
		slog.Warn("the outbox has rows that are no valid events; see their column error", "id", bad[0])
	})
	marked, err := tx.Exec(ctx, `UPDATE doorbell_outbox o SET error = bad.reason
		FROM unnest($1::bigint[], $2::uuid[], $3::text[]) bad (id, token, reason) WHERE (o.id, o.token) = (bad.id, bad.token)`, bad, badTokens, reasons)
	return removed.RowsAffected() < fresh || marked.RowsAffected() < int64(len(bad)), err
}
