//! Schedules a cluster's jobs. The log is written first, and the cluster is brought into line with it.

mod act;
mod batch;
mod defaults;
mod job;
mod kind;
mod mirror;
mod notices;
mod queues;
mod step;
mod tenure;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use act::{Actor, Again};
use defaults::PodDefaults;
use futures_util::future::join_all;
use kind::JobKind;
use mirror::{Mirror, Touched};
use tokio::{sync::mpsc, task::block_in_place, time::timeout};

use super::{
    Cluster, KubeError, Result,
    cluster::{Source, Unlisted},
    watch::{News, Watch},
};
use crate::{
    daemon::{Daemon, wall},
    engine::Origin,
    model::{Object, ObjectKey, Seq, Time, WorkloadKey},
    review::Cancel,
};

/// Another kind of job needs a line here, and its rules in `deploy/schedule/`.
const KINDS: [&dyn JobKind; 1] = [&batch::BatchJob];
const KUEUE_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
const BATCH: usize = 1024;
const AT_ONCE: usize = 32;
const TICK: Duration = Duration::from_millis(100);
/// After this long, news is heard before more of a backlog is worked off.
const TURN_TIME: Duration = Duration::from_millis(500);
const STEP_TIME: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CLAIM_INTERVAL: Duration = Duration::from_secs(5);
const OBJECTS_PAUSE: Duration = Duration::from_secs(5);

fn kind_named(name: &str) -> Option<&'static dyn JobKind> {
    KINDS.into_iter().find(|kind| kind.source().kind == name)
}

fn origin() -> Origin {
    Origin::new("kubernetes")
}

async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(STEP_TIME, work).await.unwrap_or_else(|_| Err(KubeError::Call("the API server does not answer".into())))
}

pub struct Controller {
    cluster: Cluster,
    watches: Vec<Watch>,
    supplied: BTreeSet<ObjectKey>,
    mirror: Mirror,
    touched: Touched,
    /// The jobs that are to be looked at, and not before when.
    agenda: BTreeMap<WorkloadKey, (Instant, Option<u32>)>,
    objects_due: Option<Instant>,
    claimed: Option<Instant>,
    /// The last event that has been taken note of. `None` unless this daemon leads.
    seen: Option<Seq>,
}

impl Controller {
    /// Lists everything. Kueue's CRDs need not be there.
    pub async fn list(cluster: Cluster, supplied: &[Object]) -> Result<Self> {
        let jobs = KINDS.map(|kind| Source { label: Some(job::QUEUE_LABEL), ..kind.source() });
        let lease = Source { name: Some(KUEUE_LEASE.into()), ..Source::LEASES };
        let (mut watches, mut mirror, mut touched) = (Vec::new(), Mirror::default(), Touched::default());
        for source in
            [lease, Source::WORKLOADS].into_iter().chain(Source::OBJECTS).chain(PodDefaults::SOURCES).chain(jobs)
        {
            match cluster.list(&source).await {
                Ok(listing) => {
                    mirror.hear(source.kind, News::Listed(listing.items), &mut touched)?;
                    watches.push(Watch { source, api: listing.api, version: listing.version });
                }
                Err(Unlisted::Absent) => tracing::info!("the cluster has no CRD for {}", source.plural),
                Err(why) => return Err(cluster.failed(&source, &why)),
            }
        }
        let supplied = supplied.iter().map(|object| object.key.clone()).collect();
        Ok(Self {
            cluster,
            watches,
            supplied,
            mirror,
            touched,
            agenda: BTreeMap::new(),
            objects_due: None,
            claimed: None,
            seen: None,
        })
    }

    pub async fn run(self, daemon: Arc<Daemon>) -> Result<()> {
        let notices = tokio::spawn(notices::follow(self.cluster.clone(), daemon.clone()));
        tokio::select! {
            ended = self.control(&daemon) => ended,
            ended = notices => ended.map_err(|error| KubeError::Call(error.to_string()))?,
        }
    }

    async fn control(mut self, daemon: &Daemon) -> Result<()> {
        let ((sender, mut receiver), mut log) = (mpsc::channel(BATCH), daemon.watchers.log());
        for watch in self.watches.drain(..) {
            tokio::spawn(watch.follow(self.cluster.clone(), sender.clone()));
        }
        let (mut batch, mut lost) = (Vec::new(), BTreeMap::<&str, Time>::new());
        loop {
            let is_busy = self.take_a_turn(daemon).await?;
            tokio::select! {
                biased;
                _ = receiver.recv_many(&mut batch, BATCH) => {}
                _ = log.changed() => {}
                () = tokio::time::sleep(if is_busy { Duration::ZERO } else { TICK }) => {}
            }
            for (kind, news) in batch.drain(..) {
                match news {
                    News::Lost(since) => _ = lost.insert(kind, since),
                    News::Back => _ = lost.remove(kind),
                    news => self.mirror.hear(kind, news, &mut self.touched)?,
                }
            }
            daemon.counters.lag_seconds.set(lost.values().min().map_or(0, |since| (wall() - *since).seconds() as i64));
        }
    }

    /// Returns whether there was anything to do.
    async fn take_a_turn(&mut self, daemon: &Daemon) -> Result<bool> {
        if !daemon.leads() {
            (self.seen, self.touched) = Default::default();
            return Ok(false);
        }
        if self.claimed.is_none_or(|claimed| claimed.elapsed() >= CLAIM_INTERVAL) {
            match patiently(tenure::claim(&self.cluster, daemon)).await {
                Err(KubeError::Call(cause)) => {
                    tracing::warn!(cause, "its Lease cannot be renewed, so no job is touched");
                    tokio::time::sleep(RETRY_PAUSE).await;
                    return Ok(false);
                }
                claimed => self.claimed = claimed.map(|()| Some(Instant::now()))?,
            }
        }
        block_in_place(|| self.note_the_log(daemon))?;
        let (now, Touched { jobs, objects }) = (Instant::now(), std::mem::take(&mut self.touched));
        if objects || self.objects_due.is_some_and(|due| due <= now) {
            let in_line = queues::bring_in_line(daemon, &self.mirror, &self.supplied).await;
            let in_line =
                in_line.inspect_err(|error| tracing::warn!(%error, "the queues could not be brought in line"));
            self.objects_due = (!in_line.unwrap_or(false)).then(|| now + OBJECTS_PAUSE);
        }
        for key in jobs {
            // A second look keeps its distance from the first.
            self.agenda
                .entry(key)
                .and_modify(|(due, idle)| *due = if idle.is_some() { *due } else { now })
                .or_insert((now, None));
        }

        // Jobs are submitted in the order in which they were made. Those without an age are gone, and go first.
        let submitted_seq =
            |key| self.mirror.jobs.get(key).and_then(|job| job["metadata"]["creationTimestamp"].as_str());
        let mut due: Vec<_> = self
            .agenda
            .iter()
            .filter(|(_, (due, _))| *due <= now)
            .map(|(key, (_, idle))| (submitted_seq(key), key.clone(), *idle))
            .collect();
        due.sort_unstable();
        let now = Instant::now();
        let actor = Actor { cluster: &self.cluster, daemon, mirror: &self.mirror };
        for some in due
            .chunk_by(|one, next| one.0 == next.0)
            .flat_map(|peers| peers.chunks(AT_ONCE))
            .take_while(|_| now.elapsed() < TURN_TIME)
        {
            let steps = some.iter().map(|(_, key, idle)| patiently(actor.act(key, *idle)));
            for ((_, key, _), stepped) in some.iter().zip(join_all(steps).await) {
                let stepped =
                    stepped.inspect_err(|error| tracing::warn!(workload = %key, %error, "this will be tried again"));
                match stepped.unwrap_or(Again::after(RETRY_PAUSE)) {
                    Some(again) => {
                        _ = self.agenda.insert(key.clone(), (Instant::now() + again.after, again.found_idle))
                    }
                    None => _ = self.agenda.remove(key),
                }
            }
        }
        Ok(!due.is_empty())
    }

    fn note_the_log(&mut self, daemon: &Daemon) -> Result<()> {
        if self.seen == Some(daemon.projections().log().head().seq) {
            return Ok(());
        }
        let review = daemon.review(Cancel::default())?;
        let state = review.latest();
        let Some(seen) = self.seen.replace(state.seq()) else {
            self.touched.jobs.extend(
                state.workloads().iter().map(|workload| workload.key()).chain(self.mirror.jobs.keys()).cloned(),
            );
            self.touched.objects = true;
            return Ok(());
        };
        for entry in review.entries(seen.next(), state.seq()) {
            for (_, event) in &entry?.events {
                self.touched.jobs.extend(event.workload().cloned());
                self.touched.objects |= event.object().is_some();
            }
        }
        Ok(())
    }
}
