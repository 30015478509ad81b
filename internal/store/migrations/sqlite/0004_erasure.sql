-- A deleted account keeps its row, with an empty name. The id is what keeps names apart.
DROP INDEX accounts_by_name;
CREATE INDEX accounts_by_name ON accounts (name);

-- All of the account's that is stamped below this was deleted.
ALTER TABLE accounts ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;

ALTER TABLE jobs ADD COLUMN stage INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN resume_at INTEGER NOT NULL DEFAULT 0;

CREATE INDEX events_tests ON events (account, id) WHERE test = 1;
