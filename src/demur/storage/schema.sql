-- Format 3. `event` orders rows, decisions, actions, labels and settings in one sequence. An unkeyed
-- state has the key ''. Times are seconds since 1970, in UTC. In a file, the names of indexes may
-- have a suffix: see rebuilding.py.

CREATE TABLE inputs (           -- Each row as it came.
    event INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,    -- Its position among the rows of its key, from 1.
    id TEXT,
    batch INTEGER NOT NULL,
    cells TEXT,                 -- A JSON object. NULL past the retention limit.
    time REAL,
    weight REAL,                -- NULL stands for 1.
    label TEXT,                 -- A label that came as part of the row, as in a backtest.
    delivery INTEGER NOT NULL,  -- Of that label. 0: none, 1: scheduled, 2: by review, 3: withheld,
                                -- 4: left blank in a backtest.
    delay REAL,                 -- The model learns it this many rows later,
    label_time REAL,            -- or at this time if that is sooner.
    fingerprint INTEGER,        -- A digest of the cells, once they are gone.
    action TEXT,                -- One that came with the row. See `actions`.
    checksum INTEGER NOT NULL   -- Of the row together with its decision.
);
CREATE UNIQUE INDEX inputs_by_id ON inputs (id, key) WHERE id IS NOT NULL;

CREATE TABLE decision_history ( -- The decision that each row has now.
    event INTEGER PRIMARY KEY,  -- The row's own.
    guess TEXT,
    risk REAL,
    reason TEXT,                -- NULL for an answer.
    audit INTEGER NOT NULL,
    audit_probability REAL,     -- With which it was picked for audit. NULL if it could not be.
    priority REAL,
    probabilities BLOB,         -- A JSON object of the likeliest labels.
    evidence BLOB               -- What the learner needs to explain it.
);

CREATE TABLE replaced_decisions ( -- The abstentions of rows that were decided again.
    event INTEGER PRIMARY KEY,  -- At which it was replaced.
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,    -- Until then. The row then became the next of its key.
    guess TEXT,
    risk REAL,
    reason TEXT,
    priority REAL,
    checksum INTEGER NOT NULL
);
CREATE INDEX replaced_decisions_by_row ON replaced_decisions (row);

CREATE TABLE actions (          -- What was really done with a row, said later. The latest applies.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    action TEXT NOT NULL,       -- The label that was acted on, or '' for a review.
    checksum INTEGER NOT NULL
);
CREATE INDEX actions_by_row ON actions (row);

CREATE TABLE labels (           -- Labels given after their row. A row's latest one applies.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    batch INTEGER NOT NULL,
    label TEXT NOT NULL,
    source TEXT NOT NULL,       -- outcome, reviewer, model or assumed.
    given_at REAL NOT NULL,     -- By the wall clock.
    replaced TEXT,
    relearned INTEGER NOT NULL, -- Whether the model learns it in place of the label it replaced.
    reviewed INTEGER NOT NULL,  -- Whether the model learns it at once, before the row matures.
    time REAL,                  -- When it became known, by the state's clock.
    reviewer TEXT,
    note TEXT,
    outranks INTEGER NOT NULL,  -- Whether it replaced or confirmed a less trusted label by itself.
    checksum INTEGER NOT NULL
);
CREATE INDEX labels_by_row ON labels (row);
CREATE INDEX corrections ON labels (event) WHERE replaced IS NOT NULL;
CREATE INDEX labels_by_reviewer ON labels (event) WHERE reviewer IS NOT NULL;

CREATE TABLE held_labels (      -- Labels for ids that no row has yet.
    event INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    key TEXT,
    batch INTEGER NOT NULL,
    label TEXT NOT NULL,        -- As JSON, since it may be the first to give the label its type.
    source TEXT NOT NULL,
    given_at REAL NOT NULL,
    time REAL,
    reviewer TEXT,
    note TEXT,
    checksum INTEGER NOT NULL
);
CREATE INDEX held_labels_by_id ON held_labels (id);

CREATE TABLE retractions (      -- Labels that were undone, and so are no longer in `labels`.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    label_event INTEGER NOT NULL,
    label TEXT NOT NULL,
    reviewer TEXT,
    given_at REAL NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX retractions_by_row ON retractions (row);

CREATE TABLE reviews (          -- What was said of a row without becoming its label.
    row INTEGER NOT NULL,
    kind TEXT NOT NULL,         -- skipped, note, or second-wanted, -disputed or -settled.
    reviewer TEXT NOT NULL,
    key TEXT NOT NULL,
    at REAL NOT NULL,
    label TEXT,
    note TEXT,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (row, kind, reviewer)
);
CREATE INDEX reviews_by_kind ON reviews (kind, reviewer);

CREATE TABLE verdicts (         -- What became of rows held for review, and of reviewers' labels.
    event INTEGER PRIMARY KEY,
    row INTEGER NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,         -- label, answer, undo, action or timeout.
    given_at REAL NOT NULL,
    label TEXT,                 -- The row's label, its source and the row's action, from then on.
    source TEXT,
    action TEXT,
    replaced TEXT,
    reviewer TEXT,
    note TEXT,
    checksum INTEGER NOT NULL
);
CREATE INDEX verdicts_by_row ON verdicts (row);

CREATE TABLE settings (
    event INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL,
    changes TEXT NOT NULL,      -- A JSON object. The first line has every option.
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

CREATE TABLE input_digests (    -- By which a file without ids is recognised when it is run again.
    batch INTEGER PRIMARY KEY,
    trail TEXT NOT NULL,
    digests BLOB,
    checksum INTEGER NOT NULL
);

CREATE TABLE mailbox (          -- Changes that commands have handed to a running server.
    number INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    request BLOB,               -- NULL once the server has taken it.
    reply BLOB
);

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL, checksum INTEGER NOT NULL);

CREATE VIEW rows AS             -- Each row with its decision.
SELECT inputs.event AS event, key, number, id, batch, cells, guess, risk, reason, audit, priority,
    time, weight, label, delivery, delay, label_time, probabilities, evidence, fingerprint,
    inputs.checksum AS checksum, audit_probability, action
FROM inputs LEFT JOIN decision_history ON decision_history.event = inputs.event;

CREATE VIEW decisions AS        -- Each row with its latest decision and its current label.
SELECT id, key, batch, time, cells, CASE WHEN reason IS NULL THEN guess END AS answer, guess, risk,
    reason, audit, priority, weight,
    coalesce(
        (SELECT label FROM labels WHERE row = inputs.event ORDER BY event DESC LIMIT 1), label
    ) AS label,
    coalesce(
        (SELECT action FROM actions WHERE row = inputs.event ORDER BY event DESC LIMIT 1), action
    ) AS action
FROM inputs JOIN decision_history ON decision_history.event = inputs.event;

-- The rest is derived from the tables above. Lines from after the latest checkpoint belong to one
-- that is still being written, or was never finished, and do not count.

CREATE TABLE checkpoints (      -- Events at which every key's model can be restored.
    event INTEGER PRIMARY KEY,
    rows INTEGER NOT NULL,
    checksum INTEGER NOT NULL
);

CREATE TABLE snapshots (        -- A key's model, valid until its next snapshot.
    key TEXT NOT NULL,
    event INTEGER NOT NULL,
    part TEXT NOT NULL,         -- NAME@VERSION, or 'manifest'.
    data BLOB NOT NULL,
    piece INTEGER NOT NULL,     -- A part's data may be cut into pieces, numbered from 0.
    checksum INTEGER NOT NULL,
    PRIMARY KEY (key, event, part, piece)
);
CREATE INDEX snapshots_by_event ON snapshots (event);

CREATE TABLE summaries (        -- Of each key's model at the latest checkpoint, as JSON.
    key TEXT PRIMARY KEY,
    summary TEXT NOT NULL,
    checksum INTEGER NOT NULL
);

CREATE TABLE pending (          -- Encoded rows that may still be learned from.
    line INTEGER PRIMARY KEY,   -- In the order of insertion.
    key TEXT NOT NULL,
    number INTEGER NOT NULL,
    opened INTEGER NOT NULL,    -- The line is valid at the checkpoints from this one,
    closed INTEGER,             -- and before this one.
    awaited INTEGER NOT NULL,
    due_row REAL,
    due_time REAL,
    layout INTEGER NOT NULL,
    data BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX pending_by_number ON pending (key, number) WHERE closed IS NULL;
CREATE INDEX pending_by_row ON pending (key, due_row) WHERE closed IS NULL AND due_row IS NOT NULL;
CREATE INDEX pending_by_time ON pending (key, due_time)
    WHERE closed IS NULL AND due_time IS NOT NULL;
CREATE INDEX pending_closed ON pending (closed) WHERE closed IS NOT NULL;
