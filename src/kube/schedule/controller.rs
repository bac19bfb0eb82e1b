//! The control loop: takes in changes to the cluster and the log, and reconciles what they affect.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::{sync::mpsc, task::block_in_place, time::timeout};

use super::{
    cache::{ClusterCache, DirtySet},
    events,
    job::{JOB_KINDS, PodDefaults, QUEUE_LABEL},
    leader_lease,
    objects::{self, SyncStatus},
    reconcile::JobReconciler,
    work_queue::{Requeue, WorkQueue},
};
use crate::{
    daemon::{Daemon, wall},
    kube::{
        KubeError, Result,
        client::{ApiKind, Cluster, Collection, CollectionWatch, ListError, WatchUpdate},
    },
    model::{Object, ObjectKey, Seq, Time},
    review::Cancel,
};

/// The name of Kueue's leader lease.
const KUEUE_LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
/// The most watch updates that are taken in between two passes.
const MAX_BATCH: usize = 1024;
const MAX_CONCURRENT_RECONCILES: usize = 32;
/// How often an idle controller looks for requeued jobs that have become due.
const IDLE_TICK: Duration = Duration::from_millis(100);
/// After this long, a pass stops working off a backlog, so that watch updates are taken in.
const MAX_PASS_TIME: Duration = Duration::from_millis(500);
/// The time allowed for reconciling one job, or for renewing the leader lease.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const OBJECTS_RETRY_DELAY: Duration = Duration::from_secs(5);

/// Starts and stops a cluster's jobs as the log decides. Call `list`, and then `run`.
pub struct Controller {
    cluster: Cluster,
    watches: Vec<CollectionWatch>,
    /// The objects that were given with `-f`, which override the cluster's.
    supplied: BTreeSet<ObjectKey>,
    cache: ClusterCache,
    dirty: DirtySet,
    work_queue: WorkQueue,
    /// When to try again to sync the objects, if the last try left some out of sync.
    objects_retry_at: Option<Instant>,
    lease_renewed_at: Option<Instant>,
    /// The last event of the log that has been scanned for changes. It is `None` unless this daemon leads.
    scanned_to: Option<Seq>,
}

impl Controller {
    /// Lists all that the controller watches, and fails if Kueue is active. Kueue's CRDs need not be installed.
    ///
    /// `supplied` objects override the cluster's.
    pub async fn list(cluster: Cluster, supplied: &[Object]) -> Result<Self> {
        let mut watches = Vec::new();
        let mut cache = ClusterCache::default();
        let mut dirty = DirtySet::default();
        for collection in watched_collections() {
            match cluster.list(&collection).await {
                Ok(listing) => {
                    cache.replace_all(collection.kind, listing.items, &mut dirty)?;
                    watches.push(CollectionWatch { collection, position: listing.position });
                }
                Err(ListError::NotInstalled) => tracing::info!("the cluster has no CRD for {}", collection.plural),
                Err(error) => return Err(cluster.list_failure(&collection, &error)),
            }
        }
        Ok(Self {
            cluster,
            watches,
            supplied: supplied.iter().map(|object| object.key.clone()).collect(),
            cache,
            dirty,
            work_queue: WorkQueue::default(),
            objects_retry_at: None,
            lease_renewed_at: None,
            scanned_to: None,
        })
    }

    /// Schedules the cluster until the daemon stops, the log fails, or another scheduler turns out to be active.
    pub async fn run(self, daemon: Arc<Daemon>) -> Result<()> {
        let event_poster = tokio::spawn(events::post_decisions(self.cluster.clone(), daemon.clone()));
        tokio::select! {
            result = self.control_loop(&daemon) => result,
            joined = event_poster => joined.map_err(|error| KubeError::Call(error.to_string()))?,
        }
    }

    async fn control_loop(mut self, daemon: &Daemon) -> Result<()> {
        let (sender, mut receiver) = mpsc::channel(MAX_BATCH);
        let mut log_changes = daemon.watchers.log();
        for watch in self.watches.drain(..) {
            tokio::spawn(watch.run(self.cluster.clone(), sender.clone()));
        }
        let mut updates = Vec::new();
        let mut disconnected_since = BTreeMap::<ApiKind, Time>::new();
        loop {
            let pause = self.run_pass(daemon).await?;
            tokio::select! {
                biased;
                _ = receiver.recv_many(&mut updates, MAX_BATCH) => {}
                _ = log_changes.changed() => {}
                () = tokio::time::sleep(pause) => {}
            }
            for (kind, update) in updates.drain(..) {
                match update {
                    WatchUpdate::Changed(object) => self.cache.insert(kind, object, &mut self.dirty)?,
                    WatchUpdate::Deleted(object) => self.cache.remove(kind, object, &mut self.dirty),
                    WatchUpdate::Relisted(objects) => self.cache.replace_all(kind, objects, &mut self.dirty)?,
                    WatchUpdate::Disconnected { since } => {
                        disconnected_since.insert(kind, since);
                    }
                    WatchUpdate::Reconnected => {
                        disconnected_since.remove(&kind);
                    }
                }
            }
            let lag = disconnected_since.values().min().map_or(0, |since| (wall() - *since).seconds() as i64);
            daemon.counters.lag_seconds.set(lag);
        }
    }

    /// Reconciles whatever is due, if this daemon leads. Returns how long the next pass may wait.
    async fn run_pass(&mut self, daemon: &Daemon) -> Result<Duration> {
        if !daemon.is_leader() {
            self.scanned_to = None;
            self.dirty = DirtySet::default();
            return Ok(IDLE_TICK);
        }
        match self.renew_lease_if_due(daemon).await {
            Ok(()) => {}
            Err(KubeError::Call(cause)) => {
                tracing::warn!(cause, "its Lease cannot be renewed, so no job is touched");
                tokio::time::sleep(RETRY_DELAY).await;
                return Ok(IDLE_TICK);
            }
            Err(error) => return Err(error),
        }
        block_in_place(|| self.scan_log(daemon))?;

        let now = Instant::now();
        let dirty = std::mem::take(&mut self.dirty);
        if dirty.objects || self.objects_retry_at.is_some_and(|retry_at| retry_at <= now) {
            self.sync_objects(daemon, now).await;
        }
        for key in dirty.jobs {
            self.work_queue.add(key, now);
        }
        let due_count = self.reconcile_due_jobs(daemon, now).await;
        Ok(if due_count == 0 { IDLE_TICK } else { Duration::ZERO })
    }

    async fn renew_lease_if_due(&mut self, daemon: &Daemon) -> Result<()> {
        if self.lease_renewed_at.is_none_or(|renewed_at| renewed_at.elapsed() >= LEASE_RENEWAL_INTERVAL) {
            with_timeout(leader_lease::acquire_or_renew(&self.cluster, daemon)).await?;
            self.lease_renewed_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Marks as dirty what the log's new events concern. A daemon that has just become the leader marks everything.
    fn scan_log(&mut self, daemon: &Daemon) -> Result<()> {
        if self.scanned_to == Some(daemon.projections().log().head().seq) {
            return Ok(());
        }
        let review = daemon.review(Cancel::default())?;
        let state = review.latest();
        let Some(scanned_to) = self.scanned_to.replace(state.seq()) else {
            self.dirty.jobs.extend(state.workloads().iter().map(|workload| workload.key().clone()));
            self.dirty.jobs.extend(self.cache.jobs.keys().cloned());
            self.dirty.objects = true;
            return Ok(());
        };
        for entry in review.entries(scanned_to.next(), state.seq()) {
            for (_, event) in &entry?.events {
                if let Some(key) = event.workload() {
                    self.dirty.jobs.insert(key.clone());
                }
                self.dirty.objects |= event.object().is_some();
            }
        }
        Ok(())
    }

    async fn sync_objects(&mut self, daemon: &Daemon, now: Instant) {
        let status = objects::sync(daemon, &self.cache, &self.supplied).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "the queues could not be brought in line");
            SyncStatus::Incomplete
        });
        self.objects_retry_at = match status {
            SyncStatus::Complete => None,
            SyncStatus::Incomplete => Some(now + OBJECTS_RETRY_DELAY),
        };
    }

    /// Reconciles the jobs that are due, for at most about `MAX_PASS_TIME`. Returns how many were due.
    ///
    /// Jobs must be submitted in the order of their creation, so only those of the same second run concurrently.
    async fn reconcile_due_jobs(&mut self, daemon: &Daemon, now: Instant) -> usize {
        let due = self.work_queue.due(now, |key| self.cache.job_creation_timestamp(key));
        let began = Instant::now();
        let reconciler = JobReconciler { cluster: &self.cluster, daemon, cache: &self.cache };
        for same_second in due.chunk_by(|job, next| job.created == next.created) {
            for batch in same_second.chunks(MAX_CONCURRENT_RECONCILES) {
                if began.elapsed() >= MAX_PASS_TIME {
                    return due.len();
                }
                let reconciles =
                    batch.iter().map(|job| with_timeout(reconciler.reconcile(&job.key, job.podless_attempt)));
                let results = join_all(reconciles).await;
                for (job, result) in batch.iter().zip(results) {
                    match result {
                        Ok(None) => self.work_queue.remove(&job.key),
                        Ok(Some(requeue)) => self.work_queue.requeue(job.key.clone(), requeue),
                        Err(error) => {
                            tracing::warn!(workload = %job.key, %error, "this will be tried again");
                            self.work_queue.requeue(job.key.clone(), Requeue::after(RETRY_DELAY));
                        }
                    }
                }
            }
        }
        due.len()
    }
}

/// What the controller lists and watches. Kueue's Lease and Workloads are watched only to notice that Kueue is active.
fn watched_collections() -> Vec<Collection> {
    let kueue_lease = Collection { name: Some(KUEUE_LEASE.into()), ..Collection::LEASES };
    let mut collections = vec![kueue_lease, Collection::WORKLOADS];
    collections.extend(Collection::OBJECTS);
    collections.extend(PodDefaults::COLLECTIONS);
    collections.extend(JOB_KINDS.map(|kind| Collection { label: Some(QUEUE_LABEL), ..kind.collection() }));
    collections
}

async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(|_| Err(KubeError::Call("the API server does not answer".into())))
}
