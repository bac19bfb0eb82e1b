//! Fills an empty database in one transaction, so that the log appears whole or not at all.

use std::time::Duration;

use super::{Database, DatabaseAddress, connection::CALL_TIMEOUT};
use crate::store::{Keyring, Result, StoreError, format::EntryRecord, log::LogHead};

/// How many records one statement inserts.
const BATCH_RECORDS: usize = 4096;
/// A statement is sent early at this size, because PostgreSQL takes no message of over 1 GiB.
const BATCH_BYTES: usize = 16 << 20;
/// How long the commit of a whole log may take.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(300);

/// An import in progress. Dropping it closes the connection, which undoes everything.
pub struct DatabaseImport {
    database: Database,
    /// The head after the records that have been sent.
    head: LogHead,
    batch: Vec<EntryRecord>,
    batch_bytes: usize,
}

impl DatabaseImport {
    /// Begins an import, unless the database already has events or a leader.
    pub fn begin(address: DatabaseAddress) -> Result<Self> {
        let mut database = Database::open_or_create(address)?;
        let status = database.head_status()?;
        database.connection.call(CALL_TIMEOUT, async |client| client.batch_execute("BEGIN").await)?;
        if status.seq.0 > 0 || !database.take_the_lead(&status, "")? {
            return Err(StoreError::HasLog(database.connection.description()));
        }
        Ok(Self { database, head: LogHead::default(), batch: Vec::new(), batch_bytes: 0 })
    }

    /// Adds the next record of the log.
    pub fn add(&mut self, record: EntryRecord) -> Result<()> {
        self.batch_bytes += record.bytes.len();
        self.batch.push(record);
        if self.batch.len() >= BATCH_RECORDS || self.batch_bytes >= BATCH_BYTES {
            self.send_batch(None)?;
        }
        Ok(())
    }

    /// Stores the named tokens, gives up the lead, and commits.
    pub fn finish(mut self, keyring: &Keyring) -> Result<()> {
        self.send_batch(Some(keyring))?;
        let commit = "UPDATE fairlog_head SET beat = NULL; COMMIT";
        self.database.connection.call(COMMIT_TIMEOUT, async |client| client.batch_execute(commit).await)
    }

    fn send_batch(&mut self, keyring: Option<&Keyring>) -> Result<()> {
        self.database.append(self.head, &self.batch, keyring)?;
        self.head = self.head.after(&self.batch);
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }
}
