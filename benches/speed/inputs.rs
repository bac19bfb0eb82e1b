//! The manifests and submissions that the benchmarks share.

use std::sync::Arc;

use anyhow::Result;
use fairlog::{
    engine::Command,
    model::{LocalName, Millis, PodSet, ResourceName, Submission, WorkloadKey, parse::read_manifests},
};
use serde_json::{Value, json};
use uuid::Uuid;

/// A manifest of one of Kueue's kinds.
pub fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The `resourceGroups` that hold one resource's quota, in the flavor `f`.
pub fn quota(resource: Value) -> Value {
    json!([{"coveredResources": [resource["name"]], "flavors": [{"name": "f", "resources": [resource]}]}])
}

/// The `fairSharing` setting that counts past borrowing.
pub fn historical() -> Value {
    json!({"strategy": "HistoricalBorrowing"})
}

/// A ClusterQueue, and a LocalQueue of the same name.
pub fn queue(name: &str, cohort: &str, quota: Value, preemption: Value) -> [Value; 2] {
    let spec =
        json!({"cohortName": cohort, "namespaceSelector": {}, "preemption": preemption, "resourceGroups": quota});
    [kueue("ClusterQueue", name, spec), kueue("LocalQueue", name, json!({"clusterQueue": name}))]
}

/// The queues `q0` and so on, in one cohort. Each has `gpus`, and the cohort as many again as all of them.
pub fn flat_cohort(queues: usize, gpus: usize, fair_sharing: Value) -> Value {
    let gpus_of = |count: usize| quota(json!({"name": "gpu", "nominalQuota": count}));
    let base = [
        json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": fair_sharing}),
        kueue("ResourceFlavor", "f", json!({})),
        kueue("Cohort", "all", json!({"resourceGroups": gpus_of(gpus * queues)})),
    ];
    let members =
        (0..queues).flat_map(|n| queue(&format!("q{n}"), "all", gpus_of(gpus), json!({"reclaimWithinCohort": "Any"})));
    base.into_iter().chain(members).collect()
}

/// Like [`flat_cohort`], with the queues spread over `count` child cohorts if that is more than one.
pub fn departments(count: usize, queues: usize, gpus: usize, fair_sharing: Value) -> Value {
    let mut objects = flat_cohort(queues, gpus, fair_sharing);
    if count <= 1 {
        return objects;
    }
    let Some(list) = objects.as_array_mut() else { return objects };
    for (n, queue) in list.iter_mut().filter(|object| object["kind"] == "ClusterQueue").enumerate() {
        queue["spec"]["cohortName"] = format!("d{}", n % count).into();
    }
    list.extend((0..count).map(|n| kueue("Cohort", &format!("d{n}"), json!({"parentName": "all"}))));
    objects
}

/// The `resourceGroups` of some GPUs, with 40Gi of memory for each.
fn gpus_and_memory(gpus: usize) -> Value {
    let resources = [
        json!({"name": "gpu", "nominalQuota": gpus}),
        json!({"name": "memory", "nominalQuota": format!("{}Gi", 40 * gpus)}),
    ];
    json!([{"coveredResources": ["gpu", "memory"], "flavors": [{"name": "f", "resources": resources}]}])
}

/// Gives every quota of GPUs among some manifests the memory that goes with it.
pub fn with_memory(mut objects: Value) -> Value {
    for object in objects.as_array_mut().into_iter().flatten() {
        if let Some(gpus) = object["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"].as_u64() {
            object["spec"]["resourceGroups"] = gpus_and_memory(gpus as usize);
        }
    }
    objects
}

/// The command that applies a list of manifests.
pub fn apply(objects: &Value) -> Result<Command> {
    Ok(Command::apply(read_manifests(&objects.to_string())?.value.into_objects()))
}

/// The key of the nth workload.
pub fn key(n: usize) -> WorkloadKey {
    WorkloadKey::trusted(format!("default/w{n}"))
}

/// The nth workload, for the queue of this number.
pub fn submission(n: usize, queue: usize, requests: &[(&str, i64)]) -> Submission {
    let requests = requests.iter().map(|(resource, amount)| (ResourceName::trusted(*resource), *amount)).collect();
    let uid = Uuid::from_u128(fastrand::Rng::with_seed(n as u64).u128(..));
    let plain =
        Submission::plain(key(n), uid, LocalName::trusted(format!("q{queue}")), [PodSet::simple(1, requests)].into());
    Submission { grace_period: Some(Millis::ZERO), ..plain }
}

/// The command that submits the nth workload to the queue of this number. It has between 8Gi and 64Gi of memory for each
/// GPU, so that no two requests are the same. A third of such workloads save their work every half hour.
pub fn submit(n: usize, queue: usize, gpus: u32, rng: &mut fastrand::Rng) -> Command {
    let gpus = i64::from(gpus);
    let memory = gpus * rng.i64(8 << 30..64 << 30);
    let checkpoint_interval = (rng.u8(..3) == 0).then_some(Millis::MINUTE.times(30));
    let plain = submission(n, queue, &[("gpu", gpus), ("memory", memory)]);
    Command::Submit(Arc::new(Submission { checkpoint_interval, ..plain }))
}

/// A random size for a workload, which is most often small.
pub fn draw_gpus(rng: &mut fastrand::Rng) -> u32 {
    [1, 1, 2, 4][rng.usize(..4)]
}

/// The body of a submission over REST, to the queue of this number.
pub fn body(name: &str, queue: usize, resource: &str, amount: u32) -> Value {
    json!({"name": name, "queue": format!("q{queue}"), "gracePeriod": "0s", "podSets": [{"requests": {resource: amount}}]})
}
