//! Fills an empty log in one transaction, so that it appears whole or not at all.

use super::{Address, Database, PATIENCE};
use crate::store::{Keyring, Result, StoreError, format::Record, log::LogHead};

const BATCH_RECORDS: usize = 4096;

/// Dropping it closes the connection, which undoes everything.
pub struct Import {
    database: Database,
    head: LogHead,
    batch: Vec<Record>,
}

impl Import {
    pub fn begin(address: Address) -> Result<Self> {
        let mut database = Database::open_or_create(address)?;
        let look = database.look()?;
        database.session.call(PATIENCE, async |client| client.batch_execute("BEGIN").await)?;
        if look.seq.0 > 0 || !database.take_the_lead(&look, "")? {
            return Err(StoreError::HasLog(database.session.address.to_string()));
        }
        Ok(Self { database, head: LogHead::default(), batch: Vec::new() })
    }

    pub fn add(&mut self, record: Record) -> Result<()> {
        self.batch.push(record);
        if self.batch.len() >= BATCH_RECORDS { self.flush(None) } else { Ok(()) }
    }

    fn flush(&mut self, keyring: Option<&Keyring>) -> Result<()> {
        self.database.append(self.head, &self.batch, keyring)?;
        self.head = self.head.after(&std::mem::take(&mut self.batch));
        Ok(())
    }

    pub fn finish(mut self, keyring: &Keyring) -> Result<()> {
        self.flush(Some(keyring))?;
        self.database.session.call(PATIENCE * 60, async |client| {
            client.batch_execute("UPDATE fairlog_head SET beat = NULL; COMMIT").await
        })
    }
}
