//! Turns what lists and watches give into the observations that are logged: each Workload with its owners' labels.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::{ClusterUpdate, MAX_BATCH, owners::OwnerClient};
use crate::{
    kube::{
        client::{ApiKind, Cluster, WatchUpdate},
        observation::{Observation, OwnerWalk, Unreadable},
    },
    model::Labels,
};

/// How many Workloads have their owners looked up at one time.
const CONCURRENT_LOOKUPS: usize = 32;

/// An object from a list or a watch.
pub(super) type Received = Result<Observation, Unreadable>;

/// Phrases for what the record lacks, until they are logged.
#[derive(Clone, Default)]
pub(super) struct Omissions(Arc<Mutex<BTreeSet<String>>>);

impl Omissions {
    /// Adds a phrase that can follow "fairlog does not model".
    pub fn add(&self, phrase: String) {
        self.0.lock().insert(phrase);
    }

    /// Hands over the phrases that have been added since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.lock()).into_iter().collect()
    }
}

/// Adds labels to Workloads, and names the objects that cannot be read.
pub(super) struct ClusterReader {
    owners: OwnerClient,
    /// By the uid of each Workload on the cluster. They are fetched once, because a submission's labels never change.
    labels: HashMap<Uuid, Labels>,
    /// The phrases about owners that have been warned of.
    warned: HashSet<String>,
    omissions: Omissions,
}

impl ClusterReader {
    /// A reader that reports to `omissions`.
    pub fn new(cluster: Cluster, omissions: Omissions) -> Self {
        Self { owners: OwnerClient::new(cluster), labels: HashMap::new(), warned: HashSet::new(), omissions }
    }

    /// Reads the whole collection of a kind.
    pub async fn read_list(&mut self, kind: ApiKind, listed: Vec<Received>) -> Vec<Observation> {
        if kind == ApiKind::Workload {
            let uids: HashSet<Uuid> = listed.iter().flatten().filter_map(uid_of).collect();
            self.labels.retain(|uid, _| uids.contains(uid));
        }
        self.fetch_labels(self.walks(listed.iter())).await;
        listed.into_iter().filter_map(|received| self.read(received)).collect()
    }

    /// Passes the updates of watches on in their order, until either channel is closed.
    pub async fn forward(
        mut self,
        mut watches: mpsc::Receiver<(ApiKind, WatchUpdate<Received>)>,
        recorder: mpsc::Sender<ClusterUpdate>,
    ) {
        let mut batch = Vec::new();
        while watches.recv_many(&mut batch, MAX_BATCH).await > 0 {
            let walks = self.walks(batch.iter().filter_map(|(_, update)| match update {
                WatchUpdate::Changed(received) => Some(received),
                _ => None,
            }));
            self.fetch_labels(walks).await;
            for (kind, update) in batch.drain(..) {
                if let Some(update) = self.read_update(kind, update).await
                    && recorder.send((kind, update)).await.is_err()
                {
                    return;
                }
            }
        }
    }

    async fn read_update(&mut self, kind: ApiKind, update: WatchUpdate<Received>) -> Option<WatchUpdate<Observation>> {
        Some(match update {
            WatchUpdate::Changed(received) => WatchUpdate::Changed(self.read(received)?),
            WatchUpdate::Deleted(received) => {
                let observation = self.read(received)?;
                if let Some(uid) = uid_of(&observation) {
                    self.labels.remove(&uid);
                }
                WatchUpdate::Deleted(observation)
            }
            WatchUpdate::Relisted(listed) => WatchUpdate::Relisted(self.read_list(kind, listed).await),
            WatchUpdate::Disconnected { since } => WatchUpdate::Disconnected { since },
            WatchUpdate::Reconnected => WatchUpdate::Reconnected,
        })
    }

    fn read(&self, received: Received) -> Option<Observation> {
        match received {
            Ok(mut observation) => {
                if let Some(labels) = uid_of(&observation).and_then(|uid| self.labels.get(&uid)) {
                    observation.add_labels(labels);
                }
                Some(observation)
            }
            Err(Unreadable(what)) => {
                tracing::warn!("the record goes without {what}");
                self.omissions.add(what);
                None
            }
        }
    }

    /// The namespace and the owner of each Workload whose labels have not been fetched yet.
    fn walks<'a>(&self, received: impl Iterator<Item = &'a Received>) -> HashMap<Uuid, (String, OwnerWalk)> {
        let workloads = received.flatten().filter_map(Observation::as_workload);
        let new = workloads.filter(|workload| !self.labels.contains_key(&workload.submission.uid));
        new.filter_map(|workload| {
            let submission = &workload.submission;
            let walk = OwnerWalk::new(submission.labels.clone(), workload.owner.clone()?);
            Some((submission.uid, (submission.key.namespace().into(), walk)))
        })
        .collect()
    }

    async fn fetch_labels(&mut self, walks: HashMap<Uuid, (String, OwnerWalk)>) {
        let owners = &self.owners;
        let lookups = stream::iter(walks)
            .map(|(uid, (namespace, walk))| async move { (uid, owners.follow(namespace, walk).await) });
        for (uid, inherited) in lookups.buffer_unordered(CONCURRENT_LOOKUPS).collect::<Vec<_>>().await {
            self.labels.insert(uid, inherited.labels);
            for phrase in inherited.lacking {
                if self.warned.insert(phrase.clone()) {
                    tracing::warn!("the record goes without {phrase}");
                    self.omissions.add(phrase);
                }
            }
        }
    }
}

fn uid_of(observation: &Observation) -> Option<Uuid> {
    Some(observation.as_workload()?.submission.uid)
}
