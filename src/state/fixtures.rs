//! Small clusters, workloads and events for unit tests. All quota is of GPUs in one flavor.

use std::sync::Arc;

use uuid::Uuid;

use super::{Candidate, State, Workload};
use crate::model::{
    Actor, Admission, Amount, Entry, Event, FlavorName, FlavorResource, LocalName, LogMode, Millis, PodSet,
    PodSetAssignment, PodSetName, Preempted, PreemptionReason, QueueName, ReleaseCause, ResourceName, RulesVersion,
    Seq, Submission, Time, WorkloadKey, parse::read_manifests,
};

/// The one flavor resource.
pub fn gpus() -> FlavorResource {
    FlavorResource { flavor: FlavorName::trusted("default"), resource: ResourceName::trusted("nvidia.com/gpu") }
}

/// A time, in minutes since the log began.
pub fn minute(minutes: i64) -> Time {
    Time::default() + Millis::MINUTE.times(minutes)
}

fn manifest(kind: &str, metadata: &str, spec: &str) -> String {
    format!("---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}

fn resource_groups(quota: &str) -> String {
    let flavor = format!("{{name: default, resources: [{{name: nvidia.com/gpu, {quota}}}]}}");
    format!("resourceGroups: [{{coveredResources: [nvidia.com/gpu], flavors: [{flavor}]}}]")
}

/// The manifest of a Cohort. `quota` is YAML, such as `nominalQuota: 2`.
pub fn cohort(name: &str, parent: &str, quota: &str) -> String {
    manifest("Cohort", &format!("name: {name}"), &format!("parentName: {parent}, {}", resource_groups(quota)))
}

/// The manifests of a ClusterQueue, and of a LocalQueue of the same name that points to it.
pub fn queue(name: &str, cohort: &str, quota: &str) -> String {
    let spec = format!("cohortName: {cohort}, namespaceSelector: {{}}, {}", resource_groups(quota));
    manifest("ClusterQueue", &format!("name: {name}"), &spec)
        + &manifest("LocalQueue", &format!("name: {name}, namespace: default"), &format!("clusterQueue: {name}"))
}

/// The state after these manifests and the flavor have been applied.
pub fn cluster(manifests: &[String]) -> State {
    let text = manifest("ResourceFlavor", "name: default", "") + &manifests.concat();
    let mut events = vec![Event::LogStarted { mode: LogMode::Scheduling }];
    events.extend(read_manifests(&text).unwrap().value.into_objects().into_iter().map(Event::applied));
    let mut state = State::default();
    state.apply_entry(&entry_after(&state, events));
    state
}

/// The entry that follows a state, at minute 0.
pub fn entry_after(state: &State, events: Vec<Event>) -> Entry {
    Entry {
        first: state.seq().next(),
        time: minute(0),
        source_time: None,
        actor: Actor::trusted("test"),
        message: None,
        rules: RulesVersion::CURRENT,
        events: events.into_iter().map(|event| (0, event)).collect(),
    }
}

/// The key of a workload in the default namespace.
pub fn key(name: &str) -> WorkloadKey {
    WorkloadKey::new("default", &LocalName::trusted(name))
}

fn submission(name: &str, queue: &str, amount: Amount) -> Arc<Submission> {
    let uid = Uuid::from_u128(name.bytes().fold(0, |uid, byte| (uid << 8) | u128::from(byte)));
    let pod_set = PodSet::simple(1, vec![(gpus().resource, amount)]);
    Arc::new(Submission::plain(key(name), uid, LocalName::trusted(queue), [pod_set].into()))
}

/// A pending workload of the queue `a`, submitted at minute 0.
pub fn workload(name: &str, priority: i32, submitted_seq: u64, amount: Amount) -> Workload {
    Workload::new(submission(name, "a", amount), priority, Seq(submitted_seq), minute(0))
}

/// A workload that was admitted at minute 0, as a search for victims sees it.
pub fn candidate(amount: Amount) -> Candidate {
    let mut state = cluster(&[queue("a", "lab", "nominalQuota: 100")]);
    state.apply_entry(&entry_after(&state, vec![submitted("w", "a", amount), admitted("w", "a", amount)]));
    state.candidate(state.workload(&key("w")).unwrap()).unwrap().clone()
}

/// The submission of a workload of one pod.
pub fn submitted(name: &str, queue: &str, amount: Amount) -> Event {
    Event::WorkloadSubmitted { submission: submission(name, queue, amount), priority: 0 }
}

/// The admission of a workload of one pod.
pub fn admitted(name: &str, queue: &str, amount: Amount) -> Event {
    let pod_set = PodSetAssignment { name: PodSetName::trusted("main"), count: 1, usage: [(gpus(), amount)].into() };
    let admission = Arc::new(Admission { cluster_queue: QueueName::trusted(queue), pod_sets: vec![pod_set] });
    Event::WorkloadAdmitted { workload: key(name), attempt: 1, admission, evidence: None }
}

/// A workload's report that it has saved its work.
pub fn checkpointed(name: &str) -> Event {
    Event::WorkloadCheckpointed { workload: key(name), attempt: 1 }
}

/// The preemption of a workload of the queue `a`.
pub fn preempted(name: &str, stop_by: Option<Time>) -> Event {
    Event::WorkloadPreempted(Box::new(Preempted {
        workload: key(name),
        attempt: 1,
        cluster_queue: QueueName::trusted("a"),
        by: key("preemptor"),
        by_cluster_queue: QueueName::trusted("a"),
        reason: PreemptionReason::InClusterQueue,
        decision: Seq::FIRST,
        stop_by,
        evidence: None,
    }))
}

/// The release of a Stopping workload of the queue `a`.
pub fn released(name: &str) -> Event {
    let cluster_queue = QueueName::trusted("a");
    Event::WorkloadReleased { workload: key(name), attempt: 1, cluster_queue, cause: ReleaseCause::Owner }
}
