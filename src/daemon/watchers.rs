//! Wakes those who wait for news. They read it from the log themselves, so a slow one costs no memory.

use std::{borrow::Borrow, collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::model::{Entry, WorkloadKey};

#[derive(Debug, Default)]
pub struct Watchers {
    log: watch::Sender<()>,
    workloads: Mutex<HashMap<WorkloadKey, watch::Sender<()>>>,
    closed: watch::Sender<bool>,
}

/// Hears of the events of one workload only, however busy the log is.
pub struct WorkloadWatch {
    watchers: Arc<Watchers>,
    key: WorkloadKey,
    pub news: watch::Receiver<()>,
}

impl Watchers {
    pub fn log(&self) -> watch::Receiver<()> {
        self.log.subscribe()
    }

    pub fn workload(self: &Arc<Self>, key: &WorkloadKey) -> WorkloadWatch {
        let news = self.workloads.lock().entry(key.clone()).or_default().subscribe();
        WorkloadWatch { watchers: self.clone(), key: key.clone(), news }
    }

    /// The entries are not asked for while nobody watches a workload, for a follower would have to decode them.
    pub(super) fn announce(&self, entries: impl IntoIterator<Item = impl Borrow<Entry>>) {
        self.log.send_replace(());
        if self.workloads.lock().is_empty() {
            return;
        }
        for entry in entries {
            let workloads = self.workloads.lock();
            let keys = entry.borrow().events.iter().filter_map(|(_, event)| event.workload());
            keys.filter_map(|key| workloads.get(key)).for_each(|news| news.send_replace(()));
        }
    }

    /// Tells everyone that there will be no more news.
    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    pub fn is_closed(&self) -> bool {
        *self.closed.borrow()
    }

    pub async fn closed(&self) {
        let _ = self.closed.subscribe().wait_for(|closed| *closed).await;
    }
}

impl Drop for WorkloadWatch {
    fn drop(&mut self) {
        let mut workloads = self.watchers.workloads.lock();
        if workloads.get(&self.key).is_some_and(|news| news.receiver_count() == 1) {
            workloads.remove(&self.key);
        }
    }
}
