//! What outlasts a writer: the store, and all that it has in common with the rest of the daemon.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{Clock, Counters, ReplicaRole, ReplicaStatus, Watchers};
use crate::{
    model::Entry,
    store::{Keyring, Result, format::Record, log::Appender, postgres::Database},
};

const HEARTBEAT: Duration = Duration::from_millis(500);

pub(super) struct WriterResources {
    /// With a database, this holds a copy, to which only what the database has committed is added.
    pub appender: Appender,
    pub database: Option<Database>,
    pub standing: watch::Sender<ReplicaStatus>,
    pub clock: Arc<Clock>,
    pub watchers: Closing,
    pub counters: Counters,
    pub keys: watch::Sender<Arc<Keyring>>,
    pub max_pending: usize,
}

/// However the writer's thread ends, the daemon learns of it and stops.
pub(super) struct Closing(pub Arc<Watchers>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl WriterResources {
    /// If a reply `is_awaited`, the database must confirm the lead even though there is nothing to append.
    pub fn commit(&mut self, entries: &[Entry], keyring: Option<Keyring>, is_awaited: bool) -> Result<()> {
        let (began, records): (_, Vec<Record>) = (Instant::now(), entries.iter().map(Record::new).collect());
        let is_due = is_awaited || !records.is_empty() || self.standing.borrow().checked.elapsed() >= HEARTBEAT;
        if let Some(database) = self.database.as_mut().filter(|_| is_due) {
            database.append(self.appender.log().head(), &records, keyring.as_ref())?;
        }
        // The file goes first. After a crash between the two, a token is revoked, or exists with a secret that nobody got.
        self.keep(keyring)?;
        if !records.is_empty() {
            self.appender.append(&records)?;
            self.counters.commit_seconds.observe(began.elapsed().as_secs_f64());
            self.watchers.0.announce(entries);
        }
        if is_due && self.database.is_some() {
            self.stand(ReplicaRole::Leader, Some(began));
        }
        Ok(())
    }

    pub fn keep(&self, keyring: Option<Keyring>) -> Result<()> {
        let Some(keyring) = keyring else { return Ok(()) };
        keyring.save(self.appender.log().dir())?;
        self.keys.send_replace(Arc::new(keyring));
        Ok(())
    }

    /// Only a new part wakes anybody.
    pub fn stand(&self, part: ReplicaRole, checked: Option<Instant>) {
        self.standing.send_if_modified(|standing| {
            standing.checked = checked.unwrap_or(standing.checked);
            let is_new = standing.part != part;
            if is_new {
                tracing::info!("this daemon now {part}");
            }
            standing.part = part;
            is_new
        });
    }
}
