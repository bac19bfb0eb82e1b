//! Reads the body of a submission.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::{Field, Fields, labels, values};
use crate::model::{
    Amount, DEFAULT_NAMESPACE, Millis, NamespaceName, PodSet, PodSetName, ResourceName, Submission, WorkloadKey,
};

/// How many pod sets a workload may have.
pub const MAX_POD_SETS: usize = 18;
/// How many resources a pod may request.
pub(super) const MAX_REQUESTS: usize = 64;
/// A submission is kept in memory and in the log with its aliases written out, so that is the size that counts.
const MAX_EXPANDED_BYTES: usize = 512 << 10;
const MAX_POD_COUNT: u32 = i32::MAX as u32;

/// The values that a submission gets for the fields that it leaves out.
#[derive(Debug, Clone, Copy)]
pub struct SubmissionDefaults {
    /// The workload's uid. The caller makes it, because the core has no randomness.
    pub uid: Uuid,
    /// How long the workload keeps its quota once it is evicted.
    pub grace_period: Millis,
}

/// Reads the fields of a submission, as the API and scenarios have them.
pub fn read_submission(fields: &mut Fields<'_, '_>, defaults: SubmissionDefaults) -> Option<Submission> {
    if fields.whole().expanded_bytes() > MAX_EXPANDED_BYTES {
        let limit = MAX_EXPANDED_BYTES >> 10;
        fields
            .whole()
            .error(format_args!("this submission is over {limit} KiB with its aliases written out; shorten it"));
        fields.ignore_others();
        return None;
    }
    let name = fields.required("name");
    let queue = fields.required("queue");
    let namespace = fields.parse::<NamespaceName>("namespace");
    let uid = fields.non_empty("uid").and_then(|field| field.uid());
    let priority = fields.get("priority").and_then(|field| field.int32());
    let priority_class_name = fields.parse("priorityClassName");
    let active = fields.get("active").and_then(|field| field.boolean());
    let labels = labels::read_label_map(fields, "labels", labels::MAX_LABELS);
    let owner = fields.parse("owner");
    let grace_period = fields.parse("gracePeriod");
    let lease = fields.get("lease").and_then(|field| read_lease(&field));
    let on_lease_expiry = fields.parse("onLeaseExpiry").unwrap_or_default();
    let checkpoint_interval = values::checkpoint_interval(fields);
    let max_run_time = values::max_run_time(fields);
    let pod_sets = read_pod_sets(&fields.require("podSets")?);
    Some(Submission {
        key: WorkloadKey::new(namespace.as_ref().map_or(DEFAULT_NAMESPACE, NamespaceName::as_str), &name?),
        uid: uid.unwrap_or(defaults.uid),
        queue: queue?,
        priority,
        priority_class_name,
        active: active.unwrap_or(true),
        labels,
        owner,
        grace_period: Some(grace_period.unwrap_or(defaults.grace_period)),
        lease,
        on_lease_expiry,
        checkpoint_interval,
        max_run_time,
        pod_sets: pod_sets.into(),
    })
}

fn read_lease(field: &Field<'_>) -> Option<Millis> {
    let lease = values::duration_or_zero(field)?;
    if !(Millis::SECOND..=Millis::DAY).contains(&lease) {
        return field.refuse("a lease is from 1s to 24h; leave it out to have none");
    }
    Some(lease)
}

fn read_pod_sets(list: &Field<'_>) -> Vec<PodSet> {
    let mut names = BTreeSet::new();
    let pod_sets = list.list(1, MAX_POD_SETS, |item| item.fields(|fields| read_pod_set(fields, &mut names)));
    if pod_sets.iter().filter(|pod_set| pod_set.min_count.is_some()).count() > 1 {
        list.error("only one pod set may have a minCount; remove the others");
    }
    pod_sets
}

fn read_pod_set(fields: &mut Fields<'_, '_>, names: &mut BTreeSet<PodSetName>) -> Option<PodSet> {
    fields.misplaced("template", "a submission has no pod template; give each pod's requests in `requests`");
    let name = read_pod_set_name(fields, names);
    let count = match fields.get("count") {
        Some(field) => field.integer(0, MAX_POD_COUNT),
        None => Some(1),
    };
    let min_count = fields.get("minCount").and_then(|field| field.integer(1, count.unwrap_or(MAX_POD_COUNT)));
    let requests = fields.get("requests").map(|field| field.map(MAX_REQUESTS, read_request)).unwrap_or_default();
    let placement = labels::read_placement(fields);
    Some(PodSet { name: name?, count: count?, min_count, requests: requests.into_iter().collect(), placement })
}

/// As in Kueue, a pod set without a name is called `main`.
fn read_pod_set_name(fields: &mut Fields<'_, '_>, names: &mut BTreeSet<PodSetName>) -> Option<PodSetName> {
    if let Some(field) = fields.non_empty("name") {
        return values::unique_name(&field, names);
    }
    let main = PodSetName::trusted("main");
    if !names.insert(main.clone()) {
        return fields.whole().refuse("a second pod set is named main; give it another name");
    }
    Some(main)
}

fn read_request(resource: &ResourceName, field: Field<'_>) -> Option<Amount> {
    if resource.as_str() == "pods" {
        return field.refuse("pods cannot be requested; they are counted from the pod set's count");
    }
    Some(values::resource_quantity(&field, resource)?.amount(resource))
}
