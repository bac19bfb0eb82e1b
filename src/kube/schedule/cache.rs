//! The scheduler's copy of the cluster, and which of its Workloads need a look.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;
use uuid::Uuid;

use super::{
    annotations,
    kueue_writes::KueueWrites,
    objects::ClusterObjects,
    pod_defaults::PodDefaults,
    pods::{PodObject, Pods},
    reconcile::{OnCluster, Step, reconcile},
    request,
};
use crate::{
    kube::{
        client::{ApiKind, WatchUpdate},
        observation::{KueueWorkload, Observation, ObservedResource},
        record::ClusterUpdate,
    },
    model::{Phase, WorkloadKey},
    state::{State, Workload},
};

/// On a new slice of an elastic job: the Workload that it is to replace.
const REPLACEMENT_FOR: &str = "kueue.x-k8s.io/workload-slice-replacement-for";

/// One Workload as the cluster last showed it.
pub(super) struct CachedWorkload {
    pub raw: Arc<Value>,
    pub workload: KueueWorkload,
    pub is_deleted: bool,
    /// Whether it came in a list, so that anything may have happened to it unseen.
    was_listed: bool,
    /// The attempt in the log that the cluster is known to have admitted.
    pub written_attempt: Option<u32>,
    pub write: WriteState,
    /// The warnings about its annotations that have been posted.
    pub warnings: Vec<String>,
}

/// Where the last write of a Workload's status stands. No step is taken on a copy that may lack that write.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum WriteState {
    #[default]
    Seen,
    UnderWay,
    /// The watch has yet to bring this resource version, or a later one.
    Unseen(u64),
}

impl CachedWorkload {
    /// Whether this copy has fairlog's last write.
    pub fn is_current(&self) -> bool {
        match self.write {
            WriteState::Seen => true,
            WriteState::UnderWay => false,
            WriteState::Unseen(version) => self.is_deleted || resource_version(&self.raw) >= version,
        }
    }

    fn has_ended(&self) -> bool {
        self.is_deleted || self.workload.finished.is_some()
    }
}

/// An object's resource version. Those of one kind are numbers that only grow.
pub(super) fn resource_version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// All that the scheduler knows of the cluster.
#[derive(Default)]
pub(super) struct ClusterCache {
    pub objects: ClusterObjects,
    /// The Workloads that have not ended, and those whose end the scheduler has yet to log.
    pub workloads: HashMap<Uuid, CachedWorkload>,
    /// The Workloads that the recorder leaves to the scheduler.
    pub scheduled: HashSet<Uuid>,
    /// The Workloads that may need a step.
    pub dirty: BTreeSet<Uuid>,
    pub kueue_writes: KueueWrites,
    pods: Pods,
    pod_defaults: PodDefaults,
    /// The victims that have pods left.
    awaiting_pods: HashSet<Uuid>,
    /// For each slice of an elastic job that is to be replaced, the new slice.
    replacements: HashMap<Uuid, Uuid>,
}

impl ClusterCache {
    /// Takes in the recorder's first list, and rewrites it as the log should have it.
    pub fn amend_listed(&mut self, listed: &mut [Observation]) {
        self.objects.amend_listed(listed);
        self.replace_workloads(listed);
    }

    /// Takes in the recorder's updates, and rewrites them as the log should have them. Returns whether any object has
    /// changed.
    pub fn amend_updates(&mut self, updates: &mut Vec<ClusterUpdate>) -> bool {
        let has_changed_objects = self.objects.amend_updates(updates);
        for (kind, update) in updates {
            if *kind == ApiKind::ConfigMap {
                self.kueue_writes.forget_settings();
            }
            match update {
                WatchUpdate::Changed(observation) => self.insert(observation, false),
                WatchUpdate::Deleted(observation) => self.insert(observation, true),
                WatchUpdate::Relisted(listed) if *kind == ApiKind::Workload => self.replace_workloads(listed),
                WatchUpdate::Relisted(_) | WatchUpdate::Disconnected { .. } | WatchUpdate::Reconnected => {}
            }
        }
        if has_changed_objects {
            self.mark_all_dirty();
        }
        self.dirty.extend(self.kueue_writes.take_overdue());
        has_changed_objects
    }

    fn insert(&mut self, observation: &mut Observation, is_deleted: bool) {
        let (ObservedResource::Workload(workload), Some(raw)) = (&mut observation.resource, &observation.raw) else {
            return;
        };
        let uid = workload.submission.uid;
        let known = self.workloads.remove(&uid);
        self.kueue_writes.observe(uid, known.as_ref().map(|known| &*known.raw), raw);
        let cached = CachedWorkload {
            raw: raw.clone(),
            workload: (**workload).clone(),
            is_deleted,
            was_listed: known.as_ref().is_some_and(|known| known.was_listed),
            written_attempt: known.as_ref().and_then(|known| known.written_attempt),
            write: known.as_ref().map(|known| known.write).unwrap_or_default(),
            warnings: known.map(|known| known.warnings).unwrap_or_default(),
        };
        let is_scheduled = self.scheduled.contains(&uid);
        // The recorder logs the submission of every Workload.
        if !is_scheduled && self.objects.handed_over_queue(&workload.submission).is_some() {
            request::amend(workload, raw, &self.pod_defaults, &self.objects);
        }
        if is_scheduled || !cached.has_ended() {
            self.workloads.insert(uid, cached);
            self.dirty.insert(uid);
        }
        self.dirty.extend(self.replacements.remove(&uid));
    }

    fn replace_workloads(&mut self, listed: &mut [Observation]) {
        for cached in self.workloads.values_mut() {
            cached.is_deleted = true;
        }
        listed.iter_mut().for_each(|observation| self.insert(observation, false));
        self.workloads.retain(|uid, cached| !cached.is_deleted || self.scheduled.contains(uid));
        for cached in self.workloads.values_mut() {
            cached.was_listed = true;
        }
        self.mark_all_dirty();
    }

    /// Takes in an update of a pod, a LimitRange or a RuntimeClass.
    pub fn update_pod_objects(&mut self, kind: ApiKind, update: WatchUpdate<PodObject>) {
        let objects = match update {
            WatchUpdate::Changed(object) => vec![object],
            WatchUpdate::Deleted(object) => {
                match object {
                    PodObject::Pod(pod) => self.pods.remove(&pod),
                    PodObject::Defaults(object) => self.pod_defaults.remove(kind, &object),
                }
                Vec::new()
            }
            WatchUpdate::Relisted(objects) => {
                match kind {
                    ApiKind::Pod => self.pods = Pods::default(),
                    _ => self.pod_defaults.remove_all(kind),
                }
                objects
            }
            WatchUpdate::Disconnected { .. } | WatchUpdate::Reconnected => return,
        };
        for object in objects {
            match object {
                PodObject::Pod(pod) => self.pods.insert(pod),
                PodObject::Defaults(object) => self.pod_defaults.insert(kind, object),
            }
        }
        if kind == ApiKind::Pod { self.dirty.extend(self.awaiting_pods.drain()) } else { self.mark_all_dirty() }
    }

    fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.workloads.keys().chain(&self.scheduled));
    }

    /// The next step for a workload that fairlog schedules. Returns `None` while the last write is not yet seen.
    pub fn next_step(&mut self, state: &State, logged: &Workload) -> Option<Step> {
        let uid = logged.submission.uid;
        let cached = self.workloads.get(&uid);
        if cached.is_some_and(|cached| !cached.is_current()) {
            return None;
        }
        let has_pods = self.pods.any_of(logged.key(), cached.map(|cached| &*cached.raw));
        let mut workload = cached.map(|cached| cached.workload.clone());
        if let (Some(workload), Some(cached)) = (&mut workload, cached) {
            request::amend(workload, &cached.raw, &self.pod_defaults, &self.objects);
        }
        let replaced = cached.and_then(|cached| self.replaced_slice(state, cached));
        let on_cluster = OnCluster {
            workload: workload.as_ref(),
            is_deleted: cached.is_none_or(|cached| cached.is_deleted),
            has_pods,
            was_listed: cached.is_some_and(|cached| cached.was_listed),
            written_attempt: cached.and_then(|cached| cached.written_attempt),
            replaces: replaced.and_then(|replaced| replaced.workload.reservation.as_ref()).map(|held| &*held.admission),
        };
        let step = reconcile(logged, &on_cluster);

        if let Some(replaced) = replaced.map(|replaced| replaced.workload.submission.uid) {
            self.replacements.insert(replaced, uid);
        }
        if step.phase == Phase::Stopping && has_pods {
            self.awaiting_pods.insert(uid);
        }
        if let Some(cached) = self.workloads.get_mut(&uid) {
            cached.was_listed = false;
            cached.written_attempt = step.written_attempt;
        }
        Some(step)
    }

    /// The running slice that a Workload is to replace, if it is a new slice of an elastic job.
    fn replaced_slice(&self, state: &State, slice: &CachedWorkload) -> Option<&CachedWorkload> {
        let key: WorkloadKey = annotations::value(&slice.raw, REPLACEMENT_FOR)?.parse().ok()?;
        let replaced = self.workloads.get(&state.workload(&key)?.submission.uid)?;
        (!replaced.has_ended() && replaced.workload.reservation.is_some()).then_some(replaced)
    }

    /// Leaves a Workload to the recorder again. Returns it as the cluster has it, unless it has been deleted.
    pub fn give_back(&mut self, uid: Uuid) -> Option<KueueWorkload> {
        self.scheduled.remove(&uid);
        let cached = self.workloads.get(&uid)?;
        let workload = (!cached.is_deleted).then(|| cached.workload.clone());
        if cached.has_ended() {
            self.workloads.remove(&uid);
        }
        workload
    }
}
