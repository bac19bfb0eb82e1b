//! What a Workload asks of fairlog, and whether fairlog may admit it at all.
//!
//! Whatever fairlog cannot count or arrange keeps a Workload waiting, with the reason. It is never admitted on a guess.

use std::sync::Arc;

use serde_json::Value;

use super::{annotations, limit_ranges, objects::ClusterObjects, pod_defaults::PodDefaults, status::condition};
use crate::{
    kube::observation::{KueueWorkload, Observation, ObservedResource},
    model::parse::DocumentNode,
};

/// The fields of a `topologyRequest` that ask for something. Kueue fills in others for every job.
const TOPOLOGY_FIELDS: [&str; 5] =
    ["required", "preferred", "unconstrained", "podSetSliceRequiredTopology", "podsetSliceRequiredTopologyConstraints"];
/// The reasons of an eviction after which Kueue lets a Workload wait before it may be admitted again.
const BACK_OFF_REASONS: [&str; 2] = ["PodsReadyTimeout", "AdmissionCheck"];

/// Gives a Workload the requests that its pods will really have, and says why it is withheld, if it is.
pub(super) fn amend(workload: &mut KueueWorkload, raw: &Value, defaults: &PodDefaults, objects: &ClusterObjects) {
    let namespace = workload.submission.key.namespace().to_owned();
    let mut completed = raw.clone();
    let mut refusal = None;
    let pod_sets = completed.pointer_mut("/spec/podSets").and_then(Value::as_array_mut).into_iter().flatten();
    for pod_spec in pod_sets.filter_map(|pod_set| pod_set.pointer_mut("/template/spec")) {
        let missing_class = defaults.apply(&namespace, pod_spec).err();
        refusal = refusal.or(missing_class).or_else(|| limit_ranges::violation(pod_spec, defaults.limits(&namespace)));
    }

    let submission = Arc::make_mut(&mut workload.submission);
    match Observation::read(&DocumentNode::from(&completed)) {
        Ok(Some(Observation { resource: ObservedResource::Workload(read), not_modelled, .. })) => {
            submission.pod_sets = read.submission.pod_sets.clone();
            let unread = not_modelled.iter().find(|field| field.contains(".resources"));
            refusal = refusal.or(unread.map(|field| format!("fairlog cannot read its {field}")));
        }
        _ => refusal = Some("fairlog cannot read its pod sets".into()),
    }
    submission.checkpoint_interval = annotations::read_workload(raw).0;
    let refusal = refusal.or_else(|| objects.refusal_of(submission));
    let own = unsupported_need(raw).or_else(|| why_not_yet(raw)).map(String::from);
    let reason = refusal.or(own).or_else(|| objects.hold_of(submission));
    workload.withheld = workload.withheld.take().or(reason.map(Into::into));
}

fn pod_sets(raw: &Value) -> impl Iterator<Item = &Value> {
    items(&raw["spec"]["podSets"])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn unsupported_need(raw: &Value) -> Option<&'static str> {
    let asks_for_topology = |pod_set: &Value| {
        let mut asked = TOPOLOGY_FIELDS.iter().map(|field| &pod_set["topologyRequest"][field]);
        asked.any(|value| !matches!(value, Value::Null | Value::Bool(false)))
    };
    let has_items = |list: &Value| items(list).next().is_some();
    if pod_sets(raw).any(asks_for_topology) {
        Some("it asks for a topology, which only Kueue's own scheduler can assign")
    } else if pod_sets(raw).any(|pod_set| has_items(&pod_set["template"]["spec"]["resourceClaims"])) {
        Some("it claims devices by dynamic resource allocation, which fairlog cannot count")
    } else if has_items(&raw["status"]["admissionChecks"]) {
        Some("it needs admission checks, which only Kueue's own scheduler can do")
    } else if has_items(&raw["spec"]["preemptionGates"]) {
        Some("it has preemption gates, which only Kueue's own scheduler honours")
    } else {
        None
    }
}

/// Why Kueue would leave the Workload out of its own queues for now.
fn why_not_yet(raw: &Value) -> Option<&'static str> {
    let is_true = |kind| condition(raw, kind).is_some_and(|condition| condition["status"] == "True");
    let backs_off = condition(raw, "Requeued").is_some_and(|requeued| {
        requeued["status"] == "False" && BACK_OFF_REASONS.iter().any(|reason| requeued["reason"] == *reason)
    });
    let owners: Vec<&Value> = items(&raw["metadata"]["ownerReferences"]).collect();
    let is_of_lone_pod = matches!(owners[..], [owner] if owner["kind"] == "Pod")
        && !annotations::is_set(raw, "kueue.x-k8s.io/is-group-workload");
    if !raw["metadata"]["deletionTimestamp"].is_null() {
        Some("it is being deleted")
    } else if is_true("DeactivationTarget") {
        Some("Kueue is deactivating it")
    } else if backs_off || !raw["status"]["requeueState"]["requeueAt"].is_null() {
        Some("Kueue has evicted it, and lets it back off before it may start again")
    } else if is_of_lone_pod && is_true("Evicted") {
        Some("its only pod was deleted when it was evicted")
    } else {
        None
    }
}
