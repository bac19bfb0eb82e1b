//! The log in PostgreSQL, which several daemons share. `migrations/0001/postgres.sql` has its tables.
//!
//! One row holds the log's head, its leader, and a *term* that goes up with each new leader. An append succeeds only in the
//! present term and directly after the present head, so a daemon that has lost the lead cannot write. Each call is one
//! statement that commits by itself, so a daemon that is paused holds no lock.

mod address;
mod client_certificate;
mod connection;
mod import;
mod options;
mod password_file;
mod server_certificate;
mod sessions;
mod sql;
mod tls;

use std::{path::Path, time::Duration};

pub use address::DatabaseAddress;
use connection::{BlockingConnection, CALL_TIMEOUT};
pub use import::DatabaseImport;
pub use sessions::SessionTable;
use tokio_postgres::{
    Error, Row,
    types::{ToSql, Type},
};

use super::{
    Keyring, Result, StoreError,
    format::{Chain, EntryRecord, STORE_FORMAT},
    log::LogHead,
};
use crate::model::Seq;

/// A leader that has not written for this long, by the database's clock, may be replaced.
pub const LEADER_TIMEOUT: Duration = Duration::from_secs(4);
/// How many events one read takes.
const READ_BATCH_EVENTS: u64 = 32_768;
/// The speed of the slowest link that an append's deadline allows for.
const SLOWEST_BYTES_PER_MILLI: usize = 1000;
const STEP_DOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// The values for a statement's `$1`, `$2` and so on.
type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// One daemon's access to a shared log.
pub struct Database {
    connection: BlockingConnection,
    /// The last term that this daemon has won.
    term: Option<i64>,
    /// The event as of which [`Self::head_status`] last returned the tokens, or -1 if it never has.
    tokens_seq: i64,
}

/// The head of a shared log, and who writes it.
pub struct HeadStatus {
    /// The oldest format of a store that may hold the log.
    pub format: u64,
    /// The number of the last event.
    pub seq: Seq,
    /// The hash chain after the last entry.
    pub chain: Chain,
    /// The present term.
    pub term: i64,
    /// The leader's address. `None` if the leader has been silent for too long, or is this daemon.
    pub leader: Option<String>,
    /// The named tokens, if they have changed since the last [`Database::head_status`].
    pub keyring: Option<Keyring>,
}

/// The result of [`sql::READ_HEAD`].
struct HeadRow {
    format: u64,
    seq: Seq,
    chain: Chain,
    term: i64,
    leader: String,
    is_silent: bool,
    tokens_seq: i64,
    changed_tokens: Option<String>,
}

impl HeadRow {
    fn read(row: &Row) -> std::result::Result<Self, Error> {
        Ok(Self {
            format: row.try_get::<_, i64>("format")?.unsigned_abs(),
            seq: Seq(row.try_get::<_, i64>("seq")? as u64),
            chain: chain_of(row)?,
            term: row.try_get("term")?,
            leader: row.try_get("leader")?,
            is_silent: row.try_get("is_silent")?,
            tokens_seq: row.try_get("tokens_seq")?,
            changed_tokens: row.try_get("changed_tokens")?,
        })
    }
}

/// A row's `chain` column. A value of the wrong length reads as zeros, which no entry hashes to.
fn chain_of(row: &Row) -> std::result::Result<Chain, Error> {
    Ok(Chain(row.try_get::<_, &[u8]>("chain")?.try_into().unwrap_or_default()))
}

impl Database {
    /// Prepares access to an existing log. No tables are created, so a reader needs no right to create any.
    pub fn open(address: DatabaseAddress) -> Self {
        Self { connection: BlockingConnection::new(address), term: None, tokens_seq: -1 }
    }

    /// Connects, and creates the tables if the database lacks them.
    pub fn open_or_create(address: DatabaseAddress) -> Result<Self> {
        let mut database = Self::open(address);
        let fsync_is_off = database.connection.call(CALL_TIMEOUT * 2, async |client| {
            // The lock keeps two daemons that start together from both creating the tables.
            client.batch_execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('fairlog'))").await?;
            let server = client.query_one(sql::INSPECT_SERVER, &[]).await?;
            let has_tables: bool = server.try_get(0)?;
            let create_tables = if has_tables { "" } else { sql::SCHEMA };
            client.batch_execute(&format!("{create_tables} COMMIT")).await?;
            server.try_get(1)
        })?;
        if fsync_is_off {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut there can lose what was acknowledged");
        }
        Ok(database)
    }

    /// Reads the log's head and leader, and refuses a log of a newer format.
    pub fn head_status(&mut self) -> Result<HeadStatus> {
        let parameters: Parameters<'_> =
            &[(&self.tokens_seq, Type::INT8), (&LEADER_TIMEOUT.as_secs_f64(), Type::FLOAT8)];
        let row = self.connection.call(CALL_TIMEOUT, async |client| {
            HeadRow::read(&client.query_typed_one(sql::READ_HEAD, parameters).await?)
        })?;
        if row.format > STORE_FORMAT {
            return Err(StoreError::NewerFormat { path: self.connection.description().into(), found: row.format });
        }
        let keyring = row.changed_tokens.as_deref().map(serde_json::from_str).transpose();
        let keyring = keyring.map_err(|error| StoreError::damaged(Path::new(&self.connection.description()), error))?;
        self.tokens_seq = row.tokens_seq;
        let another_leads = !row.is_silent && self.term != Some(row.term);
        let leader = another_leads.then_some(row.leader);
        Ok(HeadStatus { format: row.format, seq: row.seq, chain: row.chain, term: row.term, leader, keyring })
    }

    /// The next batch of records after `head`, which is empty once `status` is reached.
    ///
    /// It fails unless the database's log continues `head`.
    pub fn records(&mut self, mut head: LogHead, status: &HeadStatus) -> Result<Vec<EntryRecord>> {
        let seen = head.seq;
        if status.seq == seen && status.chain == head.chain {
            return Ok(Vec::new());
        }
        if status.seq <= seen {
            return Err(StoreError::Behind { database: self.connection.description(), seen, found: status.seq });
        }

        let after = seen.0 as i64;
        let up_to = status.seq.0.min(seen.0 + READ_BATCH_EVENTS) as i64;
        let time_limit = CALL_TIMEOUT + Duration::from_millis((up_to - after) as u64);
        let records = self.connection.call(time_limit, async |client| {
            let mut records = Vec::new();
            for row in client.query_typed(sql::READ_ENTRIES, &[(&after, Type::INT8), (&up_to, Type::INT8)]).await? {
                // A row that is missing or altered ends the batch. It then comes first in the next call, which fails.
                let Ok(record) = EntryRecord::from_bytes(row.try_get("bytes")?) else { break };
                let next_head = head.after(std::slice::from_ref(&record));
                if record.first != head.seq.next() || next_head.chain != chain_of(&row)? {
                    break;
                }
                head = next_head;
                records.push(record);
            }
            Ok(records)
        })?;
        if records.is_empty() {
            return Err(StoreError::Diverged { database: self.connection.description(), after: seen });
        }
        Ok(records)
    }

    /// Begins a new term with this daemon as leader, unless anything has changed since `status`. Returns whether it did.
    pub fn take_the_lead(&mut self, status: &HeadStatus, own_address: &str) -> Result<bool> {
        let is_own_term = self.term == Some(status.term);
        let parameters: Parameters<'_> = &[
            (&own_address, Type::TEXT),
            (&status.term, Type::INT8),
            (&(status.seq.0 as i64), Type::INT8),
            (&is_own_term, Type::BOOL),
            (&LEADER_TIMEOUT.as_secs_f64(), Type::FLOAT8),
        ];
        self.term = self.connection.call(CALL_TIMEOUT, async |client| {
            let rows = client.query_typed(sql::TAKE_THE_LEAD, parameters).await?;
            rows.first().map(|row| row.try_get("term")).transpose()
        })?;
        Ok(self.term.is_some())
    }

    /// Durably appends records, and any new tokens, directly after `head` and in this daemon's term, or not at all.
    ///
    /// Without records it is a heartbeat, which confirms the head and the term.
    pub fn append(&mut self, head: LogHead, records: &[EntryRecord], keyring: Option<&Keyring>) -> Result<()> {
        let mut new_head = head;
        let mut chains = Vec::new();
        for record in records {
            new_head = new_head.after(std::slice::from_ref(record));
            chains.push(new_head.chain.0.to_vec());
        }
        let first_events: Vec<i64> = records.iter().map(|record| record.first.0 as i64).collect();
        let entries: Vec<&[u8]> = records.iter().map(|record| &*record.bytes).collect();
        let tokens = keyring.map(|keyring| serde_json::json!(keyring).to_string());
        // Raising the format with the append makes older daemons stop before they meet an entry that they cannot read.
        let format = records.iter().map(EntryRecord::store_format).max().unwrap_or(0) as i64;
        let parameters: Parameters<'_> = &[
            (&self.term.unwrap_or(-1), Type::INT8),
            (&(head.seq.0 as i64), Type::INT8),
            (&head.chain.0.as_slice(), Type::BYTEA),
            (&(new_head.seq.0 as i64), Type::INT8),
            (&new_head.chain.0.as_slice(), Type::BYTEA),
            (&tokens, Type::TEXT),
            (&first_events, Type::INT8_ARRAY),
            (&chains, Type::BYTEA_ARRAY),
            (&entries, Type::BYTEA_ARRAY),
            (&format, Type::INT8),
        ];

        let bytes: usize = entries.iter().map(|entry| entry.len()).sum();
        let time_limit = CALL_TIMEOUT + Duration::from_millis((bytes / SLOWEST_BYTES_PER_MILLI) as u64);
        let rows =
            self.connection.call(time_limit, async |client| client.query_typed(sql::APPEND, parameters).await)?;
        if rows.is_empty() { Err(StoreError::Fenced) } else { Ok(()) }
    }

    /// Another access in this daemon's present term. It has a connection of its own, which is made when first needed.
    pub fn with_own_connection(&self) -> Self {
        Self { term: self.term, ..Self::open(self.connection.address().clone()) }
    }

    /// Says that this daemon is alive, so that no other takes the lead. It does nothing if one already has.
    pub fn keep_the_lead(&mut self) -> Result<()> {
        let parameters: Parameters<'_> = &[(&self.term, Type::INT8)];
        self.connection.call(CALL_TIMEOUT, async |client| client.query_typed(sql::KEEP_THE_LEAD, parameters).await)?;
        Ok(())
    }

    /// Lets another daemon lead at once. If this call fails, one does after the usual [`LEADER_TIMEOUT`].
    pub fn step_down(&mut self) {
        let term = self.term.take();
        let parameters: Parameters<'_> = &[(&term, Type::INT8)];
        let _ = self
            .connection
            .call(STEP_DOWN_TIMEOUT, async |client| client.query_typed(sql::STEP_DOWN, parameters).await);
    }

    /// The log's format and head as they are now, and every record up to that head. An error is the last item.
    pub fn whole_log(&mut self) -> Result<(u64, LogHead, impl Iterator<Item = Result<EntryRecord>>)> {
        let status = self.head_status()?;
        let format = status.format;
        let head = LogHead { seq: status.seq, chain: status.chain, ..LogHead::default() };
        let mut read_up_to = Some(LogHead::default());
        let batches = std::iter::from_fn(move || {
            let from = read_up_to.take().filter(|from| from.seq < status.seq)?;
            Some(match self.records(from, &status) {
                Ok(records) => {
                    read_up_to = Some(from.after(&records));
                    records.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        Ok((format, head, batches.flatten()))
    }
}
