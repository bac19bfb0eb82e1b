//! Reads the body of a submission.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::{Field, Fields, labels, queues::once};
use crate::model::{
    DEFAULT_NAMESPACE, Invalid, Millis, NamespaceName, PodSet, PodSetName, Quantity, ResourceName, Submission,
    WorkloadKey, quoted,
};

pub const MAX_POD_SETS: usize = 18;
pub(super) const MAX_REQUESTS: usize = 64;
const MAX_COUNT: u32 = i32::MAX as u32;

/// What a submission gets where it is silent. The core makes no uid of its own: that would be random.
#[derive(Debug, Clone, Copy)]
pub struct SubmissionDefaults {
    pub uid: Uuid,
    pub grace_period: Millis,
}

pub fn read_submission(fields: &mut Fields<'_, '_>, defaults: SubmissionDefaults) -> Option<Submission> {
    let (name, queue) = (fields.required("name"), fields.required("queue"));
    let namespace = fields.parse::<NamespaceName>("namespace");
    let uid = fields.non_empty("uid").and_then(|field| field.uid());
    let priority = fields.get("priority").and_then(|field| field.int32());
    let priority_class_name = fields.parse("priorityClassName");
    let active = fields.get("active").and_then(|field| field.boolean());
    let labels = labels::labels(fields, "labels", labels::MAX_LABELS);
    let (owner, grace_period) = (fields.parse("owner"), fields.parse("gracePeriod"));
    let lease = fields.get("lease").and_then(|field| match field.parse()? {
        lease if (Millis::SECOND..=Millis::DAY).contains(&lease) => Some(lease),
        _ => field.refuse("a lease is from 1s to 24h; leave it out to have none"),
    });
    let checkpoint_interval = checkpoint_interval(fields);
    let pod_sets = pod_sets(&fields.require("podSets")?);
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
        checkpoint_interval,
        pod_sets: pod_sets.into(),
    })
}

/// Reads the `checkpointInterval` of a submission, or of a ClusterQueue's defaults.
pub(super) fn checkpoint_interval(fields: &mut Fields<'_, '_>) -> Option<Millis> {
    let field = fields.non_empty("checkpointInterval")?;
    match field.parse()? {
        Millis::ZERO => {
            field.refuse("this must be longer than 0s; leave it out for a workload that never saves its work")
        }
        interval => Some(interval),
    }
}

impl Field<'_> {
    pub fn uid(&self) -> Option<Uuid> {
        let fix = "write it like 123e4567-e89b-42d3-a456-426614174000";
        self.parse_with(|text| text.parse().map_err(|_| Invalid(format!("{} is not a uuid; {fix}", quoted(text)))))
    }
}

fn pod_sets(field: &Field<'_>) -> Vec<PodSet> {
    let mut names = BTreeSet::new();
    let pod_sets = field.list(1, MAX_POD_SETS, |item| item.fields(|fields| pod_set(fields, &mut names)));
    if pod_sets.iter().filter(|pod_set| pod_set.min_count.is_some()).count() > 1 {
        field.error("only one pod set may have a minCount; remove the others");
    }
    pod_sets
}

fn pod_set(fields: &mut Fields<'_, '_>, names: &mut BTreeSet<PodSetName>) -> Option<PodSet> {
    fields.misplaced("template", "a submission has no pod template; give each pod's requests in `requests`");
    let main = PodSetName::trusted("main");
    let name = match fields.non_empty("name") {
        Some(field) => once(&field, names),
        None if names.insert(main.clone()) => Some(main),
        None => fields.whole().refuse("a second pod set is named main; give it another name"),
    };
    let count = fields.get("count").map_or(Some(1), |field| field.integer(0, MAX_COUNT));
    let min_count = fields.get("minCount").and_then(|field| field.integer(1, count.unwrap_or(MAX_COUNT)));
    let request = |resource: &ResourceName, field: Field<'_>| match resource.as_str() {
        "pods" => field.refuse("pods cannot be requested; they are counted from the pod set's count"),
        _ => field.parse().map(|quantity: Quantity| quantity.amount(resource)),
    };
    let requests = fields.get("requests").map(|field| field.map(MAX_REQUESTS, request)).unwrap_or_default();
    let placement = labels::placement(fields);
    Some(PodSet { name: name?, count: count?, min_count, requests: requests.into_iter().collect(), placement })
}
