//! Records a cluster as it runs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::mpsc, task::block_in_place};

use super::{
    cluster_tracker::ClusterTracker,
    gap,
    past::list_past,
    reader::{ClusterReader, Omissions},
    watched_until,
};
use crate::{
    daemon::{Daemon, WriteError, wall},
    engine::ObservedEvents,
    kube::{
        Result,
        client::{ApiKind, Cluster, Collection, CollectionWatch, ListError, WatchUpdate},
        observation::Observation,
    },
    model::{GapCause, Kind, Millis, Object, Seq, Time},
    review::{self, Cancel, Review, ReviewError},
};

/// The most watch updates that are logged in one write.
pub(in crate::kube) const MAX_BATCH: usize = 1024;
const TICK: Duration = Duration::from_secs(1);
/// An outage that goes on is logged this often, so that reports show it and a crash does not hide it.
const GAP_INTERVAL: Millis = Millis::MINUTE;
/// The least time between two notes of how long the cluster has been watched.
const NOTE_INTERVAL: Millis = Millis(900);

/// Logs what Kueue does on a live cluster. Call `list`, then `catch_up`, then `follow`.
pub struct Recorder {
    cluster: Cluster,
    watches: Vec<CollectionWatch>,
    /// What `list` found, until `catch_up` logs it.
    listed: Vec<Observation>,
    /// The kinds that RBAC does not let the recorder list.
    forbidden: Vec<ApiKind>,
    /// It is `None` once the watches have started.
    reader: Option<ClusterReader>,
    omissions: Omissions,
    tracker: ClusterTracker,
    outage: WatchOutage,
    /// When `facts_of` last had all updates, with no watch broken.
    watched_until: Time,
    /// The last such time that is noted in the store's folder.
    noted_until: Time,
}

impl Recorder {
    /// Lists the cluster's Workloads and objects. Any collection but the Workloads may be missing or forbidden.
    ///
    /// `config_map` is the namespace and name of Kueue's ConfigMap. `supplied` objects override the cluster's.
    pub async fn list(cluster: Cluster, config_map: (&str, &str), supplied: Vec<Object>) -> Result<Self> {
        let mut collections = vec![Collection::WORKLOADS];
        collections.extend(Collection::OBJECTS);
        if !supplied.iter().any(|object| object.key.kind == Kind::Configuration) {
            let (namespace, name) = config_map;
            collections.push(Collection::config_map(namespace, name));
        }
        let omissions = Omissions::default();
        let mut reader = ClusterReader::new(cluster.clone(), omissions.clone());
        let mut recorder = Self {
            cluster,
            watches: Vec::new(),
            listed: Vec::new(),
            forbidden: Vec::new(),
            reader: None,
            omissions,
            tracker: ClusterTracker::new(supplied),
            outage: WatchOutage::default(),
            watched_until: Time::default(),
            noted_until: Time::default(),
        };
        for collection in collections {
            recorder.list_collection(collection, &mut reader).await?;
        }
        recorder.reader = Some(reader);
        recorder.tracker.fill_from(list_past(&recorder.cluster, &recorder.omissions, &recorder.listed).await);
        Ok(recorder)
    }

    /// Like [`Self::list`], but fails if any kind of object is missing or forbidden, because a scheduler cannot do without one.
    pub(in crate::kube) async fn list_all(cluster: Cluster, config_map: (&str, &str)) -> Result<Self> {
        let recorder = Self::list(cluster, config_map, Vec::new()).await?;
        let is_unwatched =
            |needed: &Collection| recorder.watches.iter().all(|watch| watch.collection.kind != needed.kind);
        let needed = Collection::OBJECTS.into_iter().chain([Collection::config_map(config_map.0, config_map.1)]);
        match needed.into_iter().find(is_unwatched) {
            Some(collection) => {
                let is_forbidden = recorder.forbidden.contains(&collection.kind);
                let cause = if is_forbidden { ListError::Forbidden } else { ListError::NotInstalled };
                Err(recorder.cluster.list_failure(&collection, &cause))
            }
            None => Ok(recorder),
        }
    }

    async fn list_collection(&mut self, collection: Collection, reader: &mut ClusterReader) -> Result<()> {
        match self.cluster.list(&collection).await {
            Ok(listing) => {
                self.listed.extend(reader.read_list(collection.kind, listing.items).await);
                self.watches.push(CollectionWatch { collection, position: listing.position });
            }
            Err(error) => {
                let failure = self.cluster.list_failure(&collection, &error);
                if collection.kind == ApiKind::Workload || matches!(error, ListError::Failed(_)) {
                    return Err(failure);
                }
                tracing::warn!("{failure}. The record goes without them");
                if matches!(error, ListError::Forbidden) {
                    self.forbidden.push(collection.kind);
                    self.omissions.add(format!("the {} that the recorder may not read", collection.plural));
                }
            }
        }
        Ok(())
    }

    /// Returns the facts that bring a new or existing log up to what `list` found.
    pub fn catch_up(&mut self, review: &Review<'_>) -> review::Result<Vec<ObservedEvents>> {
        let listed = std::mem::take(&mut self.listed);
        let title = listed.iter().find_map(cluster_title);
        let mut facts = match review.event(Seq::FIRST)? {
            None => self.tracker.start_log(listed, review.now, title),
            Some(first) => {
                check_same_cluster(first.entry().message.as_deref(), title.as_deref())?;
                self.resume_log(review, listed)?
            }
        };
        facts.extend(self.tracker.note_not_modelled(self.omissions.take()));
        if !self.tracker.has_any(Kind::Configuration) {
            tracing::warn!("no Configuration was found, so fair sharing is taken to be off; give --config-map or -f");
        }
        Ok(facts)
    }

    fn resume_log(&mut self, review: &Review<'_>, listed: Vec<Observation>) -> review::Result<Vec<ObservedEvents>> {
        self.tracker.resume(review)?;
        self.tracker.recall_finished(review, &listed)?;
        self.tracker.recall_unlogged(review, review.latest().time())?;
        let listed_kinds: Vec<ApiKind> = self.watches.iter().map(|watch| watch.collection.kind).collect();
        let mut facts = self.tracker.observe_list(listed, &listed_kinds);
        facts.push(gap(watched_until::read(review), GapCause::Downtime));
        Ok(facts)
    }

    /// Watches the cluster and logs every change. Returns only if the log can no longer be read or written.
    pub async fn follow(mut self, daemon: Arc<Daemon>) -> Result<()> {
        let mut receiver = self.start_watches();
        loop {
            let mut updates = Vec::new();
            // An outage must be logged even while no update arrives.
            let _ = tokio::time::timeout(TICK, receiver.recv_many(&mut updates, MAX_BATCH)).await;
            let facts = self.facts_of(updates, &daemon).await?;
            if !facts.is_empty() {
                write_facts(&daemon, facts).await?;
            }
            self.note_watched(&daemon);
        }
    }

    /// Notes how long the cluster has been watched. All that `facts_of` has returned must have been logged.
    pub(in crate::kube) fn note_watched(&mut self, daemon: &Daemon) {
        if self.watched_until - self.noted_until < NOTE_INTERVAL {
            return;
        }
        self.noted_until = self.watched_until;
        if let Err(error) = block_in_place(|| watched_until::write(daemon.projections().log(), self.watched_until)) {
            tracing::debug!(%error, "the next gap will begin earlier than it need");
        }
    }

    /// What `list` found. A scheduler may amend it before `catch_up`.
    pub(in crate::kube) fn listed_mut(&mut self) -> &mut Vec<Observation> {
        &mut self.listed
    }

    /// What has been turned into facts.
    pub(in crate::kube) fn tracker_mut(&mut self) -> &mut ClusterTracker {
        &mut self.tracker
    }

    /// Watches all that was listed, until the receiver is dropped.
    pub(in crate::kube) fn start_watches(&mut self) -> mpsc::Receiver<ClusterUpdate> {
        let (sender, receiver) = mpsc::channel(MAX_BATCH);
        for watch in self.watches.drain(..) {
            tokio::spawn(watch.run(self.cluster.clone(), sender.clone()));
        }
        let (read_sender, read_receiver) = mpsc::channel(MAX_BATCH);
        if let Some(reader) = self.reader.take() {
            tokio::spawn(reader.forward(receiver, read_sender));
        }
        read_receiver
    }

    /// The facts that some updates reveal. It must be called every `TICK`, even with none.
    pub(in crate::kube) async fn facts_of(
        &mut self,
        updates: Vec<ClusterUpdate>,
        daemon: &Daemon,
    ) -> Result<Vec<ObservedEvents>> {
        let (began, may_have_more) = (wall(), updates.len() >= MAX_BATCH);
        let mut facts = Vec::new();
        for (kind, update) in updates {
            match update {
                WatchUpdate::Changed(observation) => facts.extend(self.tracker.observe_change(observation)),
                WatchUpdate::Deleted(observation) => facts.extend(self.tracker.observe_deletion(observation)),
                WatchUpdate::Relisted(listed) => {
                    if kind == ApiKind::Workload {
                        self.tracker.fill_from(list_past(&self.cluster, &self.omissions, &listed).await);
                        block_in_place(|| {
                            let review = daemon.review(Cancel::default())?;
                            self.tracker.recall_finished(&review, &listed)?;
                            self.tracker.recall_unlogged(&review, self.outage.since.unwrap_or(review.now))
                        })?;
                    }
                    facts.extend(self.tracker.observe_list(listed, &[kind]));
                }
                WatchUpdate::Disconnected { since } => {
                    self.outage.broken.insert(kind, since);
                }
                WatchUpdate::Reconnected => {
                    self.outage.broken.remove(&kind);
                }
            }
            facts.extend(self.outage.due_gap(wall()));
        }
        facts.extend(self.outage.due_gap(wall()));
        facts.extend(self.tracker.note_not_modelled(self.omissions.take()));
        if self.outage.since.is_none() && !may_have_more {
            self.watched_until = began;
        }
        daemon.counters.lag_seconds.set(self.outage.since.map_or(0, |since| (wall() - since).seconds() as i64));
        Ok(facts)
    }
}

/// What a watch reports, with the kind that it watches.
pub(in crate::kube) type ClusterUpdate = (ApiKind, WatchUpdate<Observation>);

/// A period in which at least one watch is broken.
#[derive(Default)]
struct WatchOutage {
    /// When each broken watch last heard from the server.
    broken: BTreeMap<ApiKind, Time>,
    /// When the outage began, if there is one.
    since: Option<Time>,
    /// When the outage was noticed or last logged.
    last_logged: Time,
}

impl WatchOutage {
    /// Returns a gap to log if the outage has just ended, or has gone on for another `GAP_INTERVAL`.
    fn due_gap(&mut self, now: Time) -> Option<ObservedEvents> {
        if self.since.is_none() {
            self.since = self.broken.values().min().copied();
            self.last_logged = now;
        }
        let since = self.since?;
        if self.broken.is_empty() {
            self.since = None;
        } else if now - self.last_logged < GAP_INTERVAL {
            return None;
        }
        self.last_logged = now;
        Some(gap(since, GapCause::Disconnected))
    }
}

/// Names the cluster by the uid of its `kube-system` namespace, which is the nearest thing it has to an identity.
pub(in crate::kube) fn cluster_title(observation: &Observation) -> Option<String> {
    let observed = observation.as_object()?;
    let key = &observed.object.key;
    if key.kind != Kind::Namespace || &*key.name != "kube-system" {
        return None;
    }
    Some(format!("cluster {}", observed.uid.as_ref()?))
}

fn check_same_cluster(logged_title: Option<&str>, title: Option<&str>) -> review::Result<()> {
    match (logged_title, title) {
        (Some(logged_title), Some(title)) if logged_title != title => {
            let fix = "this log records another cluster; check the kubeconfig's context, or choose another folder";
            Err(ReviewError::invalid("--data", fix))
        }
        _ => Ok(()),
    }
}

/// Logs facts, and retries while the daemon is busy or the disk is full. Any such delay is then logged as a gap.
///
/// The tracker will not return the same facts again, so they must not be dropped. The watches wait meanwhile.
pub(in crate::kube) async fn write_facts(daemon: &Daemon, mut facts: Vec<ObservedEvents>) -> Result<()> {
    let since = wall();
    let mut was_delayed = false;
    loop {
        match daemon.observe(facts.clone()).await {
            Ok(()) if was_delayed => {
                was_delayed = false;
                facts = vec![gap(since, GapCause::Downtime)];
            }
            Ok(()) => return Ok(()),
            Err(error @ (WriteError::Busy | WriteError::DiskFull)) => {
                tracing::warn!(%error, "the record is held up");
                daemon.counters.lag_seconds.set((wall() - since).seconds() as i64);
                was_delayed = true;
                tokio::time::sleep(TICK).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_logged_every_minute_and_at_its_end() {
        let second = |second| Time::default() + Millis::SECOND.times(second);
        let due = |outage: &mut WatchOutage, at| outage.due_gap(second(at)).map(|fact| fact.events);
        let expected = Some(gap(second(5), GapCause::Disconnected).events);
        let mut outage = WatchOutage::default();
        assert_eq!(due(&mut outage, 0), None);

        outage.broken.insert(ApiKind::Workload, second(5));
        assert_eq!(due(&mut outage, 10), None);
        assert_eq!(due(&mut outage, 69), None);
        assert_eq!(due(&mut outage, 70), expected);
        assert_eq!(due(&mut outage, 71), None);

        outage.broken.clear();
        assert_eq!(due(&mut outage, 72), expected);
        assert_eq!(due(&mut outage, 200), None);
    }
}
