-- History is partitioned by its event's stamp. A slice is one partition of each of
-- events, deliveries and attempts, named after its low stamp.
CREATE TABLE slices (
    low      BIGINT PRIMARY KEY,
    high     BIGINT NOT NULL, -- the first stamp past it
    archived BIGINT NOT NULL DEFAULT 0 -- the archive has its events up to this stamp, but for the spared
);

-- Events that outlive their slice: they were waited on, or changed, when it was about to be dropped.
CREATE TABLE spared (
    event   BIGINT NOT NULL,
    account BIGINT NOT NULL,
    PRIMARY KEY (event, account)
);

-- Only a slice that is about to be dropped has this trigger.
CREATE FUNCTION spare() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO spared VALUES ((to_jsonb(NEW) ->> TG_ARGV[0])::bigint, NEW.account) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

-- The tables so far become the first slice, with their indexes.
ALTER TABLE events RENAME TO events_0;
ALTER TABLE deliveries RENAME TO deliveries_0;
ALTER TABLE attempts RENAME TO attempts_0;
DO $$
DECLARE name TEXT;
BEGIN
    FOR name IN SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid IN ('events_0'::regclass, 'deliveries_0'::regclass, 'attempts_0'::regclass)
    LOOP
        EXECUTE format('ALTER INDEX %I RENAME TO %I', name, name || '_0');
    END LOOP;
END $$;

CREATE TABLE events (LIKE events_0 INCLUDING ALL) PARTITION BY RANGE (id);
CREATE TABLE deliveries (LIKE deliveries_0 INCLUDING ALL) PARTITION BY RANGE (event);
-- A unique index of the whole would have to hold the event too, so each partition has its own.
CREATE TABLE attempts (LIKE attempts_0 INCLUDING ALL EXCLUDING INDEXES) PARTITION BY RANGE (event);

-- These take the stamps that have no slice, and are the pattern for new ones.
CREATE TABLE events_rest (LIKE events_0 INCLUDING ALL) WITH (toast_tuple_target = 8160);
CREATE TABLE deliveries_rest (LIKE deliveries_0 INCLUDING ALL);
CREATE TABLE attempts_rest (LIKE attempts_0 INCLUDING ALL);

DO $$
DECLARE
    -- Room for the first events, until the next slices are made.
    high BIGINT := greatest((extract(epoch FROM clock_timestamp() + '10s') * 1000)::bigint << 16,
        (SELECT max(id) + 1 FROM events_0), (SELECT max(event) + 1 FROM deliveries_0), (SELECT max(event) + 1 FROM attempts_0));
    name TEXT;
BEGIN
    INSERT INTO slices (low, high) VALUES (0, high);
    FOREACH name IN ARRAY ARRAY['events', 'deliveries', 'attempts'] LOOP
        EXECUTE format('ALTER TABLE %1$s ATTACH PARTITION %1$s_0 FOR VALUES FROM (MINVALUE) TO (%2$s)', name, high);
        EXECUTE format('ALTER TABLE %1$s ATTACH PARTITION %1$s_rest DEFAULT', name);
    END LOOP;
END $$;
