//! The cluster as its watches last showed it.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    job::{JobRef, PodDefaults, job_kind_named, job_kind_of},
    leader_lease::LiveLease,
};
use crate::{
    kube::{
        KubeError, Result,
        client::{ApiKind, FromApiObject},
        observation::{Observation, ObservedResource},
    },
    model::{Kind, Object, ObjectKey, Objects, WorkloadKey},
};

/// The controller's copy of what it watches. It can lag behind the cluster.
#[derive(Default)]
pub(super) struct ClusterCache {
    /// The jobs that have a queue label and have not ended, by the keys of their workloads.
    pub jobs: BTreeMap<WorkloadKey, Value>,
    /// The queues, flavors and other objects that describe quota.
    pub objects: Objects,
    /// The kinds of `objects` that the cluster serves. It lacks Kueue's kinds unless their CRDs are installed.
    pub served_kinds: BTreeSet<Kind>,
    pub pod_defaults: PodDefaults,
    /// Each object and field for which a warning has been given, so that none is given twice.
    warned: BTreeSet<(ObjectKey, String)>,
}

/// What has changed, on the cluster or in the log, since the controller's last pass.
#[derive(Default)]
pub(super) struct DirtySet {
    pub jobs: BTreeSet<WorkloadKey>,
    /// Whether any object that describes quota has changed.
    pub objects: bool,
}

impl FromApiObject for Value {
    fn from_api_object(mut object: DynamicObject) -> Option<Self> {
        // The controller does not read these, and they are much of an object's size.
        object.metadata.managed_fields = None;
        Some(json!(object))
    }
}

impl ClusterCache {
    /// The `creationTimestamp` of a job that has not ended.
    pub fn job_creation_timestamp(&self, key: &WorkloadKey) -> Option<&str> {
        self.jobs.get(key)?["metadata"]["creationTimestamp"].as_str()
    }

    /// Takes in an added or modified object. Fails if the object shows that Kueue is active.
    pub fn insert(&mut self, kind: ApiKind, object: Value, dirty: &mut DirtySet) -> Result<()> {
        match kind {
            ApiKind::Job => self.insert_job(kind, object, dirty),
            ApiKind::Object(_) => self.insert_object(object, dirty),
            ApiKind::LimitRange | ApiKind::RuntimeClass | ApiKind::PriorityClass => {
                self.pod_defaults.insert(kind, object);
            }
            ApiKind::Lease => check_kueue_lease(&object)?,
            ApiKind::Workload => check_kueue_workload(&object)?,
            ApiKind::ConfigMap | ApiKind::Pod | ApiKind::Event => {}
        }
        Ok(())
    }

    /// Takes in the deletion of an object.
    pub fn remove(&mut self, kind: ApiKind, object: Value, dirty: &mut DirtySet) {
        match kind {
            ApiKind::Job => {
                if let Some(key) = JobRef::of_object(&object).workload_key() {
                    self.jobs.remove(&key);
                    dirty.jobs.insert(key);
                }
            }
            ApiKind::Object(_) => {
                if let Some((object, _)) = read_object(object) {
                    self.objects.remove(&object.key);
                    dirty.objects = true;
                }
            }
            ApiKind::LimitRange | ApiKind::RuntimeClass | ApiKind::PriorityClass => {
                self.pod_defaults.remove(kind, &object);
            }
            ApiKind::Lease | ApiKind::Workload | ApiKind::ConfigMap | ApiKind::Pod | ApiKind::Event => {}
        }
    }

    /// Replaces all objects of a kind with those of a list. Fails if one of them shows that Kueue is active.
    pub fn replace_all(&mut self, kind: ApiKind, objects: Vec<Value>, dirty: &mut DirtySet) -> Result<()> {
        self.remove_all(kind, dirty);
        if let ApiKind::Object(kind) = kind {
            self.served_kinds.insert(kind);
        }
        for object in objects {
            self.insert(kind, object, dirty)?;
        }
        Ok(())
    }

    fn remove_all(&mut self, kind: ApiKind, dirty: &mut DirtySet) {
        match kind {
            ApiKind::Job => {
                let removed = self.jobs.extract_if(.., |_, job| job["kind"] == kind.as_str());
                dirty.jobs.extend(removed.map(|(key, _)| key));
            }
            ApiKind::Object(kind) => {
                let keys: Vec<ObjectKey> = self.objects.of_kind(kind).map(|object| object.key.clone()).collect();
                for key in &keys {
                    self.objects.remove(key);
                }
                dirty.objects = true;
            }
            ApiKind::LimitRange | ApiKind::RuntimeClass | ApiKind::PriorityClass => self.pod_defaults.remove_all(kind),
            ApiKind::Lease | ApiKind::Workload | ApiKind::ConfigMap | ApiKind::Pod | ApiKind::Event => {}
        }
    }

    fn insert_job(&mut self, kind: ApiKind, job: Value, dirty: &mut DirtySet) {
        let Some(job_kind) = job_kind_of(kind) else { return };
        let Some(key) = JobRef::of_object(&job).workload_key() else { return };
        dirty.jobs.insert(key.clone());
        if job_kind.status(&job).outcome.is_none() {
            self.jobs.insert(key, job);
        } else {
            self.jobs.remove(&key);
        }
    }

    fn insert_object(&mut self, object: Value, dirty: &mut DirtySet) {
        let Some((object, not_modelled)) = read_object(object) else { return };
        for field in not_modelled {
            if self.warned.insert((object.key.clone(), field.clone())) {
                tracing::warn!(object = %object.key, field, "this is not honoured");
            }
        }
        self.objects.insert(object);
        dirty.objects = true;
    }
}

/// Reads an object that describes quota, and returns it with the fields that were left out.
fn read_object(object: Value) -> Option<(Object, Vec<String>)> {
    let observation = Observation::from_api_object(serde_json::from_value(object).ok()?)?;
    match observation.resource {
        ObservedResource::Object(observed) => Some((observed.object, observation.not_modelled)),
        ObservedResource::Workload(_) => None,
    }
}

/// Fails if Kueue has lately renewed its leader lease.
fn check_kueue_lease(lease: &Value) -> Result<()> {
    let Some(LiveLease { renewed_at, .. }) = LiveLease::read(lease) else { return Ok(()) };
    Err(KubeError::KueueRuns(format!("it renewed the Lease {} at {renewed_at}", namespaced_name(lease))))
}

/// Fails if a Kueue Workload is unfinished, and belongs to a kind of job that fairlog schedules.
fn check_kueue_workload(workload: &Value) -> Result<()> {
    let mut owners = workload["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let belongs_to_a_job = owners.any(|owner| owner["kind"].as_str().and_then(job_kind_named).is_some());
    let mut conditions = workload["status"]["conditions"].as_array().into_iter().flatten();
    let is_finished = conditions.any(|condition| condition["type"] == "Finished" && condition["status"] == "True");
    if belongs_to_a_job && !is_finished {
        return Err(KubeError::KueueRuns(format!("it has made the Workload {}", namespaced_name(workload))));
    }
    Ok(())
}

fn namespaced_name(object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    format!("{namespace}/{name}")
}
