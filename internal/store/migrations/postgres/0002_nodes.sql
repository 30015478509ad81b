-- A node's row is its lease. Deleting it frees its shards in the same stroke.
CREATE TABLE nodes (
    id          BIGINT PRIMARY KEY,
    name        TEXT NOT NULL,
    version     TEXT NOT NULL,
    roles       TEXT NOT NULL,
    state       TEXT NOT NULL,
    alive_until BIGINT NOT NULL, -- by the database's clock
    open        BIGINT NOT NULL, -- requests
    report      BYTEA NOT NULL -- what only its lanes know
);

CREATE TABLE shards (
    shard BIGINT PRIMARY KEY,
    node  BIGINT REFERENCES nodes ON DELETE SET NULL,
    fence BIGINT NOT NULL DEFAULT 0 -- rises with each new owner
);
INSERT INTO shards (shard) SELECT generate_series(0, 255);

-- What each node's latest commits mean for the others, numbered in commit order.
CREATE TABLE news (
    node   BIGINT NOT NULL,
    number BIGINT NOT NULL,
    body   BYTEA NOT NULL,
    PRIMARY KEY (node, number)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = off);
ALTER TABLE news ALTER body SET STORAGE EXTERNAL;
