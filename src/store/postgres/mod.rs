//! The log in PostgreSQL, which several daemons share. `migrations/0001/postgres.sql` has its tables.
//!
//! Each call is one statement that commits by itself, so a daemon that is paused holds no lock.

mod address;
mod import;
mod session;

use std::time::Duration;

pub use address::Address;
pub use import::Import;
use session::{PATIENCE, Session};
use tokio_postgres::{Error, Row, types::Type};

use super::{
    Keyring, Result, StoreError,
    format::{Chain, Record, STORE_FORMAT},
    log::LogHead,
};
use crate::model::Seq;

/// A leader that has not written for this long, by the database's clock, may be replaced.
pub const SILENCE: Duration = Duration::from_secs(4);
/// How many events one read takes.
const BATCH: u64 = 32_768;
/// The slowest link that a deadline allows for.
const BYTES_PER_MILLI: usize = 1000;

const SCHEMA: &str = include_str!("../../../migrations/0001/postgres.sql");
const LOOK: &str =
    "SELECT format, seq, chain, term, leader, coalesce(beat < clock_timestamp() - $2 * interval '1s', true),
    tokens_seq, CASE WHEN tokens_seq <> $1 THEN tokens END FROM fairlog_head";
const LEAD: &str = "UPDATE fairlog_head SET term = term + 1, leader = $1, beat = clock_timestamp()
    WHERE term = $2 AND seq = $3 AND ($4 OR coalesce(beat < clock_timestamp() - $5 * interval '1s', true)) RETURNING term";
const APPEND: &str = "WITH fence AS (
        UPDATE fairlog_head SET seq = $4, chain = $5, beat = clock_timestamp(), format = greatest(format, $10),
            tokens = coalesce($6, tokens), tokens_seq = CASE WHEN $6 IS NULL THEN tokens_seq ELSE $4 END
        WHERE term = $1 AND seq = $2 AND chain = $3 RETURNING 1
    ), added AS (INSERT INTO fairlog_entries SELECT new.* FROM fence, unnest($7, $8, $9) AS new)
    SELECT 1 FROM fence";

pub struct Database {
    session: Session,
    /// The last that this daemon has won.
    term: Option<i64>,
    /// As of which the tokens were last given out.
    tokens_seq: i64,
}

/// The head of the log, and who writes it.
pub struct HeadStatus {
    /// The oldest format of a store that may hold the log.
    pub format: u64,
    pub seq: Seq,
    pub chain: Chain,
    pub term: i64,
    /// Its address. `None` if it has been silent for too long, or is this daemon.
    pub leader: Option<String>,
    /// If they have changed since the last look.
    pub keyring: Option<Keyring>,
}

fn chain(row: &Row, column: usize) -> std::result::Result<Chain, Error> {
    Ok(Chain(row.try_get::<_, &[u8]>(column)?.try_into().unwrap_or_default()))
}

impl Database {
    /// It makes no tables, so that a reader needs no right to.
    pub fn open(address: Address) -> Self {
        Self { session: Session::new(address), term: None, tokens_seq: -1 }
    }

    pub fn open_or_create(address: Address) -> Result<Self> {
        let mut database = Self::open(address);
        let is_unsafe = database.session.call(PATIENCE * 2, async |client| {
            client.batch_execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('fairlog'))").await?;
            let find = "SELECT EXISTS (SELECT FROM pg_tables WHERE tablename = 'fairlog_head' AND schemaname = ANY (current_schemas(false))), current_setting('fsync') = 'off'";
            let found = client.query_one(find, &[]).await?;
            client.batch_execute(&format!("{} COMMIT", if found.try_get(0)? { "" } else { SCHEMA })).await?;
            found.try_get(1)
        })?;
        if is_unsafe {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut there can lose what was acknowledged");
        }
        Ok(database)
    }

    fn damaged(&self, cause: impl ToString) -> StoreError {
        StoreError::damaged(self.session.address.to_string().as_ref(), cause)
    }

    pub fn look(&mut self) -> Result<HeadStatus> {
        let (known, own) = (self.tokens_seq, self.term);
        let (look, tokens_seq, tokens): (HeadStatus, _, Option<String>) =
            self.session.call(PATIENCE, async |client| {
                let row = client
                    .query_typed_one(LOOK, &[(&known, Type::INT8), (&SILENCE.as_secs_f64(), Type::FLOAT8)])
                    .await?;
                let (seq, term, is_silent) =
                    (Seq(row.try_get::<_, i64>(1)? as u64), row.try_get(3)?, row.try_get::<_, bool>(5)?);
                let leader = Some(row.try_get(4)?).filter(|_| !is_silent && own != Some(term));
                let format = row.try_get::<_, i64>(0)?.unsigned_abs();
                Ok((
                    HeadStatus { format, seq, chain: chain(&row, 2)?, term, leader, keyring: None },
                    row.try_get(6)?,
                    row.try_get(7)?,
                ))
            })?;
        if look.format > STORE_FORMAT {
            return Err(StoreError::NewerFormat { path: self.session.address.to_string().into(), found: look.format });
        }
        let keyring =
            tokens.map(|text| serde_json::from_str(&text)).transpose().map_err(|error| self.damaged(error))?;
        self.tokens_seq = tokens_seq;
        Ok(HeadStatus { keyring, ..look })
    }

    /// The next records after `head`, up to what a look found. None once that is reached. It fails unless they go on from `head`.
    pub fn records(&mut self, mut head: LogHead, look: &HeadStatus) -> Result<Vec<Record>> {
        let (database, seen, found) = (self.session.address.to_string(), head.seq, look.seq);
        let behind = || StoreError::Behind { database: database.clone(), seen, found };
        if found <= seen {
            return if (found, look.chain) == (seen, head.chain) { Ok(Vec::new()) } else { Err(behind()) };
        }
        let range = [seen.0, found.0.min(seen.0 + BATCH)].map(|seq| seq as i64);
        let patience = PATIENCE + Duration::from_millis((range[1] - range[0]) as u64);
        let rows = self.session.call(patience, async |client| {
            let query = "SELECT chain, bytes FROM fairlog_entries WHERE first > $1 AND first <= $2 ORDER BY first";
            let rows = client.query_typed(query, &[(&range[0], Type::INT8), (&range[1], Type::INT8)]).await?;
            rows.iter()
                .map(|row| Ok((chain(row, 0)?, Record::from_bytes(row.try_get(1)?))))
                .collect::<std::result::Result<Vec<_>, _>>()
        })?;
        let mut records = Vec::new();
        for (chain, record) in rows {
            let Some(record) =
                record.ok().filter(|record| record.first == head.seq.next() && head.chain.link(record) == chain)
            else {
                break;
            };
            head = head.after(std::slice::from_ref(&record));
            records.push(record);
        }
        // A row that is missing or altered further on comes first in the next call.
        match records.is_empty() {
            false => Ok(records),
            true => Err(StoreError::Diverged { database, after: seen }),
        }
    }

    /// Begins a new term, unless anything has changed since the look. Returns whether it did.
    pub fn take_the_lead(&mut self, look: &HeadStatus, own_address: &str) -> Result<bool> {
        let (seq, is_own, silence) = (look.seq.0 as i64, self.term == Some(look.term), SILENCE.as_secs_f64());
        let won = self.session.call(PATIENCE, async |client| {
            let rows = client
                .query_typed(
                    LEAD,
                    &[
                        (&own_address, Type::TEXT),
                        (&look.term, Type::INT8),
                        (&seq, Type::INT8),
                        (&is_own, Type::BOOL),
                        (&silence, Type::FLOAT8),
                    ],
                )
                .await?;
            rows.first().map(|row| row.try_get(0)).transpose()
        })?;
        self.term = won;
        Ok(won.is_some())
    }

    /// Appends directly after `head` and in this daemon's term, or not at all. Without records, it confirms both.
    pub fn append(&mut self, head: LogHead, records: &[Record], keyring: Option<&Keyring>) -> Result<()> {
        let (term, tokens) = (self.term.unwrap_or(-1), keyring.map(|keyring| serde_json::json!(keyring).to_string()));
        let (mut chain, mut chains) = (head.chain, Vec::new());
        for record in records {
            chain = chain.link(record);
            chains.push(chain.0.to_vec());
        }
        let [before, after] = [head.seq, records.last().map_or(head.seq, |record| record.last)].map(|seq| seq.0 as i64);
        let (firsts, bytes): (Vec<i64>, Vec<&[u8]>) =
            records.iter().map(|record| (record.first.0 as i64, &*record.bytes)).unzip();
        let patience =
            PATIENCE + Duration::from_millis((bytes.iter().map(|it| it.len()).sum::<usize>() / BYTES_PER_MILLI) as u64);
        // Raising the format with the append makes older daemons stop before they meet an entry that they cannot read.
        let format = records.iter().map(Record::store_format).max().unwrap_or(0) as i64;
        let passed = self.session.call(patience, async |client| {
            client
                .query_typed(
                    APPEND,
                    &[
                        (&term, Type::INT8),
                        (&before, Type::INT8),
                        (&&head.chain.0[..], Type::BYTEA),
                        (&after, Type::INT8),
                        (&&chain.0[..], Type::BYTEA),
                        (&tokens, Type::TEXT),
                        (&firsts, Type::INT8_ARRAY),
                        (&chains, Type::BYTEA_ARRAY),
                        (&bytes, Type::BYTEA_ARRAY),
                        (&format, Type::INT8),
                    ],
                )
                .await
        })?;
        if passed.is_empty() { Err(StoreError::Fenced) } else { Ok(()) }
    }

    /// Lets another lead at once. If this fails, one does after the usual silence.
    pub fn step_down(&mut self) {
        let (term, query) = (self.term.take(), "UPDATE fairlog_head SET beat = NULL WHERE term = $1");
        let _ = self
            .session
            .call(Duration::from_secs(1), async |client| client.query_typed(query, &[(&term, Type::INT8)]).await);
    }

    /// The format and the head as they are now, and every record up to it.
    pub fn whole_log(&mut self) -> Result<(u64, LogHead, impl Iterator<Item = Result<Record>>)> {
        let (look, mut read) = (self.look()?, Some(LogHead::default()));
        let head = LogHead { seq: look.seq, chain: look.chain, ..LogHead::default() };
        let format = look.format;
        let batches = std::iter::from_fn(move || {
            let from = read.take().filter(|read| read.seq < look.seq)?;
            Some(self.records(from, &look).inspect(|records| read = Some(from.after(records))))
        });
        Ok((
            format,
            head,
            batches.flat_map(|batch| {
                batch.map_or_else(|error| vec![Err(error)], |records| records.into_iter().map(Ok).collect())
            }),
        ))
    }
}
