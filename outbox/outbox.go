// Package outbox writes events into the table that "doorbell serve --outbox" relays.
//
// An event is written in the caller's own PostgreSQL transaction, so it is
// published if and only if that commits, and then exactly once.
package outbox

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Schema creates the table, unless it exists. It is what "doorbell outbox schema" prints.
//
//go:embed schema.sql
var Schema string

// Event is what to publish. Account, Type and Data are required; the rest are as in POST /v1/events.
type Event struct {
	Account string
	Type    string
	// Data is JSON, and is delivered byte for byte.
	Data json.RawMessage
	// IdempotencyKey is needed only if two transactions may write the same event.
	IdempotencyKey string
	Priority       string
	OrderingKey    string
	Channels       []string
	APIVersion     string
	// Versions is a JSON object of the data in older shapes, by version.
	Versions   json.RawMessage
	OccurredAt time.Time
	Reference  string
	// Traceparent, as in the W3C header, puts the event's attempts in the caller's trace.
	Traceparent string
}

// Tx is a transaction of database/sql, with any PostgreSQL driver.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// PgxTx is a pgx.Tx. Its type argument is inferred, which keeps pgx out of this package's imports.
type PgxTx[CommandTag any] interface {
	Exec(ctx context.Context, sql string, args ...any) (CommandTag, error)
}

// Write adds an event to a database/sql transaction.
func Write(ctx context.Context, tx Tx, e Event) error { return write(ctx, tx.ExecContext, e) }

// WritePgx adds an event to a pgx transaction.
func WritePgx[CommandTag any](ctx context.Context, tx PgxTx[CommandTag], e Event) error {
	return write(ctx, tx.Exec, e)
}

// The arguments are only text and a time, which every driver can send.
const insert = `INSERT INTO doorbell_outbox (account, type, data, idempotency_key, priority, ordering_key, channels, api_version, versions, occurred_at, reference, traceparent)
	VALUES ($1, $2, $3, nullif($4, ''), nullif($5, ''), nullif($6, ''),
		(SELECT array_agg(value) FROM json_array_elements_text(nullif($7, 'null')::json)), nullif($8, ''), nullif($9, ''), $10, nullif($11, ''), nullif($12, ''))`

func write[Result any](ctx context.Context, exec func(context.Context, string, ...any) (Result, error), e Event) error {
	// Found now, these fail the caller's request. Later they could only be noted in the row.
	switch {
	case e.Account == "" || e.Type == "":
		return errors.New("outbox: an event needs an Account and a Type")
	case !json.Valid(e.Data):
		return errors.New("outbox: Data is not valid JSON")
	case len(e.Versions) > 0 && !json.Valid(e.Versions):
		return errors.New("outbox: Versions is not valid JSON")
	}
	channels, err := json.Marshal(e.Channels)
	if err == nil {
		_, err = exec(ctx, insert, e.Account, e.Type, string(e.Data), e.IdempotencyKey, e.Priority, e.OrderingKey, string(channels),
			e.APIVersion, string(e.Versions), sql.NullTime{Time: e.OccurredAt, Valid: !e.OccurredAt.IsZero()}, e.Reference, e.Traceparent)
	}
	if err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	return nil
}
