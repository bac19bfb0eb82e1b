//! Records a cluster as it runs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::mpsc, task::block_in_place};

use super::tracker::Tracker;
use crate::{
    daemon::{Daemon, WriteError, wall},
    engine::ObservedEvents,
    kube::{
        Cluster, Result,
        cluster::{Source, Unlisted},
        sighting::{Item, Observation},
        watch::{News, Watch},
    },
    model::{Event, GapCause, Kind, Millis, Object, Seq, Time},
    review::{self, Cancel, Review, ReviewError},
};

const BATCH: usize = 1024;
const TICK: Duration = Duration::from_secs(1);
/// A gap that goes on is marked this often, so that reports show it and a crash does not hide it.
const REMARK: Millis = Millis::MINUTE;

pub struct Recorder {
    cluster: Cluster,
    watches: Vec<Watch>,
    /// The first lists, until they are logged.
    listed: Vec<Observation>,
    unreadable: Vec<String>,
    tracker: Tracker,
}

/// The watches that are broken.
#[derive(Default)]
struct Outage {
    kinds: BTreeMap<&'static str, Time>,
    since: Option<Time>,
    marked: Time,
}

impl Outage {
    fn mark(&mut self, now: Time) -> Option<ObservedEvents> {
        if self.since.is_none() {
            (self.since, self.marked) = (self.kinds.values().min().copied(), now);
        }
        let since = self.since.filter(|_| self.kinds.is_empty() || now - self.marked >= REMARK)?;
        (self.since, self.marked) = (self.since.filter(|_| !self.kinds.is_empty()), now);
        Some(ObservedEvents::own(Event::GapRecorded { since, cause: GapCause::Disconnected }))
    }
}

impl Recorder {
    /// Lists everything. Only the Workloads are indispensable.
    pub async fn list(cluster: Cluster, config_map: (&str, &str), supplied: Vec<Object>) -> Result<Self> {
        let is_configured = supplied.iter().any(|object| object.key.kind == Kind::Configuration);
        let sources = [Source::WORKLOADS].into_iter().chain(Source::OBJECTS);
        let (mut watches, mut listed, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for source in sources.chain((!is_configured).then(|| Source::config_map(config_map))) {
            match cluster.list::<Observation>(&source).await {
                Ok(listing) => {
                    listed.extend(listing.items);
                    watches.push(Watch { source, api: listing.api, version: listing.version });
                }
                Err(why) if source == Source::WORKLOADS || matches!(why, Unlisted::Failed(_)) => {
                    return Err(cluster.failed(&source, &why));
                }
                Err(why) => {
                    tracing::warn!("{}. The record goes without them", cluster.failed(&source, &why));
                    let forbidden = matches!(why, Unlisted::Forbidden);
                    unreadable
                        .extend(forbidden.then(|| format!("the {} that the recorder may not read", source.plural)));
                }
            }
        }
        Ok(Self { cluster, watches, listed, unreadable, tracker: Tracker::new(supplied) })
    }

    /// The facts that bring a log up to the first lists.
    pub fn catch_up(&mut self, review: &Review<'_>) -> review::Result<Vec<ObservedEvents>> {
        let (listed, state) = (std::mem::take(&mut self.listed), review.latest());
        let title = listed.iter().find_map(cluster_title);
        let mut facts = match review.event(Seq::FIRST)? {
            None => self.tracker.first_facts(listed, review.now, title),
            Some(first) => {
                if first.entry().message.as_deref().zip(title).is_some_and(|(logged, title)| logged != title) {
                    let fix =
                        "this log records another cluster; check the kubeconfig's context, or choose another folder";
                    return Err(ReviewError::invalid("--data", fix));
                }
                self.tracker.resume(review)?;
                self.tracker.recall_finished(review, &listed)?;
                let covers = |kind| self.watches.iter().any(|watch| watch.source.yields() == Some(kind));
                let gap = ObservedEvents::own(Event::GapRecorded { since: state.time(), cause: GapCause::Downtime });
                [self.tracker.listed(listed, covers, true), vec![gap]].concat()
            }
        };
        facts.extend(self.tracker.note(std::mem::take(&mut self.unreadable)));
        if !self.tracker.has(Kind::Configuration) {
            tracing::warn!("no Configuration was found, so fair sharing is taken to be off; give --config-map or -f");
        }
        Ok(facts)
    }

    pub async fn follow(mut self, daemon: Arc<Daemon>) -> Result<()> {
        let (sender, mut receiver) = mpsc::channel(BATCH);
        let yields: BTreeMap<_, _> = self.watches.iter().map(|it| (it.source.kind, it.source.yields())).collect();
        for watch in self.watches.drain(..) {
            tokio::spawn(watch.follow(self.cluster.clone(), sender.clone()));
        }
        let (mut outage, mut batch) = (Outage::default(), Vec::new());
        loop {
            let _ = tokio::time::timeout(TICK, receiver.recv_many(&mut batch, BATCH)).await;
            let mut facts = Vec::new();
            for (kind, news) in batch.drain(..) {
                match news {
                    News::Changed(sighting) => facts.extend(self.tracker.changed(sighting)),
                    News::Deleted(sighting) => facts.extend(self.tracker.deleted(sighting)),
                    News::Listed(listed) => {
                        block_in_place(|| self.tracker.recall_finished(&daemon.review(Cancel::default())?, &listed))?;
                        let covered = yields.get(kind).copied().flatten();
                        facts.extend(self.tracker.listed(listed, |kind| Some(kind) == covered, covered.is_none()));
                    }
                    News::Lost(since) => _ = outage.kinds.insert(kind, since),
                    News::Back => _ = outage.kinds.remove(kind),
                }
                facts.extend(outage.mark(wall()));
            }
            facts.extend(outage.mark(wall()));
            daemon.counters.lag_seconds.set(outage.since.map_or(0, |since| (wall() - since).seconds() as i64));
            log(&daemon, facts).await?;
        }
    }
}

/// The uid of `kube-system` is the nearest thing to a cluster's identity.
fn cluster_title(sighting: &Observation) -> Option<String> {
    let Item::Object(seen) = &sighting.item else { return None };
    let is_system = seen.object.key.kind == Kind::Namespace && &*seen.object.key.name == "kube-system";
    seen.uid.as_ref().filter(|_| is_system).map(|uid| format!("cluster {uid}"))
}

/// The tracker has moved on, so facts that are refused for now must wait, and the watches with them.
async fn log(daemon: &Daemon, mut facts: Vec<ObservedEvents>) -> Result<()> {
    let (since, mut is_late) = (wall(), false);
    while !facts.is_empty() {
        match daemon.observe(facts.clone()).await {
            Ok(()) if std::mem::take(&mut is_late) => {
                facts = vec![ObservedEvents::own(Event::GapRecorded { since, cause: GapCause::Downtime })];
            }
            Ok(()) => break,
            Err(error @ (WriteError::Busy | WriteError::DiskFull)) => {
                tracing::warn!(%error, "the record is held up");
                daemon.counters.lag_seconds.set((wall() - since).seconds() as i64);
                is_late = true;
                tokio::time::sleep(TICK).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
