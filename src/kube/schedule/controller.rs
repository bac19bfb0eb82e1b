//! The control loop. Each pass does this:
//!
//! 1. Log what the recorder makes of the cluster's updates. From here on the writer schedules nothing.
//! 2. Take a step for each workload of a handed-over tree that has changed, on the cluster or in the log.
//! 3. Log the facts of those steps, and begin their writes to the cluster.
//! 4. Let the writer schedule again. Its decisions change the log, which begins the next pass.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::{JoinSet, block_in_place},
    time::sleep,
};
use uuid::Uuid;

use super::{
    annotations,
    cache::{ClusterCache, WriteState},
    configuration,
    events::{EventPoster, Notice},
    leader_lease::{self, HeldUntil},
    pod_defaults::PodDefaults,
    pods::{PodObject, Pods},
    reconcile::StatusChange,
    status::{self, StatusPatch, Written},
    waits::{self, WaitNotices},
};
use crate::{
    daemon::{Daemon, WriteError, wall},
    engine::ObservedEvents,
    kube::{
        KubeError, Result,
        client::{ApiKind, Cluster, CollectionWatch, WatchUpdate},
        record::{ClusterUpdate, MAX_BATCH, Recorder, write_facts},
    },
    model::{Event, Kind, Object, Phase, PreemptionReason, Seq, WorkloadKey},
    render::sentences,
    review::{self, Cancel, Review},
    state::{Workload, WorkloadStatus},
};

const MAX_CONCURRENT_WRITES: usize = 16;
const TICK: Duration = Duration::from_millis(250);
/// Waits are explained only while fewer Events than this are in line, and so never faster than they can be posted.
const MAX_WAITING_EVENTS: usize = 40;

/// Which cluster to schedule, and how.
#[derive(Clone)]
pub struct ClusterSettings {
    /// The connection to the API server.
    pub cluster: Cluster,
    /// The namespace and the name of Kueue's ConfigMap.
    pub config_map: WorkloadKey,
    /// A Configuration to put in force, if it differs from the one that was last given in this way.
    pub configuration: Option<Object>,
}

/// A write to a Workload's status that has ended.
struct EndedWrite {
    uid: Uuid,
    written: Written,
    /// The attempt that the write was to admit, if it was an admission.
    attempt: Option<u32>,
    /// What to post if the write has succeeded.
    notices: Vec<Notice>,
}

/// Records a cluster, and schedules its handed-over trees. Call `list`, then `catch_up`, then `run`.
pub struct Controller {
    settings: ClusterSettings,
    recorder: Recorder,
    cache: ClusterCache,
    pod_watches: Vec<CollectionWatch>,
    has_caught_up: bool,
    must_check_configuration: bool,
    /// The last event of the log whose workload has been marked as dirty.
    scanned_to: Seq,
    /// Whether the writer was last told to schedule.
    is_scheduling: bool,
    writes: JoinSet<EndedWrite>,
    write_permits: Arc<Semaphore>,
    waits: WaitNotices,
    events: EventPoster,
}

/// Starting.
impl Controller {
    /// Lists all that the controller watches.
    pub async fn list(settings: ClusterSettings) -> Result<Self> {
        let cluster = &settings.cluster;
        let config_map = (settings.config_map.namespace(), settings.config_map.name());
        let recorder = Recorder::list_all(cluster.clone(), config_map).await?;
        let mut cache = ClusterCache::default();
        let mut pod_watches = Vec::new();
        for collection in PodDefaults::COLLECTIONS.into_iter().chain([Pods::COLLECTION]) {
            let listing = cluster.list(&collection).await.map_err(|error| cluster.list_failure(&collection, &error))?;
            cache.update_pod_objects(collection.kind, WatchUpdate::Relisted(listing.items));
            pod_watches.push(CollectionWatch { collection, position: listing.position });
        }
        Ok(Self {
            events: EventPoster::start(cluster.clone()),
            settings,
            recorder,
            cache,
            pod_watches,
            has_caught_up: false,
            must_check_configuration: true,
            scanned_to: Seq(0),
            is_scheduling: false,
            writes: JoinSet::new(),
            write_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_WRITES)),
            waits: WaitNotices::default(),
        })
    }

    /// Returns the facts that bring a new or existing log up to what `list` found, but for the workloads that fairlog
    /// already schedules. Those are left to the first pass.
    pub fn catch_up(&mut self, review: &Review<'_>) -> review::Result<Vec<ObservedEvents>> {
        let state = review.latest();
        self.cache.scheduled = (state.workloads().iter())
            .filter(|workload| !state.is_decided_by_kueue(workload))
            .map(|workload| workload.submission.uid)
            .collect();
        self.cache.objects.recall_hand_overs(state.objects());
        self.cache.amend_listed(self.recorder.listed_mut());
        for uid in self.cache.scheduled.clone() {
            // The recorder dates an end by the cluster's own time, so that no run is billed for fairlog's downtime.
            let has_finished = self.cache.workloads.get(&uid).is_some_and(|cached| cached.workload.finished.is_some());
            if has_finished && state.workload_by_uid(uid).is_some_and(|workload| workload.phase() != Phase::Stopping) {
                self.cache.give_back(uid);
            } else {
                self.recorder.tracker_mut().leave_workload(uid);
            }
        }
        // A new log begins with Kueue's Configuration, under which its past was decided.
        if state.seq() > Seq(0) {
            self.recorder.tracker_mut().leave_configuration();
        }
        let facts = self.recorder.catch_up(review)?;
        self.recorder.tracker_mut().leave_configuration();
        self.scanned_to = state.seq();
        self.has_caught_up = true;
        Ok(facts)
    }

    /// Schedules whenever this daemon leads. Returns only if the log fails, or another log schedules the cluster.
    pub async fn run(mut self, daemon: Arc<Daemon>) -> Result<()> {
        loop {
            while !daemon.is_leader() || !self.has_caught_up && daemon.confirm_leadership().await.is_err() {
                sleep(TICK).await;
            }
            match self.lead(&daemon).await {
                Ok(()) | Err(KubeError::Write(WriteError::NotLeader)) => {}
                Err(KubeError::Write(WriteError::Stopping)) if daemon.shares_its_log() => {}
                Err(error @ KubeError::List { .. }) => {
                    tracing::warn!(%error, "this will be tried again");
                    sleep(Duration::from_secs(2)).await;
                }
                Err(error) => return Err(error),
            }
            // Whoever leads in the meantime changes the log, so nothing that is known holds.
            self.writes.abort_all();
            self.has_caught_up = false;
        }
    }

    /// Runs passes for one term as the leader of the log.
    async fn lead(&mut self, daemon: &Daemon) -> Result<()> {
        if !self.has_caught_up {
            *self = Self::list(self.settings.clone()).await?;
            let facts = block_in_place(|| self.catch_up(&daemon.review(Cancel::default())?))?;
            write_facts(daemon, facts).await?;
        }
        if let Some(supplied) = &self.settings.configuration
            && let Some(fact) =
                block_in_place(|| configuration::from_file(&daemon.review(Cancel::default())?, supplied))?
        {
            write_facts(daemon, vec![fact]).await?;
        }
        // A failover must undo nothing.
        self.settings.configuration = None;

        // All daemons on one log, and all restored copies of it, count as the same holder.
        let holder = format!("the log {:.16}", daemon.projections().log().chain_at(Seq::FIRST)?.to_string());
        let (renewed, held_until) = watch::channel(Instant::now());
        let cluster = self.settings.cluster.clone();
        let mut lease = JoinSet::new();
        lease.spawn(async move { leader_lease::keep(&cluster, &holder, renewed).await });
        tokio::select! {
            Some(ended) = lease.join_next() => Err(ended.unwrap_or_else(|error| KubeError::Call(error.to_string()))),
            result = self.control_loop(daemon, held_until) => result,
        }
    }
}

/// The loop.
impl Controller {
    async fn control_loop(&mut self, daemon: &Daemon, mut held_until: HeldUntil) -> Result<()> {
        let mut receiver = self.recorder.start_watches();
        let (sender, mut pod_receiver) = mpsc::channel::<(ApiKind, WatchUpdate<PodObject>)>(MAX_BATCH);
        for watch in self.pod_watches.drain(..) {
            tokio::spawn(watch.run(self.settings.cluster.clone(), sender.clone()));
        }
        let mut log_changes = daemon.watchers.log();
        while daemon.is_leader() {
            while let Ok((kind, update)) = pod_receiver.try_recv() {
                self.cache.update_pod_objects(kind, update);
            }
            while let Some(Ok(ended)) = self.writes.try_join_next() {
                self.end_write(ended);
            }
            let mut updates = Vec::new();
            tokio::select! {
                biased;
                _ = receiver.recv_many(&mut updates, MAX_BATCH) => {}
                Some((kind, update)) = pod_receiver.recv() => self.cache.update_pod_objects(kind, update),
                Some(Ok(ended)) = self.writes.join_next() => self.end_write(ended),
                Ok(()) = log_changes.changed() => {}
                Ok(()) = held_until.changed() => {}
                () = sleep(if self.cache.dirty.is_empty() || !self.is_scheduling { TICK } else { Duration::ZERO }) => {}
            }
            let has_lease = Instant::now() < *held_until.borrow();
            self.run_pass(daemon, updates, has_lease).await?;
        }
        Ok(())
    }

    async fn run_pass(&mut self, daemon: &Daemon, mut updates: Vec<ClusterUpdate>, has_lease: bool) -> Result<()> {
        self.must_check_configuration |= self.cache.amend_updates(&mut updates);
        for notice in self.cache.objects.take_notices() {
            if notice.is_warning {
                tracing::warn!("{}: {}", notice.subject(), notice.message);
            } else {
                tracing::info!("{}: {}", notice.subject(), notice.message);
            }
            self.events.post([notice]);
        }
        let facts = self.recorder.facts_of(updates, daemon).await?;
        let is_log_scanned = daemon.projections().log().head().seq == self.scanned_to;
        let has_steps = has_lease && (!self.cache.dirty.is_empty() || !is_log_scanned || self.must_check_configuration);
        if !facts.is_empty() || has_steps || has_lease != self.is_scheduling {
            write_facts(daemon, facts).await?;
            self.is_scheduling = false;
            if has_lease {
                self.schedule(daemon).await?;
            }
        }
        if self.is_scheduling {
            self.recorder.note_watched(daemon);
            block_in_place(|| self.explain_waits(daemon))?;
        }
        Ok(())
    }

    /// Steps 2 to 4 of a pass.
    async fn schedule(&mut self, daemon: &Daemon) -> Result<()> {
        let facts = block_in_place(|| self.take_steps(&daemon.review(Cancel::default())?))?;
        if !facts.is_empty() {
            write_facts(daemon, facts).await?;
        }
        match daemon.schedule_handed_over_trees().await {
            Ok(()) => self.is_scheduling = true,
            // The next pass asks again.
            Err(error @ (WriteError::Busy | WriteError::DiskFull)) => tracing::warn!(%error, "scheduling is held up"),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Takes a step for each dirty workload, and returns their facts. Nothing may be decided meanwhile.
    fn take_steps(&mut self, review: &Review<'_>) -> review::Result<Vec<ObservedEvents>> {
        self.scan_log(review)?;
        let state = review.latest();
        let mut facts = Vec::new();
        if std::mem::take(&mut self.must_check_configuration) {
            facts.extend(configuration::from_cluster(review, self.cache.objects.configuration())?);
        }
        let mut dirty: Vec<_> =
            std::mem::take(&mut self.cache.dirty).into_iter().map(|uid| (state.workload_by_uid(uid), uid)).collect();
        // Jobs start in the order in which they were admitted.
        dirty.sort_by_key(|(logged, _)| logged.map(|logged| (logged.since, logged.submitted_seq)));
        for (logged, uid) in dirty {
            match logged.filter(|logged| !state.is_decided_by_kueue(logged)) {
                Some(logged) => facts.extend(self.take_step(review, logged)?),
                None if self.cache.scheduled.contains(&uid) => {
                    self.waits.forget(uid);
                    if self.cache.workloads.get(&uid).is_none_or(|cached| cached.is_current()) {
                        let on_cluster = self.cache.give_back(uid);
                        facts.extend(self.recorder.tracker_mut().take_back_workload(
                            review,
                            uid,
                            on_cluster.as_ref(),
                        )?);
                    }
                }
                None => {}
            }
            if !self.cache.scheduled.contains(&uid) {
                match logged.filter(|logged| self.cache.objects.why_stranded(&logged.submission).is_some()) {
                    Some(stranded) if stranded.phase() == Phase::Pending => self.waits.note(stranded),
                    _ => self.waits.forget(uid),
                }
            }
        }
        Ok(facts)
    }

    /// Marks as dirty the workloads that the log's new events are about.
    fn scan_log(&mut self, review: &Review<'_>) -> review::Result<()> {
        let state = review.latest();
        for entry in review.entries(self.scanned_to.next(), state.seq()) {
            for (_, event) in &entry?.events {
                let workload = event.workload().and_then(|key| state.workload(key));
                self.cache.dirty.extend(workload.map(|workload| workload.submission.uid));
                self.must_check_configuration |= event.object().is_some_and(|key| key.kind == Kind::Configuration);
            }
        }
        self.scanned_to = state.seq();
        Ok(())
    }

    fn take_step(&mut self, review: &Review<'_>, logged: &Workload) -> review::Result<Vec<ObservedEvents>> {
        let uid = logged.submission.uid;
        if self.cache.scheduled.insert(uid) {
            // What was said of its wait before the hand-over no longer holds.
            self.waits.forget(uid);
        }
        self.warn_of_annotations(uid);
        self.recorder.tracker_mut().leave_workload(uid);
        let Some(step) = self.cache.next_step(review.latest(), logged) else { return Ok(Vec::new()) };
        match step.phase {
            Phase::Pending if logged.phase() == Phase::Pending => self.waits.note(logged),
            // The next pass finds it gone from the log, and gives it back to the recorder.
            Phase::Finished => drop(self.cache.dirty.insert(uid)),
            Phase::Pending | Phase::Admitted | Phase::Stopping => self.waits.forget(uid),
        }
        if let Some(change) = step.change.filter(|_| !self.cache.kueue_writes.is_awaited(uid)) {
            self.begin_write(review, logged, change)?;
        }
        Ok(step.facts)
    }

    fn warn_of_annotations(&mut self, uid: Uuid) {
        let Some(cached) = self.cache.workloads.get_mut(&uid) else { return };
        let (_, warnings) = annotations::read_workload(&cached.raw);
        for warning in warnings.iter().filter(|warning| !cached.warnings.contains(warning)) {
            self.events
                .post(Notice::warning(&cached.raw, "InvalidAnnotation", warning.clone()).with_owners(&cached.raw));
        }
        cached.warnings = warnings;
    }

    fn begin_write(&mut self, review: &Review<'_>, logged: &Workload, change: StatusChange) -> review::Result<()> {
        let uid = logged.submission.uid;
        let (Some(cached), Some(decision)) = (self.cache.workloads.get_mut(&uid), last_decision(logged)) else {
            return Ok(());
        };
        let Some(decision) = review.event(decision)? else { return Ok(()) };
        let raw: &Value = &cached.raw;
        let message = format!("{}. More: fairlog explain {}", sentences::event(decision.event()), logged.key());
        let (patch, attempt, notices) = match change {
            StatusChange::Admit(admission) => {
                let mut patch = StatusPatch::admission(raw, &admission, logged.since, wall());
                // Kueue follows the pods of a job, and a Workload that nothing owns has none.
                if self.cache.kueue_writes.tracks_readiness() && cached.workload.owner.is_some() {
                    patch.add_readiness(wall());
                }
                // The Event only puts right what earlier ones said of a wait or a preemption.
                let is_news = logged.attempt > 1 || (logged.since - logged.submitted_at).duration() >= waits::DELAY;
                let notices = Vec::from_iter(is_news.then(|| Notice::normal(raw, "Admitted", message)));
                (patch.finish(), Some(logged.attempt), notices)
            }
            StatusChange::Evict => {
                let reason = match decision.event() {
                    Event::WorkloadPreempted(preempted) => preempted.reason,
                    _ => PreemptionReason::Other,
                };
                let patch = StatusPatch::preemption(raw, reason, &message, wall());
                (patch.finish(), None, Notice::warning(raw, "Preempted", message).with_owners(raw))
            }
        };
        cached.write = WriteState::UnderWay;
        let (cluster, key, permits) = (self.settings.cluster.clone(), logged.key().clone(), self.write_permits.clone());
        self.writes.spawn(async move {
            let _permit = permits.acquire().await;
            EndedWrite { uid, written: status::write(&cluster, &key, &patch).await, attempt, notices }
        });
        Ok(())
    }

    fn end_write(&mut self, EndedWrite { uid, written, attempt, notices }: EndedWrite) {
        let Some(cached) = self.cache.workloads.get_mut(&uid) else { return };
        cached.write = WriteState::Unseen(written.version);
        match written.outcome {
            Ok(()) => {
                cached.written_attempt = attempt.or(cached.written_attempt);
                self.events.post(notices);
            }
            Err(None) => {}
            Err(Some(cause)) => {
                let message = format!("fairlog could not write its decision, and will try again: {cause}");
                self.events.post([Notice::warning(&cached.raw, "WriteFailed", message)]);
            }
        }
        self.cache.dirty.insert(uid);
    }

    fn explain_waits(&mut self, daemon: &Daemon) -> Result<()> {
        // Writes to Workloads go first.
        while self.writes.is_empty()
            && self.events.waiting() < MAX_WAITING_EVENTS
            && let Some(uid) = self.waits.next_due()
        {
            let review = daemon.review(Cancel::default())?;
            let state = review.latest();
            if let Some(workload) = state.workload_by_uid(uid).filter(|workload| workload.phase() == Phase::Pending)
                && let Some(cached) = self.cache.workloads.get(&uid)
            {
                if !state.is_decided_by_kueue(workload) {
                    self.events.post(waits::notices(state, review.now, workload, &cached.raw));
                } else if let Some(why) = self.cache.objects.why_stranded(&workload.submission) {
                    self.events.post(waits::stranded_notices(why, &cached.raw));
                }
            } else {
                self.waits.forget(uid);
            }
        }
        Ok(())
    }
}

/// The event that admitted or evicted a workload, if it holds quota.
fn last_decision(workload: &Workload) -> Option<Seq> {
    match workload.status {
        WorkloadStatus::Admitted { decision, .. } => Some(decision),
        WorkloadStatus::Stopping { eviction, .. } => Some(eviction),
        WorkloadStatus::Waiting | WorkloadStatus::Claiming { .. } => None,
    }
}
