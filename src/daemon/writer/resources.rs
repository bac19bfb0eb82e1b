//! What a writer needs besides its engine, and the commit itself.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{
    daemon::{Clock, Counters, ReplicaRole, ReplicaStatus, activity::WriterActivity, watchers::WatchersGuard},
    model::Entry,
    store::{Keyring, Result, format::EntryRecord, log::Appender, postgres::Database},
};

/// How often a leader that has nothing to commit tells the database that it is alive.
pub(in crate::daemon) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// The store, and all that the writer thread shares with the rest of the daemon.
///
/// A replica makes a new writer for each term in which it leads, and passes these on from one to the next.
pub(in crate::daemon) struct WriterResources {
    /// The embedded store. With a database it is a copy, and gets only what the database has committed.
    pub appender: Appender,
    /// The database that holds the log, if the log is shared.
    pub database: Option<Database>,
    pub replica_status: watch::Sender<ReplicaStatus>,
    pub clock: Arc<Clock>,
    pub activity: Arc<WriterActivity>,
    pub watchers: WatchersGuard,
    pub counters: Counters,
    /// The named tokens that are in force.
    pub keyring: watch::Sender<Arc<Keyring>>,
    pub max_pending_per_queue: usize,
    /// How many MiB the submissions of one namespace's live workloads may take.
    pub max_namespace_mib: u32,
}

/// When a commit with no entries still goes to the database, which proves that this daemon is the leader.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LeaderCheck {
    /// Now, because a reply is about to be sent, and a deposed leader's would be stale.
    Now,
    /// Only if a heartbeat is due.
    OnHeartbeat,
}

impl WriterResources {
    /// Makes entries durable, along with the keyring if they changed it, and then wakes the watchers.
    pub(super) fn commit(&mut self, entries: &[Entry], keyring: Option<Keyring>, check: LeaderCheck) -> Result<()> {
        let began = Instant::now();
        let records: Vec<EntryRecord> = entries.iter().map(EntryRecord::new).collect();

        // 1. The database, if the log is shared. The statement fails if another daemon has taken the lead.
        let needs_database = check == LeaderCheck::Now || !records.is_empty() || self.is_heartbeat_due();
        if needs_database && let Some(database) = &mut self.database {
            database.append(self.appender.log().head(), &records, keyring.as_ref())?;
        }

        // 2. The token file, before the log. A crash between the two then leaves a token revoked without an event, or
        // created with a secret that nobody got. Both are safe.
        if let Some(keyring) = keyring {
            self.install_keyring(keyring)?;
        }

        // 3. The embedded store, with one sync. From here on, readers see the entries.
        if !records.is_empty() {
            self.appender.append(&records)?;
            self.counters.commit_seconds.observe(began.elapsed().as_secs_f64());
            self.watchers.notify(entries);
        }

        if needs_database && self.database.is_some() {
            self.publish_role(ReplicaRole::Leader, Some(began));
        }
        Ok(())
    }

    fn is_heartbeat_due(&self) -> bool {
        self.replica_status.borrow().up_to_date_at.elapsed() >= HEARTBEAT_INTERVAL
    }

    /// Saves a keyring to the token file, and puts it in force.
    pub fn install_keyring(&self, keyring: Keyring) -> Result<()> {
        keyring.save(self.appender.log().dir())?;
        self.keyring.send_replace(Arc::new(keyring));
        Ok(())
    }

    /// Sets this replica's role and, if given, the moment at which it had the whole log.
    ///
    /// Subscribers are woken only if the role has changed.
    pub fn publish_role(&self, role: ReplicaRole, up_to_date_at: Option<Instant>) {
        self.replica_status.send_if_modified(|status| {
            if let Some(moment) = up_to_date_at {
                status.up_to_date_at = moment;
            }
            let has_changed = status.role != role;
            if has_changed {
                tracing::info!("this daemon now {role}");
                status.role = role;
            }
            has_changed
        });
    }
}
