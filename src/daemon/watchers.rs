//! Wakes the tasks that wait for new entries.
//!
//! A notification carries no data. Each task reads the entries from the log itself, so a slow one costs no memory.

use std::{borrow::Borrow, collections::HashMap, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::model::{Entry, WorkloadKey};

/// The subscriptions to the whole log, to single workloads, and to the daemon's end.
#[derive(Debug, Default)]
pub struct Watchers {
    log: watch::Sender<()>,
    workloads: Mutex<HashMap<WorkloadKey, watch::Sender<()>>>,
    closed: watch::Sender<bool>,
}

impl Watchers {
    /// Subscribes to all new entries.
    pub fn log(&self) -> watch::Receiver<()> {
        self.log.subscribe()
    }

    /// Subscribes to the events of one workload.
    pub fn workload(self: &Arc<Self>, key: &WorkloadKey) -> WorkloadWatch {
        let changes = self.workloads.lock().entry(key.clone()).or_default().subscribe();
        WorkloadWatch { watchers: self.clone(), key: key.clone(), changes }
    }

    /// Wakes the subscribers to the log, and to the workloads that these durable entries are about.
    pub(super) fn notify(&self, entries: impl IntoIterator<Item = impl Borrow<Entry>>) {
        self.log.send_replace(());
        // A follower decodes its entries as they are iterated, and is spared that while no workload is watched.
        if self.workloads.lock().is_empty() {
            return;
        }
        for entry in entries {
            let workloads = self.workloads.lock();
            for (_, event) in &entry.borrow().events {
                if let Some(subscribers) = event.workload().and_then(|key| workloads.get(key)) {
                    subscribers.send_replace(());
                }
            }
        }
    }

    /// Announces that the daemon is stopping, and that no more entries will come.
    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    /// Whether [`Self::close`] has been called.
    pub fn is_closed(&self) -> bool {
        *self.closed.borrow()
    }

    /// Waits until [`Self::close`] has been called.
    pub async fn closed(&self) {
        let _ = self.closed.subscribe().wait_for(|closed| *closed).await;
    }
}

/// A subscription to the events of one workload, which sleeps through the rest of the log.
pub struct WorkloadWatch {
    watchers: Arc<Watchers>,
    key: WorkloadKey,
    /// Marked as changed whenever an event about the workload becomes durable.
    pub changes: watch::Receiver<()>,
}

impl Drop for WorkloadWatch {
    fn drop(&mut self) {
        let mut workloads = self.watchers.workloads.lock();
        let is_last = workloads.get(&self.key).is_some_and(|subscribers| subscribers.receiver_count() == 1);
        if is_last {
            workloads.remove(&self.key);
        }
    }
}

/// The writer thread's handle on the watchers. However that thread ends, this closes them, and the daemon stops.
#[derive(Default)]
pub(super) struct WatchersGuard(Arc<Watchers>);

impl WatchersGuard {
    /// A handle on the same watchers that does not close them.
    pub fn share(&self) -> Arc<Watchers> {
        self.0.clone()
    }
}

impl Deref for WatchersGuard {
    type Target = Watchers;

    fn deref(&self) -> &Watchers {
        &self.0
    }
}

impl Drop for WatchersGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}
