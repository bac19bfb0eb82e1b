//! The statements on the shared log.

/// Creates the tables.
pub const SCHEMA: &str = include_str!("../../../migrations/0001/postgres.sql");

/// Says whether the tables exist, and whether the server runs without fsync.
pub const INSPECT_SERVER: &str = "SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'fairlog_head' AND schemaname = ANY (current_schemas(false))), current_setting('fsync') = 'off'";

/// Reads the head. The tokens come only if they have changed since the event `$1`. A leader is silent after `$2` seconds.
pub const READ_HEAD: &str = "SELECT format, seq, chain, term, leader,
    coalesce(beat < clock_timestamp() - $2 * interval '1s', true) AS is_silent,
    tokens_seq, CASE WHEN tokens_seq <> $1 THEN tokens END AS changed_tokens FROM fairlog_head";

/// Reads the entries that begin after the event `$1`, and no later than `$2`.
pub const READ_ENTRIES: &str =
    "SELECT chain, bytes FROM fairlog_entries WHERE first > $1 AND first <= $2 ORDER BY first";

/// Makes `$1` the leader of a new term, if the term is still `$2` and the head still `$3`, and if either the present
/// term is the caller's own (`$4`) or its leader has been silent for `$5` seconds.
pub const TAKE_THE_LEAD: &str = "UPDATE fairlog_head SET term = term + 1, leader = $1, beat = clock_timestamp()
    WHERE term = $2 AND seq = $3 AND ($4 OR coalesce(beat < clock_timestamp() - $5 * interval '1s', true)) RETURNING term";

/// Moves the head to (`$4`, `$5`) and inserts the entries (`$7` to `$9`), with any new tokens (`$6`) and format (`$10`).
///
/// It is fenced: unless the term is still `$1` and the head still (`$2`, `$3`), it changes nothing and returns no row.
pub const APPEND: &str = "WITH fence AS (
        UPDATE fairlog_head SET seq = $4, chain = $5, beat = clock_timestamp(), format = greatest(format, $10),
            tokens = coalesce($6, tokens), tokens_seq = CASE WHEN $6 IS NULL THEN tokens_seq ELSE $4 END
        WHERE term = $1 AND seq = $2 AND chain = $3 RETURNING 1
    ), added AS (INSERT INTO fairlog_entries SELECT new.* FROM fence, unnest($7, $8, $9) AS new)
    SELECT 1 FROM fence";

/// Marks the leader of the term `$1` as silent.
pub const STEP_DOWN: &str = "UPDATE fairlog_head SET beat = NULL WHERE term = $1";

/// Notes that the leader of the term `$1` is alive, unless it has stepped down.
pub const KEEP_THE_LEAD: &str = "UPDATE fairlog_head SET beat = clock_timestamp() WHERE term = $1 AND beat IS NOT NULL";

/// Creates the table of the console's sessions if it is missing. The lock keeps two daemons from both doing so.
pub const CREATE_SESSIONS: &str = "SELECT pg_advisory_xact_lock(hashtext('fairlog'));
    CREATE TABLE IF NOT EXISTS fairlog_sessions (key bytea PRIMARY KEY, expires bigint NOT NULL)";

/// Adds the session `$1`, which expires at `$2`, and deletes all others but the `$3` that expire last.
pub const INSERT_SESSION: &str = "WITH trimmed AS (DELETE FROM fairlog_sessions
    WHERE key IN (SELECT key FROM fairlog_sessions ORDER BY expires DESC OFFSET $3))
    INSERT INTO fairlog_sessions VALUES ($1, $2)";

/// Reads when the session `$1` expires.
pub const READ_SESSION: &str = "SELECT expires FROM fairlog_sessions WHERE key = $1";

/// Ends the session `$1`.
pub const DELETE_SESSION: &str = "DELETE FROM fairlog_sessions WHERE key = $1";
