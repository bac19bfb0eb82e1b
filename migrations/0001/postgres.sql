-- Format 1 in PostgreSQL. A daemon or an import runs this if the tables are not there.

-- One row. Every append updates it, which is what orders appends and fences a former leader.
CREATE TABLE fairlog_head (
    one boolean PRIMARY KEY DEFAULT true CHECK (one),
    format bigint NOT NULL,
    -- The last event, and the chain after it.
    seq bigint NOT NULL,
    chain bytea NOT NULL,
    -- It goes up with each change of leader.
    term bigint NOT NULL,
    leader text NOT NULL,
    -- When the leader last wrote this row. NULL once it has stepped down.
    beat timestamptz,
    -- The named tokens' hashes, as JSON, and the event as of which they are so.
    tokens text NOT NULL,
    tokens_seq bigint NOT NULL
) WITH (fillfactor = 10);

-- An entry's bytes as they were first written, and the chain after it.
CREATE TABLE fairlog_entries (
    first bigint PRIMARY KEY,
    chain bytea NOT NULL,
    bytes bytea NOT NULL
);

INSERT INTO fairlog_head VALUES (true, 1, 0, decode(repeat('00', 32), 'hex'), 0, '', NULL, '[]', 0);
