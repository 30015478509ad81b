package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// slotName names both the slot and the publication. Slots are the whole server's, and their names are short and plain.
	slotName = `(SELECT 'doorbell_outbox_' || left(regexp_replace(lower(current_database()), '[^a-z0-9]', '_', 'g'), 38) || '_' ||
		left(md5(current_database() || '.' || relnamespace::regnamespace), 8) FROM pg_class WHERE oid = 'doorbell_outbox'::regclass)`
	// isCovered asks whether the publication called name has the table.
	isCovered    = `EXISTS (SELECT 1 FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = name AND prrelid = 'doorbell_outbox'::regclass)`
	measureEvery = 5 * time.Second
)

// checkLogical says all that the server lacks for logical replication, so that one restart mends it.
func checkLogical(ctx context.Context, conn *pgx.Conn) error {
	var level, role string
	var slots, senders int
	var mayReplicate bool
	err := conn.QueryRow(ctx, `SELECT current_setting('wal_level'), current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int, quote_ident(rolname),
		rolsuper OR rolreplication OR EXISTS (SELECT 1 FROM pg_roles g WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'member'))
		FROM pg_roles WHERE rolname = current_user`).Scan(&level, &slots, &senders, &role, &mayReplicate)
	if err != nil {
		return nil // replicating will meet it again, and say so
	}
	var lacks []error
	if level != "logical" {
		lacks = append(lacks, fmt.Errorf("wal_level is %s: run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL", level))
	}
	if slots == 0 || senders == 0 {
		lacks = append(lacks, errors.New("max_replication_slots and max_wal_senders must be above zero"))
	}
	if !mayReplicate {
		lacks = append(lacks, fmt.Errorf("the role may not replicate: run ALTER ROLE %s REPLICATION", role))
	}
	if lacks == nil {
		return nil
	}
	return fmt.Errorf("--outbox-mode cdc needs logical replication, which polling does not:\n%w", errors.Join(lacks...))
}

// prepareSlot makes the publication and then the slot, which cannot decode what is older than its publication.
func (o *Outbox) prepareSlot(ctx context.Context) (name string, _ error) {
	var table string // with its schema, since its owner may have another search_path
	var published, covered, reserved, lost bool
	err := o.pool.QueryRow(ctx, `SELECT name, (SELECT relnamespace::regnamespace || '.doorbell_outbox' FROM pg_class WHERE oid = 'doorbell_outbox'::regclass),
		EXISTS (SELECT 1 FROM pg_publication WHERE pubname = name), `+isCovered+`,
		EXISTS (SELECT 1 FROM pg_replication_slots WHERE slot_name = name),
		EXISTS (SELECT 1 FROM pg_replication_slots WHERE slot_name = name AND wal_status = 'lost')
		FROM `+slotName+` slot (name)`).Scan(&name, &table, &published, &covered, &reserved, &lost)
	if err != nil {
		return "", err
	}
	// Rows stay in the table until they are published, so a new slot loses none.
	if reserved && (lost || !published) {
		if _, err := o.pool.Exec(ctx, "SELECT pg_drop_replication_slot($1)", name); err != nil {
			return "", err
		}
		reserved = false
	}
	statement := "CREATE PUBLICATION " + name + " FOR TABLE " + table + " WITH (publish = 'insert, update')"
	if published {
		statement = "ALTER PUBLICATION " + name + " ADD TABLE " + table
	}
	if !covered {
		if _, err := o.pool.Exec(ctx, statement); err != nil {
			return "", fmt.Errorf("%w: have the table's owner run %s", err, statement)
		}
	}
	if !reserved {
		// This waits for the transactions that are open, however long they take.
		_, err = o.pool.Exec(ctx, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
	}
	if sqlState(err) == "42710" { // another node has made it
		err = nil
	}
	return name, err
}

// checkCovered notices a table that has been made anew, of which the log would bring nothing.
func (o *Outbox) checkCovered(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var covered bool
	if err := o.pool.QueryRow(ctx, "SELECT "+isCovered+" FROM (SELECT $1::text) slot (name)", name).Scan(&covered); err != nil || covered {
		return err
	}
	return errors.New("the outbox is no longer in its publication")
}

// measureSlot reads how much log the slot keeps, which every node can tell.
func (o *Outbox) measureSlot(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, measureEvery)
	defer cancel()
	var behind int64
	if o.pool.QueryRow(ctx, "SELECT (pg_current_wal_lsn() - confirmed_flush_lsn)::bigint FROM pg_replication_slots WHERE slot_name = $1", name).Scan(&behind) == nil {
		o.setBehind(behind)
	}
}

// dropIdleSlot keeps a change from cdc to polling from filling the producer's disk with log.
func (o *Outbox) dropIdleSlot(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dropped, err := o.pool.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active AND slot_name = "+slotName)
	if sqlState(err) == "42501" {
		slog.Warn("the outbox has a replication slot that nothing reads, and that keeps the database's log: drop it", "error", err)
	} else if dropped.RowsAffected() > 0 {
		slog.Info("dropped the outbox's replication slot, which polling does not need")
	}
}
