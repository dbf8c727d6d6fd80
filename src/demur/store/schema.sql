-- Format 2. `event` orders rows, labels and settings on one line of time. An unkeyed state has the
-- key ''. Times are seconds since 1970, in UTC. `checksum` covers the columns before it.

CREATE TABLE rows (
    event INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,  -- Its place among the rows of its key.
    id TEXT,
    batch INTEGER NOT NULL,
    cells TEXT,               -- A JSON object. NULL past the retention limit.
    guess TEXT,
    risk REAL,
    reason TEXT,              -- NULL for an answer.
    audit INTEGER NOT NULL,
    priority REAL,
    time REAL,
    weight REAL,
    label TEXT,               -- The one that came with the row.
    delivery INTEGER NOT NULL,  -- Of that label. 0: none, 1: scheduled, 2: by review, 3: withheld.
    delay REAL,               -- In rows.
    label_time REAL,
    probabilities BLOB,
    evidence BLOB,
    fingerprint INTEGER,      -- Of the cells, once they are gone.
    checksum INTEGER NOT NULL
);
CREATE UNIQUE INDEX rows_by_id ON rows (id, key) WHERE id IS NOT NULL;

CREATE TABLE labels (         -- Those given after their row. A row's latest one stands.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,     -- Its event.
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    label TEXT NOT NULL,
    replaced TEXT,
    relearned INTEGER NOT NULL,  -- Whether it is learned where the label it replaced was.
    reviewed INTEGER NOT NULL,
    time REAL,                -- When it became known, by the state's clock.
    given_at REAL NOT NULL,
    reviewer TEXT,
    note TEXT,
    checksum INTEGER NOT NULL
);
CREATE INDEX labels_by_row ON labels (row);
CREATE INDEX corrections ON labels (event) WHERE replaced IS NOT NULL;
CREATE INDEX verdicts ON labels (event) WHERE reviewer IS NOT NULL;

CREATE TABLE retractions (    -- Reviewers' labels that were undone, and so are not in `labels`.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    label_event INTEGER NOT NULL,
    label TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    given_at REAL NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX retractions_by_row ON retractions (row);

CREATE TABLE settings (
    event INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL,
    changes TEXT NOT NULL,    -- A JSON object. The first line has every option.
    checksum INTEGER NOT NULL
);

CREATE TABLE batches (
    batch INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    source TEXT,
    at REAL NOT NULL,
    first_event INTEGER NOT NULL,
    count INTEGER NOT NULL,
    undone INTEGER NOT NULL,
    checksum INTEGER NOT NULL
);

CREATE TABLE inputs (         -- Digests by which a file without ids is known again.
    batch INTEGER PRIMARY KEY,
    trail TEXT NOT NULL,
    digests BLOB,
    checksum INTEGER NOT NULL
);

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER NOT NULL);

CREATE VIEW decisions AS
SELECT id, key, batch, time, cells, iif(reason IS NULL, guess, NULL) AS answer, guess, risk, reason,
    audit, priority, weight,
    coalesce((SELECT label FROM labels WHERE row = rows.event ORDER BY event DESC), label) AS label
FROM rows;

-- The rest is derived from the record. Lines from after the latest checkpoint are of one that is
-- still being written, or never was finished, and do not count.

CREATE TABLE checkpoints (    -- Events at which every key's model can be restored.
    event INTEGER PRIMARY KEY,
    rows INTEGER NOT NULL,
    checksum INTEGER NOT NULL
);

CREATE TABLE snapshots (      -- A key's model, valid until its next snapshot.
    key TEXT NOT NULL,
    event INTEGER NOT NULL,
    part TEXT NOT NULL,       -- NAME@VERSION, or 'manifest'.
    data BLOB NOT NULL,
    piece INTEGER NOT NULL,   -- A part's data may be cut into pieces, numbered from 0.
    checksum INTEGER NOT NULL,
    PRIMARY KEY (key, event, part, piece)
);
CREATE INDEX snapshots_by_event ON snapshots (event);

CREATE TABLE summaries (      -- Of each key's model at the latest checkpoint, as JSON.
    key TEXT PRIMARY KEY,
    summary TEXT NOT NULL,
    checksum INTEGER NOT NULL
);

CREATE TABLE pending (        -- Encoded rows that may still be learned from.
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    opened INTEGER NOT NULL,  -- It holds at the checkpoints from this one,
    awaited INTEGER NOT NULL,
    due_row REAL,
    due_time REAL,
    layout INTEGER NOT NULL,
    data BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    closed INTEGER            -- and before this one.
);
CREATE INDEX pending_by_number ON pending (key, number) WHERE closed IS NULL;
CREATE INDEX pending_by_row ON pending (key, due_row) WHERE closed IS NULL AND due_row IS NOT NULL;
CREATE INDEX pending_by_time ON pending (key, due_time)
    WHERE closed IS NULL AND due_time IS NOT NULL;
CREATE INDEX pending_closed ON pending (closed) WHERE closed IS NOT NULL;
