package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/doorbellhq/doorbell/internal/routine"
)

const confirmEvery = time.Second

// stream is one connection to the outbox's replication slot.
type stream struct {
	*Outbox
	slot   string
	conn   *pgconn.PgConn
	types  *pgtype.Map
	tables map[uint32]columns // the outbox, or its partitions

	rows          []*row
	bytes         int
	inTransaction bool
	// Once rows are published, all before seen is.
	seen, published pglogrepl.LSN
	heardAt         time.Time
	// drainAt is when to look in the table for rows that the log will not bring. Zero is never.
	drainAt time.Time
}

type columns []*pglogrepl.RelationMessageColumn

func (c columns) find(name string) int {
	return slices.IndexFunc(c, func(column *pglogrepl.RelationMessageColumn) bool { return column.Name == name })
}

// replicate returns nil if another node has the slot.
func (o *Outbox) replicate(ctx context.Context) (err error) {
	s := &stream{Outbox: o, types: pgtype.NewMap(), tables: map[uint32]columns{}, heardAt: time.Now()}
	if s.slot, err = o.prepareSlot(ctx); err != nil {
		return err
	}
	config := o.config.ConnConfig.Config.Copy()
	config.RuntimeParams["replication"], config.RuntimeParams["DateStyle"], config.RuntimeParams["TimeZone"] = "database", "ISO", "UTC"
	config.RuntimeParams["wal_sender_timeout"] = "15s" // which frees the slot of a node that froze
	if s.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return err
	}
	defer func() { _ = s.conn.Close(ctx) }()
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = pglogrepl.StartReplication(starting, s.conn, s.slot, 0, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "publication_names '" + s.slot + "'"},
	})
	if sqlState(err) == "55006" {
		_ = s.conn.Close(ctx)
		o.measureSlot(ctx, s.slot)
		routine.Pause(ctx, 2*time.Second)
		return nil
	}
	if err == nil {
		err = s.drain(ctx)
	}
	for measured := (time.Time{}); err == nil; err = s.follow(ctx) {
		if o.report(ctx, nil); time.Since(measured) > measureEvery {
			if err := o.checkCovered(ctx, s.slot); err != nil {
				return err
			}
			o.measureSlot(ctx, s.slot)
			measured = time.Now()
		}
	}
	return err
}

// drain publishes what is in the table now: rows from before the slot, and rows that someone has mended.
func (s *stream) drain(ctx context.Context) error {
	var last int64
	err := s.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT coalesce(max(id), 0) FROM doorbell_outbox").Scan(&last)
	})
	for full := true; err == nil && full; {
		if _, full, err = s.relayBatch(ctx, last); err == nil {
			err = s.confirm(ctx)
		}
	}
	s.drainAt, s.heardAt = time.Time{}, time.Now()
	return err
}

func (s *stream) confirm(ctx context.Context) error {
	return pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: s.published, ReplyRequested: time.Since(s.heardAt) > patience/3,
	})
}

// follow publishes what comes for a moment, and then confirms it.
func (s *stream) follow(ctx context.Context) error {
	moment, cancel := context.WithTimeout(ctx, confirmEvery)
	defer cancel()
	for {
		message, err := s.conn.ReceiveMessage(moment)
		if err != nil && moment.Err() != nil && ctx.Err() == nil {
			break
		}
		if err == nil {
			err = s.take(message)
		}
		// Batches grow with load: what has already arrived joins this one.
		pause := !s.inTransaction && s.conn.Frontend().ReadBufferLen() == 0
		if err == nil && (pause || len(s.rows) >= batchEvents || s.bytes >= batchBytes) {
			err = s.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := s.flush(ctx); err != nil {
		return err
	}
	if time.Since(s.heardAt) > patience {
		return errors.New("the database has gone silent")
	}
	if !s.drainAt.IsZero() && time.Now().After(s.drainAt) {
		return s.drain(ctx)
	}
	return s.confirm(ctx)
}

func (s *stream) flush(ctx context.Context) error {
	if len(s.rows) > 0 {
		requests, retry := s.publishRows(ctx, s.rows)
		err := s.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
			// The log can show a row a moment before the table does.
			missed, err := s.settle(ctx, tx, s.rows, requests)
			if missed {
				s.drainSoon()
			}
			return err
		})
		if err = errors.Join(retry, err); err != nil {
			return err
		}
	}
	s.rows, s.bytes, s.published = nil, 0, s.seen
	return nil
}

func (s *stream) drainSoon() {
	if s.drainAt.IsZero() {
		s.drainAt = time.Now().Add(confirmEvery / 2)
	}
}

func (s *stream) take(message pgproto3.BackendMessage) error {
	s.heardAt = time.Now()
	switch message := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(message)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errors.New("the database has ended the replication")
	case *pgproto3.CopyData:
		if message.Data[0] == pglogrepl.XLogDataByteID {
			return s.takeChange(message.Data[1:])
		}
		// Confirming what other tables wrote keeps an idle slot from holding the log.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message.Data[1:])
		if !s.inTransaction {
			s.seen = max(s.seen, keepalive.ServerWALEnd)
		}
		return err
	}
	return nil
}

func (s *stream) takeChange(data []byte) error {
	record, err := pglogrepl.ParseXLogData(data)
	if err != nil {
		return err
	}
	change, err := pglogrepl.Parse(record.WALData)
	switch change := change.(type) {
	case *pglogrepl.RelationMessage:
		// Someone may have added another table to the publication.
		if all := columns(change.Columns); min(all.find("token"), all.find("error"), all.find("data")) >= 0 {
			s.tables[change.RelationID] = all
		} else {
			delete(s.tables, change.RelationID)
		}
	case *pglogrepl.BeginMessage:
		s.inTransaction = true
	case *pglogrepl.CommitMessage:
		s.inTransaction, s.seen = false, max(s.seen, change.TransactionEndLSN)
	case *pglogrepl.InsertMessage:
		if table := s.tables[change.RelationID]; table != nil {
			return s.takeRow(table, change.Tuple)
		}
	case *pglogrepl.UpdateMessage:
		at := s.tables[change.RelationID].find("error")
		if at >= 0 && change.NewTuple.Columns[at].DataType == pglogrepl.TupleDataTypeNull {
			s.drainSoon()
		}
	}
	return err
}

func (s *stream) takeRow(table columns, tuple *pglogrepl.TupleData) error {
	r := &row{}
	for i, value := range tuple.Columns {
		column := table[i]
		if field := r.field(column.Name); field != nil && column.Name != "size" && value.DataType == pglogrepl.TupleDataTypeText {
			if err := s.types.Scan(column.DataType, pgtype.TextFormatCode, value.Data, field); err != nil {
				return fmt.Errorf("the outbox's column %s: %w", column.Name, err)
			}
			s.bytes += len(value.Data)
		}
	}
	if r.failure == "" {
		s.rows = append(s.rows, r)
	}
	return nil
}
