//! One Job and its workload at each stage of their life, for unit tests.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{ManagedJob, PodDefaults, QUEUE_LABEL, batch::BatchJob};
use crate::{
    engine::{Engine, ObservedEvents},
    model::{
        Admission, Event, EvictionReason, FlavorResource, LogMode, Objects, Phase, PodSetAssignment, QueueName,
        Submission, Time, parse::read_manifests,
    },
    state::{State, Workload},
};

const FLAVOR: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {gpu: a100}
  tolerations: [{key: reserved, operator: Exists}]
";

/// A suspended Job that asks for four pods with one GPU each.
pub fn new_job() -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"nvidia.com/gpu": "1"}}});
    json!({
        "kind": "Job",
        "metadata": {
            "namespace": "vision",
            "name": "train",
            "uid": "0a1b2c3d-0000-4000-8000-000000000000",
            "resourceVersion": "17",
            "labels": {QUEUE_LABEL: "main"},
        },
        "spec": {"suspend": true, "parallelism": 4, "template": {"spec": {"containers": [container]}}},
    })
}

/// The Job of `new_job`, once it has been started under its first admission.
pub fn started_job() -> Value {
    let job = new_job();
    patched(&job, &managed(&job).start_patch(&workload(Phase::Admitted), &objects()))
}

/// Treats an object as a `batch/v1` Job.
pub fn managed(object: &Value) -> ManagedJob<'_> {
    ManagedJob { kind: &BatchJob, object }
}

/// The flavor `a100`, which has a node label and a toleration.
pub fn objects() -> Objects {
    let mut objects = Objects::default();
    for object in read_manifests(FLAVOR).unwrap().value.into_objects() {
        objects.insert(object);
    }
    objects
}

/// The workload of `new_job` in a phase. Its admission gives it all four pods on the flavor `a100`.
pub fn workload(phase: Phase) -> Workload {
    let submission = managed(&new_job()).submission(&PodDefaults::default()).unwrap();
    let submission = Arc::new(Submission { uid: Uuid::from_u128(1), ..submission });
    let key = submission.key.clone();
    let cluster_queue = QueueName::trusted("vision");
    let gpus = FlavorResource { flavor: "a100".parse().unwrap(), resource: "nvidia.com/gpu".parse().unwrap() };
    let pod_set = PodSetAssignment { name: "main".parse().unwrap(), count: 4, usage: vec![(gpus, 4)].into() };
    let admission = Arc::new(Admission { cluster_queue: cluster_queue.clone(), pod_sets: vec![pod_set] });
    let reason = EvictionReason::Other;

    let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
    for event in [
        Event::WorkloadSubmitted { submission, priority: 0 },
        Event::WorkloadAdmitted { workload: key.clone(), attempt: 1, admission, evidence: None },
        Event::WorkloadEvicted { workload: key.clone(), attempt: 1, cluster_queue, reason, stop_by: None },
    ] {
        engine.observe(Time::default(), ObservedEvents::own(event));
        let workload = engine.state().workload(&key).unwrap();
        if workload.phase() == phase {
            return workload.clone();
        }
    }
    panic!("a workload in the state is never {phase:?}")
}

/// Applies a JSON merge patch (RFC 7386), as the API server would.
pub fn patched(object: &Value, patch: &Value) -> Value {
    let Value::Object(members) = patch else { return patch.clone() };
    let mut result = object.as_object().cloned().unwrap_or_default();
    for (key, value) in members {
        if value.is_null() {
            result.remove(key);
        } else {
            result.insert(key.clone(), patched(&object[key], value));
        }
    }
    Value::Object(result)
}
